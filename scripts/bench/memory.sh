#!/usr/bin/env bash
# The collector's peak memory for 10 million allocations and for 100 million.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

program=$(workloads release)
small=$(peak_kib "$alloc_flame" collect -- "$program" loop 10000000)
large=$(peak_kib "$alloc_flame" collect -- "$program" loop 100000000)
echo "10 million: $small KiB; 100 million: $large KiB; ratio $(quotient "$large" "$small")"
