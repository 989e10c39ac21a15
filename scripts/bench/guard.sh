#!/usr/bin/env bash
# The processor time that `--guard` adds, beside Valgrind's Memcheck. Each figure is that of the whole run
# under the tool, with all its processes, less the plain run beside it.
#   [WORKLOADS='NAME:REPEATS:ROUNDS ...'] scripts/bench/guard.sh
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

large_file=$(crate_copy syn 2.0.119)/src/expr.rs
program=$(workloads release)
cd "$scratch"
keep_the_heap

plain() { "$program" "${job[@]}"; }
guard() { "$alloc_flame" collect --guard -o guard.json -- "$program" "${job[@]}"; }
memcheck() { valgrind --quiet "$program" "${job[@]}"; }
added() { median_excess "${spent[$1]}" "${spent[plain]}"; }

echo "| workload | --guard adds, ms | Memcheck adds, ms | ratio |"
for workload in ${WORKLOADS:-json:200:3 syn:40:3}; do
  IFS=: read -r name repeats rounds <<<"$workload"
  job=("$name" "$repeats" "$large_file")
  race "$rounds" guard plain memcheck
  echo "| $name | $(quotient "$(added guard)" 1000000 0) | $(quotient "$(added memcheck)" 1000000 0) |" \
    "$(quotient "$(added guard)" "$(added memcheck)" 3) |"
done
