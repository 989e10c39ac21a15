#!/usr/bin/env bash
# The processor time that recording adds per call, beside heaptrack. Each figure is that of the whole run
# under the tool, with all its processes, symbolizing and writing included, less the plain run beside it.
#   [WORKLOADS='NAME:REPEATS:ROUNDS ...'] scripts/bench/recorder.sh [release|dev]...
# For more columns, set RUST_196 to the bin folder of Rust 1.96 or later (heapscope), DHAT=1 (dhat-rs), or
# EARLIER to another build of alloc-flame.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

large_file=$(crate_copy syn 2.0.119)/src/expr.rs
cd "$scratch"
keep_the_heap

plain() { "$plain_program" "${job[@]}"; }
shim() { "$alloc_flame" collect -o shim.json -- "$plain_program" "${job[@]}"; }
locked() { "$alloc_flame" collect -o locked.json -- "$locked_program" "${job[@]}"; }
earlier() { "$EARLIER" collect -o earlier.json -- "$plain_program" "${job[@]}"; }
heaptrack() { command heaptrack -o heaptrack "$plain_program" "${job[@]}"; }
heapscope() { "$heapscope_program" "${job[@]}"; }
dhat-rs() { "$dhat_program" "${job[@]}"; }

calls_in() { "$alloc_flame" render "$1" --format folded | awk '{ calls += $NF } END { print calls }'; }
added() { median_excess "${spent[$1]}" "${spent[plain]}"; }
# In nanoseconds per call; then how many times more heaptrack adds, and the part inside the program.
figures() {
  printf ' %s (%s; %s) |' "$(quotient "$(added "$1")" "$calls" 0)" "$(quotient "$(added heaptrack)" "$(added "$1")" 1)" \
    "$(quotient "$(median_excess "${inside[$1]}" "${inside[plain]}")" "$calls" 0)"
}

profiles=("$@")
[ $# -gt 0 ] || profiles=(release)
tools=(shim locked ${EARLIER:+earlier} heaptrack ${RUST_196:+heapscope} ${DHAT:+dhat-rs})
echo "Added ns per call (how many times more heaptrack adds; added ns inside the program)"
echo "| build | workload | calls |$(printf ' %s |' "${tools[@]}")"
for profile in "${profiles[@]}"; do
  plain_program=$(workloads "$profile")
  locked_program=$(workloads "$profile" locked)
  dhat_program=${DHAT:+$(workloads "$profile" dhat)}
  heapscope_program=${RUST_196:+$(PATH=$RUST_196:$PATH RUSTFLAGS=-Cforce-frame-pointers workloads "$profile" heapscope)}
  # The own time of serde_json and BTreeMap is long beside what recording adds, so they need most rounds.
  for workload in ${WORKLOADS:-loop:4000000:5 json:200:15 paths:4000000:5 threads:4000000:5 syn:40:5 btree:1000000:11}; do
    IFS=: read -r name repeats rounds <<<"$workload"
    job=("$name" "$repeats" "$large_file")
    race "${rounds:-7}" "${tools[0]}" plain "${tools[@]:1}"
    calls=$(calls_in shim.json)
    echo "| $profile | $name | $calls |$(for tool in "${tools[@]}"; do figures "$tool"; done)"
  done
done
