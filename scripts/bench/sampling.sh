#!/usr/bin/env bash
# What `--sample 512KiB` costs: syn's time beside a plain run, and the throughput of examples/leaky-server
# with and without `--pid`, which needs root. Each figure is the median of the rounds' ratios.
#   [ROUNDS=9] [REPEATS=200] [LOAD_SECONDS=2] scripts/bench/sampling.sh [syn] [server]
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

rounds=${ROUNDS:-9}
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

plain() { "$plain_program" "${job[@]}"; }
shim() { "$alloc_flame" collect --sample 512KiB -o "$scratch/shim.json" -- "$plain_program" "${job[@]}"; }
locked() { "$alloc_flame" collect --sample 512KiB -o "$scratch/locked.json" -- "$locked_program" "${job[@]}"; }

syn() {
  plain_program=$(workloads release)
  locked_program=$(workloads release locked)
  job=(syn "${REPEATS:-200}" "$(crate_copy syn 2.0.119)/src/expr.rs")
  # Whether glibc returns the heap to the kernel between repeats depends on the heap's exact layout.
  MALLOC_TRIM_THRESHOLD_=1073741824 race "$rounds" shim plain locked
  for tool in shim locked; do
    judge "syn, $tool, the program's processor time" "${inside[$tool]}" "${inside[plain]}" '<= 1.05'
    judge "syn, $tool, with the collector's" "${spent[$tool]}" "${spent[plain]}"
  done
}

throughput() { "$scratch/load" load "$port" "${LOAD_SECONDS:-2}" | cut -d ' ' -f 1; }

server() {
  local address tracer alone='' traced=''
  cargo build --quiet --release --manifest-path "$root/Cargo.toml" -p leaky-server
  # Probes belong to a file, so the clients run a copy.
  cp "$root/target/release/leaky-server" "$scratch/server"
  cp "$scratch/server" "$scratch/load"
  mkfifo "$scratch/address"
  "$scratch/server" serve >"$scratch/address" &
  server_pid=$!
  trap 'kill "$server_pid"; rm -rf "$scratch"' EXIT
  exec 3<"$scratch/address"
  read -r address <&3
  port=$(grep -oE '[0-9]+' <<<"$address" | tail -n 1)
  throughput >/dev/null
  for ((round = 0; round < rounds; round++)); do
    alone+="$(throughput) "
    : >"$scratch/said"
    "$alloc_flame" collect --pid "$server_pid" --sample 512KiB -o "$scratch/server.json" 2>"$scratch/said" &
    tracer=$!
    until grep -q Tracing "$scratch/said"; do
      kill -0 "$tracer" 2>/dev/null || { cat "$scratch/said" >&2; exit 2; }
      sleep 0.05
    done
    traced+="$(throughput) "
    kill -TERM "$tracer"
    wait "$tracer"
    "$alloc_flame" render "$scratch/server.json" --format folded 2>/dev/null | grep leaky_server >/dev/null
  done
  judge "the server's throughput under --pid" "$traced" "$alone" '>= 0.95'
}

[ $# -gt 0 ] || set -- syn server
for benchmark in "$@"; do "$benchmark"; done
exit "$missed"
