# shellcheck shell=bash
# Shared by ebpf.sh and perf-data.sh. It builds alloc-flame and the program to trace, and times commands.
# ALLOC_FLAME and LOAD name builds to use instead; RUNS is how often each command runs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
runs=${RUNS:-5}

if [[ $(id -u) != 0 ]]; then
  echo "this benchmark needs root" >&2
  exit 2
fi
if [[ -z ${ALLOC_FLAME:-} ]]; then
  cargo build --quiet --release --manifest-path "$root/Cargo.toml" -p alloc-flame --target-dir "$root/target"
  ALLOC_FLAME=$root/target/release/alloc-flame
fi
if [[ -z ${LOAD:-} ]]; then
  cargo build --quiet --release --manifest-path "$root/collector/tests/fixtures/kernel/Cargo.toml" \
    --bin load --target-dir "$root/target/bench-kernel"
  LOAD=$root/target/bench-kernel/release/load
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Probes belong to a file, so a copy keeps other runs out of this one.
load=$work/load
cp "$LOAD" "$load"

# Runs the named functions in turn, $runs times, and leaves each one's least microseconds in `best`.
declare -A best
race() {
  local name started took
  for _ in $(seq "$runs"); do
    for name in "$@"; do
      started=${EPOCHREALTIME/[.,]/}
      "$name" >"$work/$name.out" 2>"$work/$name.err" || { cat "$work/$name.err" >&2; exit 2; }
      took=$((${EPOCHREALTIME/[.,]/} - started))
      if ((took < ${best[$name]:-$took + 1})); then best[$name]=$took; fi
    done
  done
  for name in "$@"; do printf '%-28s %8d ms\n' "$name" $((best[$name] / 1000)); done
}

# Prints the ratio of two times, and fails unless it meets a target such as '<= 1.5'.
judge() {
  awk -v what="$1" -v a="$2" -v b="$3" -v target="$4" \
    "BEGIN { printf \"%s: %.2f (target: %s)\n\", what, a / b, target; exit !(a / b $4) }"
}

# Fails unless the profile is complete and has this many calls in the load's loop.
expect_calls() {
  local calls
  "$ALLOC_FLAME" render --format json "$1" | grep -E '"lost_events": ?0' >/dev/null || { echo "events were lost" >&2; exit 2; }
  calls=$("$ALLOC_FLAME" render --format folded "$1" | awk '/churn/ { sum += $NF } END { print sum + 0 }')
  [[ $calls == "$2" ]] || { echo "the profile has $calls calls, not $2" >&2; exit 2; }
}
