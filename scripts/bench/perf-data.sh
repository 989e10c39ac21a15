#!/usr/bin/env bash
# Times `collect perf.data` against `perf script` on one `--call-graph dwarf` recording.
# Usage: scripts/bench/perf-data.sh [BLOCKS [DEPTH]]
set -euo pipefail
# shellcheck source=scripts/bench/kernel-common.sh
source "$(dirname "$0")/kernel-common.sh"
blocks=${1:-10000}
depth=${2:-30}

trap '"$ALLOC_FLAME" probes remove "$load" >/dev/null 2>&1; rm -rf "$work"' EXIT
"$ALLOC_FLAME" probes add "$load" >/dev/null 2>&1
perf record --quiet --no-buildid-cache -m 256M --call-graph dwarf -e 'sdt_LockedAllocator:*' -o "$work/perf.data" \
  "$load" "$blocks" 1 "$depth"
"$ALLOC_FLAME" probes remove "$load" >/dev/null 2>&1
echo "perf.data: $(du -m "$work/perf.data" | cut -f1) MiB"

alloc_flame() { "$ALLOC_FLAME" collect "$work/perf.data" -o "$work/profile.json"; }
perf_script() { perf script -i "$work/perf.data" >/dev/null; }
# This leaves out the inlined functions that alloc-flame finds.
perf_script_no_inline() { perf script --no-inline -i "$work/perf.data" >/dev/null; }

race alloc_flame perf_script perf_script_no_inline
expect_calls "$work/profile.json" "$blocks"
judge "perf script / alloc-flame" "${best[perf_script]}" "${best[alloc_flame]}" '>= 5'
