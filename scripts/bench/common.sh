# shellcheck shell=bash
# Shared by the benchmarks. Sets `root`, `work` (kept between runs), `scratch` and `alloc_flame`.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$root/target/bench
mkdir -p "$work"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ -z "${ALLOC_FLAME:-}" ]; then
  cargo build --quiet --release --manifest-path "$root/Cargo.toml" -p alloc-flame
fi
# shellcheck disable=SC2034 # The benchmarks use it.
alloc_flame=${ALLOC_FLAME:-$root/target/release/alloc-flame}

# race ROUNDS FUNCTION...: runs the functions in turn, and sets `best[FUNCTION]` in nanoseconds.
# `all[FUNCTION]` lists every round's time.
declare -A best all
race() {
  local rounds=$1 name start elapsed
  shift
  best=() all=()
  for ((; rounds > 0; rounds--)); do
    for name in "$@"; do
      start=$(date +%s%N)
      "$name" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2; return 1; }
      elapsed=$(($(date +%s%N) - start))
      all[$name]+="$elapsed "
      if ((elapsed < ${best[$name]:-elapsed + 1})); then best[$name]=$elapsed; fi
    done
  done
}

# median_excess A B: how much longer A took than B within a round of the last race, at the median.
# Unlike a difference of best times, it holds up while the machine's speed drifts.
median_excess() {
  local -a ours theirs
  local round
  read -ra ours <<<"${all[$1]}"
  read -ra theirs <<<"${all[$2]}"
  for round in "${!ours[@]}"; do echo $((ours[round] - theirs[round])); done |
    sort -n | sed -n "$((${#ours[@]} / 2 + 1))p"
}

# quotient A B [DIGITS]
quotient() { awk -v a="$1" -v b="$2" -v digits="${3:-2}" 'BEGIN { printf "%.*f", digits, a / b }'; }

# peak_kib COMMAND...: the command's peak resident memory.
peak_kib() {
  /usr/bin/time -f %M -o "$scratch/peak" "$@" >/dev/null 2>&1
  cat "$scratch/peak"
}

# crate_copy NAME VERSION: prints the folder of an unedited copy of a crates.io package.
crate_copy() {
  local copy=$scratch/$1 source
  mkdir -p "$scratch/fetch/src"
  touch "$scratch/fetch/src/lib.rs"
  printf '[package]\nname = "fetch"\nedition = "2021"\n[dependencies]\n%s = "=%s"\n' "$1" "$2" >"$scratch/fetch/Cargo.toml"
  source=$(cd "$scratch/fetch" && cargo metadata --format-version 1 | grep -o "\"[^\"]*/$1-$2/Cargo.toml\"" | head -n 1 | tr -d '"')
  cp -r "$(dirname "$source")" "$copy"
  echo "$copy"
}

# workloads PROFILE [FEATURE]: builds the workloads, and prints the path of a copy of the program.
workloads() {
  local folder=${1/dev/debug}
  cargo build --quiet --manifest-path "$root/scripts/bench/workloads/Cargo.toml" --target-dir "$work" \
    --bin workloads --profile "$1" --features "${2:-}"
  cp "$work/$folder/workloads" "$work/workloads-$1-${2:-plain}"
  echo "$work/workloads-$1-${2:-plain}"
}
