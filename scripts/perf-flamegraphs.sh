#!/usr/bin/env bash
# From examples/access-log to one flamegraph per test, through perf and the three `_locked` probes.
# It uses sudo for the steps that need root.
#   scripts/perf-flamegraphs.sh [OUT_DIR]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/target/perf-flamegraphs}
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)

# Prints the path of the executable that a cargo command builds.
built() {
  cargo "$@" --quiet --message-format=json-render-diagnostics --manifest-path "$root/Cargo.toml" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' | tail -n 1
}
alloc_flame=${ALLOC_FLAME:-$(built build --release -p alloc-flame --bin alloc-flame)}
tests=$(built test --no-run -p access-log --test allocations)

scratch=$(mktemp -d)
trap '"${sudo[@]}" "$alloc_flame" probes remove "$tests" >/dev/null; rm -rf "$scratch"' EXIT
"${sudo[@]}" "$alloc_flame" probes add "$tests" >/dev/null

# Each event carries 16 KB of stack, and the buffers hold the whole recording, so none is lost.
"${sudo[@]}" perf record --quiet -o "$scratch/perf.data" -m 128M --call-graph dwarf,16384 \
  -e 'sdt_LockedAllocator:*_locked' -- "$tests" --show-output >"$scratch/tests.txt"

mkdir -p "$out"
"${sudo[@]}" cat "$scratch/perf.data" | "$alloc_flame" collect -o "$out/profile.json"
"$alloc_flame" render "$out/profile.json" --out-dir "$out"

# The tests print the `Stats` that they assert. One that allocates nothing fires no probe.
total() {
  "$alloc_flame" render "$out/profile.json" --format folded --metric "$2" |
    awk -v start="$1;" 'index($0, start) == 1 { sum += $NF } END { print sum + 0 }'
}
grep '^measured ' "$scratch/tests.txt" | while read -r _ name allocations reallocations bytes; do
  asserted="$((allocations + reallocations)) calls, $bytes bytes"
  recorded="$(total "$name" calls) calls, $(total "$name" bytes) bytes"
  if [ "$recorded" != "$asserted" ]; then
    echo "$name: perf recorded $recorded, but the test measured $asserted" >&2
    exit 1
  fi
  echo "$name: $recorded, which match its Stats" >&2
done
