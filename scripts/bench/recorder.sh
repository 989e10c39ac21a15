#!/usr/bin/env bash
# The time that recording adds per allocation, beside heaptrack and dhat-rs. Each figure is the
# whole run under the tool, symbolizing and writing included, less the plain run.
#   [ROUNDS=3] [WORKLOADS='json:200'] scripts/bench/recorder.sh [release|dev]...
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

large_file=$(crate_copy syn 2.0.119)/src/expr.rs
cd "$scratch"

plain() { "$plain_program" "${job[@]}"; }
shim() { "$alloc_flame" collect -o shim.json -- "$plain_program" "${job[@]}"; }
locked() { "$alloc_flame" collect -o locked.json -- "$locked_program" "${job[@]}"; }
heaptrack() { command heaptrack -o heaptrack "$plain_program" "${job[@]}"; }
dhat() { "$dhat_program" "${job[@]}"; }

calls_in() {
  "$alloc_flame" render "$1" --format folded | awk '{ calls += $NF } END { print calls }'
}
added() { quotient $((best[$1] - best[plain])) "$2" 0; }

profiles=("$@")
[ $# -gt 0 ] || profiles=(release dev)
echo "| build | workload | calls | shim, ns | LockedAllocator, ns | heaptrack, ns | dhat-rs, ns | heaptrack / shim | heaptrack / LockedAllocator |"
echo "|---|---|---|---|---|---|---|---|---|"
for profile in "${profiles[@]}"; do
  plain_program=$(workloads "$profile")
  locked_program=$(workloads "$profile" locked)
  dhat_program=$(workloads "$profile" dhat)
  for workload in ${WORKLOADS:-loop:4000000 json:200 syn:40 threads:4000000}; do
    name=${workload%:*} repeats=${workload#*:}

    # dhat-rs is slow enough that a twentieth of the work shows its rate.
    job=("$name" $((repeats / 20)) "$large_file")
    race 1 plain shim dhat
    dhat_added=$(added dhat "$(calls_in shim.json)")

    job=("$name" "$repeats" "$large_file")
    race "${ROUNDS:-3}" plain shim locked heaptrack
    calls=$(calls_in shim.json)
    slowest=$((best[heaptrack] - best[plain]))
    echo "| $profile | $name | $calls | $(added shim "$calls") | $(added locked "$calls") | $(added heaptrack "$calls") | $dhat_added" \
      "| $(quotient "$slowest" $((best[shim] - best[plain])) 1) | $(quotient "$slowest" $((best[locked] - best[plain])) 1) |"
  done
done
