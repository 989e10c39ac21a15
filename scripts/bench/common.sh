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

# race ROUNDS FUNCTION...: runs the functions in turn, and sets `best[FUNCTION]`, the shortest time in
# nanoseconds. `spent[FUNCTION]` lists each round's processor time, that of all children included, and
# `inside[FUNCTION]` the part that a workload says was its own.
declare -A best spent inside
race() {
  local rounds=$1 name start elapsed user system TIMEFORMAT='%3U %3S'
  shift
  best=() spent=() inside=()
  for ((; rounds > 0; rounds--)); do
    for name in "$@"; do
      start=$(date +%s%N)
      { time "$name" >"$scratch/log" 2>&1; } 2>"$scratch/time" || { cat "$scratch/log" >&2; return 1; }
      elapsed=$(($(date +%s%N) - start))
      read -r user system <"$scratch/time"
      spent[$name]+="$(((10#${user//[.,]/} + 10#${system//[.,]/}) * 1000000)) "
      inside[$name]+="$(sed -n 's/^inside //p' "$scratch/log") "
      if ((elapsed < ${best[$name]:-elapsed + 1})); then best[$name]=$elapsed; fi
    done
  done
}

# median_excess LIST BASE: by how much a list of times exceeds another, round by round, at the median.
# Unlike a difference of best times, it holds up while the machine's speed drifts.
median_excess() {
  local -a ours theirs
  local round
  read -ra ours <<<"$1"
  read -ra theirs <<<"$2"
  for round in "${!ours[@]}"; do echo $((ours[round] - ${theirs[round]:-0})); done |
    sort -n | sed -n "$((${#ours[@]} / 2 + 1))p"
}

# Whether glibc returns the heap to the kernel between repeats depends on the heap's exact layout,
# which each tool changes. That would outweigh the costs that are compared here.
keep_the_heap() { export MALLOC_TRIM_THRESHOLD_=1073741824; }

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
