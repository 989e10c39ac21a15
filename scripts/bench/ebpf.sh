#!/usr/bin/env bash
# Times `collect --backend ebpf` against a bpftrace script that only counts the same probes.
# Each also runs with no allocations, so that the cost of an event shows apart from that of starting.
# Usage: scripts/bench/ebpf.sh [BLOCKS [DEPTH]]
set -euo pipefail
# shellcheck source=scripts/bench/kernel-common.sh
source "$(dirname "$0")/kernel-common.sh"
blocks=${1:-1000000}
depth=${2:-30}

trace() { "$ALLOC_FLAME" collect --backend ebpf -o "$work/$1.json" -- "$load" "$1" 1 "$depth"; }
# It leaves the `stack` probe alone, so the program does not unwind for it.
count() { bpftrace -c "$load $1 1 $depth" -e "usdt:$load:LockedAllocator:* { @hits = count(); }"; }
alloc_flame() { trace "$blocks"; }
alloc_flame_idle() { trace 0; }
bpftrace_count() { count "$blocks"; }
bpftrace_idle() { count 0; }

race alloc_flame bpftrace_count alloc_flame_idle bpftrace_idle
expect_calls "$work/$blocks.json" "$blocks"
hits=$(awk '/^@hits/ { print $2 }' "$work/bpftrace_count.out")
((hits >= 2 * blocks)) || { echo "bpftrace counted only ${hits:-0} hits" >&2; exit 2; }

ours=$((best[alloc_flame] - best[alloc_flame_idle]))
theirs=$((best[bpftrace_count] - best[bpftrace_idle]))
echo "ns for each event: alloc-flame $((ours * 500 / blocks)), bpftrace $((theirs * 500 / blocks))"
judge "alloc-flame / bpftrace, whole run" "${best[alloc_flame]}" "${best[bpftrace_count]}" '<= 1.5'
judge "alloc-flame / bpftrace, events alone" "$ours" "$theirs" '<= 1.5'
