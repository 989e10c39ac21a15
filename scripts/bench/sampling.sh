#!/usr/bin/env bash
# What `--sample 512KiB` costs: syn's time beside a plain run, and the throughput of examples/leaky-server
# with and without `--backend ebpf --pid`, which needs root. Each figure is the median of the rounds' ratios.
#   [ROUNDS=N] [REPEATS=200] scripts/bench/sampling.sh [syn] [server]
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

missed=0

# judge WHAT LIST BASE [TARGET]: TARGET is a condition on the ratio, such as '<= 1.05'.
judge() {
  local -a ours theirs ratios
  read -ra ours <<<"$2"
  read -ra theirs <<<"$3"
  mapfile -t ratios < <(for round in "${!ours[@]}"; do quotient "${ours[round]}" "${theirs[round]}" 3 && echo; done | sort -n)
  local median=${ratios[${#ratios[@]} / 2]}
  echo "$1: $median, from ${ratios[0]} to ${ratios[-1]}${4:+ (target: $4)}"
  awk "BEGIN { exit !($median ${4:-> 0}) }" || missed=1
}

# side NAME COMMAND...: leaves the command's output and its processor time in files.
side() { /usr/bin/time -f '%U %S' -o "$scratch/$1.time" taskset -c 0 "${@:2}" >"$scratch/$1.log" 2>&1; }

# The runs of a round share one core, so that the machine's drift hits them alike.
syn() {
  local plain locked collect=("$alloc_flame" collect --sample 512KiB -o) job
  plain=$(workloads release)
  locked=$(workloads release locked)
  job=(syn "${REPEATS:-200}" "$(crate_copy syn 2.0.119)/src/expr.rs")
  # Whether glibc returns the heap to the kernel between repeats depends on the heap's exact layout.
  local -x MALLOC_TRIM_THRESHOLD_=1073741824
  for ((round = 0; round < ${ROUNDS:-5}; round++)); do
    side shim-alone "$plain" "${job[@]}" &
    side shim "${collect[@]}" "$scratch/shim.json" -- "$plain" "${job[@]}" &
    side locked-alone "$locked" "${job[@]}" &
    side locked "${collect[@]}" "$scratch/locked.json" -- "$locked" "${job[@]}" &
    wait
    for name in {shim,locked}{,-alone}; do
      inside[$name]+="$(grep -oP '^inside \K.*' "$scratch/$name.log") "
      spent[$name]+="$(awk '{ print $1 + $2 }' "$scratch/$name.time") "
    done
  done
  for name in shim locked; do
    judge "syn, $name, the program's processor time" "${inside[$name]}" "${inside[$name-alone]}" '<= 1.05'
    judge "syn, $name, with the collector's" "${spent[$name]}" "${spent[$name-alone]}"
  done
  judge "syn, unprofiled, with a LockedAllocator against without" "${inside[locked-alone]}" "${inside[shim-alone]}"
}

# until_said FILE TEXT
until_said() {
  for _ in {1..600}; do if grep -q "$2" "$1"; then return; else sleep 0.05; fi; done
  cat "$1" >&2
  exit 2
}

declare -A port pid rates
load() { "$root/target/release/leaky-server" load "${port[$1]}" 1 | cut -d ' ' -f 1; }

# Two servers are loaded in turn, for a second each. Probes belong to a file, so each is a copy.
server() {
  cargo build --quiet --release --manifest-path "$root/Cargo.toml" -p leaky-server --features probes
  trap 'kill "${pid[@]}"; rm -rf "$scratch"' EXIT
  for name in alone traced; do
    cp "$root/target/release/leaky-server" "$scratch/$name"
    "$scratch/$name" serve >"$scratch/$name.log" &
    pid[$name]=$!
    until_said "$scratch/$name.log" listening
    port[$name]=$(grep -oE '[0-9]+$' "$scratch/$name.log")
  done
  "$alloc_flame" collect --backend ebpf --pid "${pid[traced]}" --sample 512KiB -o "$scratch/server.json" 2>"$scratch/said" &
  pid[tracer]=$!
  until_said "$scratch/said" Tracing
  for name in alone traced; do load "$name" >/dev/null; done
  local order=(alone traced)
  for ((round = 0; round < ${ROUNDS:-31}; round++)); do
    for name in "${order[@]}"; do rates[$name]+="$(load "$name") "; done
    order=("${order[1]}" "${order[0]}")
  done
  kill "${pid[tracer]}"
  wait "${pid[tracer]}"
  unset 'pid[tracer]'
  "$alloc_flame" sites "$scratch/server.json" --metric leaked --top 1
  judge "the server's throughput under --pid" "${rates[traced]}" "${rates[alone]}" '>= 0.95'
}

[ $# -gt 0 ] || set -- syn server
if [[ " $* " == *" syn "* ]]; then syn; fi
if [[ " $* " == *" server "* ]]; then server; fi
exit "$missed"
