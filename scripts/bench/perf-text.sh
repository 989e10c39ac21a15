#!/usr/bin/env bash
# `collect | render` on 200 MB of `perf script` text, against sed and inferno's own tools, and the
# collector's peak memory on a tenth of that text and on all of it.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

command -v inferno-collapse-perf >/dev/null || [ -x "$work/bin/inferno-collapse-perf" ] || cargo install --quiet --root "$work" inferno
PATH=$PATH:$work/bin
cd "$scratch"

sample=$root/collector/tests/fixtures/perf-script/default.txt
for _ in $(seq 300); do cat "$sample"; done >small.txt
for _ in $(seq 10); do cat small.txt; done >large.txt

ours() { "$alloc_flame" collect large.txt | "$alloc_flame" render >ours.svg; }
inferno() { sed 's/sdt_LockedAllocator:.*//' large.txt | inferno-collapse-perf | inferno-flamegraph >inferno.svg; }
race "${ROUNDS:-5}" ours inferno
echo "$(($(stat -c %s large.txt) / 1000000)) MB: collect | render $(quotient "${best[ours]}" 1e6 0) ms;" \
  "sed | inferno $(quotient "${best[inferno]}" 1e6 0) ms; ratio $(quotient "${best[ours]}" "${best[inferno]}")"

small=$(peak_kib "$alloc_flame" collect small.txt)
large=$(peak_kib "$alloc_flame" collect large.txt)
echo "peak memory: $small KiB, and $large KiB for ten times the events; ratio $(quotient "$large" "$small")"
