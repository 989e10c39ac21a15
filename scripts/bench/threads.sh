#!/usr/bin/env bash
# How the processor time of a recording, program and collector together, grows with its threads.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

cd "$scratch"
cc -g -O1 -pthread "$root/collector/tests/fixtures/recorder/load.c" -o load
# crowd THREADS CALLS: the threads are all alive together, and each makes that many calls.
crowd() { "$alloc_flame" collect -o profile.json -- ./load crowd "$2" "$1"; }
two_busy() { crowd 2 1024000; }
many_busy() { crowd 256 8000; }
few_idle() { crowd 200 0; }
many_idle() { crowd 2000 0; }

median() { median_excess "${spent[$1]}" ''; }
compare() { echo "$1: $(quotient "$(median "$2")" 1e6 0) ms against $(quotient "$(median "$3")" 1e6 0): $(quotient "$(median "$2")" "$(median "$3")")"; }
race "${ROUNDS:-9}" two_busy many_busy few_idle many_idle
compare "2,048,000 calls on 256 threads and on 2" many_busy two_busy
compare "2,000 idle threads and 200" many_idle few_idle
