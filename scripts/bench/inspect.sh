#!/usr/bin/env bash
# What `--inspect` adds to a run beside Valgrind's DHAT, and how a scan grows with the live blocks.
#   [BLOCKS=1000000] scripts/bench/inspect.sh [cost] [scan]
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

plain() { "$program" "${job[@]}"; }
inspect() { "$alloc_flame" collect --inspect -o inspect.json -- "$program" "${job[@]}"; }
dhat() { valgrind --tool=dhat --dhat-out-file=dhat.json "$program" "${job[@]}"; }

cost() {
  job=(syn 40 "$(crate_copy syn 2.0.119)/src/expr.rs")
  program=$(workloads release)
  race 3 inspect plain dhat
  local ours theirs
  ours=$(median_excess "${spent[inspect]}" "${spent[plain]}")
  theirs=$(median_excess "${spent[dhat]}" "${spent[plain]}")
  echo "syn: --inspect adds $((ours / 1000000)) ms of processor time, DHAT $((theirs / 1000000)) ms:" \
    "$(quotient "$ours" "$theirs") (target 0.5)"
}

# scan_ms SHAPE BLOCKS: the best of three scans on demand, from the signal to the collector's answer.
scan_ms() {
  local line start elapsed least
  coproc collector { exec "$alloc_flame" collect --inspect -o scan.json -- ./heap "$1" "$2" 2>&1; }
  # shellcheck disable=SC2154 # `coproc` sets it.
  local pid=$collector_PID input=${collector[1]}
  read -r line <&"${collector[0]}"
  for _ in 1 2 3; do
    start=$(date +%s%N)
    kill -USR1 "$pid"
    read -r line <&"${collector[0]}"
    [[ $line == *scanned* ]] || { echo "$line" >&2; return 1; }
    elapsed=$((($(date +%s%N) - start) / 1000000))
    if ((elapsed < ${least:-elapsed + 1})); then least=$elapsed; fi
  done
  exec {input}>&-
  wait "$pid"
  echo "$least"
}

scan() {
  local blocks=${BLOCKS:-1000000} shape small large
  rustc --edition 2024 -O -g -o heap "$root/scripts/bench/heap.rs"
  for shape in list map; do
    small=$(scan_ms "$shape" "$blocks")
    large=$(scan_ms "$shape" $((10 * blocks)))
    echo "$shape: $blocks blocks in $small ms, ten times as many in $large ms: $(quotient "$large" "$small" 1)" \
      "(target about 10); the report has $("$alloc_flame" why scan.json --top 1000 | wc -l) lines"
  done
}

cd "$scratch"
[ $# -gt 0 ] || set -- cost scan
for part in "$@"; do
  case $part in
    cost) cost ;;
    scan) scan ;;
    *) echo "no part is called $part" >&2; exit 2 ;;
  esac
done
