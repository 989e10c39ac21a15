#!/usr/bin/env bash
# File sizes and peak memory for profiles with very many distinct stacks.
#   large-profiles.sh [COUNT:DEPTH...]
# With TWO_NAMES=1 the stacks differ in their functions, not only in their lines, and are twice as deep.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

cc -g -O0 ${TWO_NAMES:+-DTWO_NAMES} -o "$scratch/paths" "$root/collector/tests/fixtures/large/paths.c"

# row NAME FILE COMMAND...: runs a command that writes FILE.
row() {
  local name=$1 file=$2 kib
  shift 2
  rm -f "$file"
  kib=$(peak_kib "$@")
  printf '  %-8s file %8s MB   peak %5s MB\n' "$name" \
    "$(quotient "$(stat -c %s "$file")" 1e6)" "$(quotient $((kib * 1024)) 1e6 0)"
}

(($#)) || set -- 100000:48 1200000:48 24000:2000
for size in "$@"; do
  count=${size%:*} depth=${size#*:} profile=$scratch/profile.json
  echo "$count stacks, $depth calls deep"
  row collect "$profile" "$alloc_flame" collect -o "$profile" -- "$scratch/paths" "$count" "$depth"
  for format in html svg pprof text json folded; do
    row "$format" "$scratch/out" "$alloc_flame" render "$profile" --format "$format" -o "$scratch/out"
  done
  # The last output has every stack.
  calls=$(awk '{ sum += $NF } END { print sum }' "$scratch/out")
  ((calls == count)) || { echo "the profile has $calls calls, not $count" >&2; exit 1; }
done
