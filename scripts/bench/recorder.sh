#!/usr/bin/env bash
# The time that recording adds per allocation, beside heaptrack and dhat-rs. Each figure is the
# whole run under the tool, symbolizing and writing included, less the plain run beside it.
#   [WORKLOADS='NAME:REPEATS:ROUNDS ...'] scripts/bench/recorder.sh [release|dev]...
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

large_file=$(crate_copy syn 2.0.119)/src/expr.rs
cd "$scratch"
# Whether glibc returns the heap to the kernel between repeats depends on the heap's exact layout,
# which each tool changes. That would outweigh the costs that are compared here.
export MALLOC_TRIM_THRESHOLD_=1073741824

plain() { "$plain_program" "${job[@]}"; }
shim() { "$alloc_flame" collect -o shim.json -- "$plain_program" "${job[@]}"; }
locked() { "$alloc_flame" collect -o locked.json -- "$locked_program" "${job[@]}"; }
heaptrack() { command heaptrack -o heaptrack "$plain_program" "${job[@]}"; }
dhat() { "$dhat_program" "${job[@]}"; }

calls_in() {
  "$alloc_flame" render "$1" --format folded | awk '{ calls += $NF } END { print calls }'
}
added() { quotient "$(median_excess "$1" plain)" "$2" 0; }
advantage() { quotient "$(median_excess heaptrack plain)" "$(median_excess "$1" plain)" 1; }

profiles=("$@")
[ $# -gt 0 ] || profiles=(release dev)
echo "| build | workload | calls | shim, ns | LockedAllocator, ns | heaptrack, ns | dhat-rs, ns | heaptrack / shim | heaptrack / LockedAllocator |"
echo "|---|---|---|---|---|---|---|---|---|"
for profile in "${profiles[@]}"; do
  plain_program=$(workloads "$profile")
  locked_program=$(workloads "$profile" locked)
  dhat_program=$(workloads "$profile" dhat)
  # serde_json's own time is long beside what recording adds, so it needs the most rounds.
  for workload in ${WORKLOADS:-loop:4000000:7 json:200:61 syn:40:5 threads:4000000:7}; do
    IFS=: read -r name repeats rounds <<<"$workload"

    # dhat-rs is slow enough that a twentieth of the work shows its rate.
    job=("$name" $((repeats / 20)) "$large_file")
    race 1 plain shim dhat
    dhat_added=$(added dhat "$(calls_in shim.json)")

    job=("$name" "$repeats" "$large_file")
    race "${rounds:-7}" shim plain locked heaptrack
    calls=$(calls_in shim.json)
    echo "| $profile | $name | $calls | $(added shim "$calls") | $(added locked "$calls") | $(added heaptrack "$calls") | $dhat_added" \
      "| $(advantage shim) | $(advantage locked) |"
  done
done
