#!/usr/bin/env bash
# Runs the tests of examples/memory-tests many times, all at once and with every core kept busy.
# Fails unless each run gives the same verdicts, figures and messages.
#
#   scripts/repeat-memory-tests.sh [RUNS] [arguments for cargo test, such as --release]
set -euo pipefail
cd "$(dirname "$0")/.."

runs=${1:-200}
if ! [[ $runs =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 [RUNS] [arguments for cargo test]" >&2
    exit 2
fi
binary=$(cargo test -p memory-tests --test memory --no-run --message-format=json-render-diagnostics "${@:2}" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

work=$(mktemp -d)
spinners=()
trap 'kill "${spinners[@]}"; rm -rf "$work"' EXIT
cp "$binary" "$work/tests"
cores=$(getconf _NPROCESSORS_ONLN)
for ((core = 0; core < cores; core++)); do
    while :; do :; done &
    spinners+=($!)
done

# Writes one run's output without what may differ: thread ids, the time, and the order of the tests.
run() {
    RUST_BACKTRACE=0 "$1/tests" --test-threads=8 --show-output >"$1/$2.log" 2>&1 || {
        cat "$1/$2.log" >&2
        return 255
    }
    sed -E "s/^(thread '.*') \([0-9]+\)/\1/; s/; finished in .*//" "$1/$2.log" | sort >"$1/$2.txt"
}
export -f run

cd examples/memory-tests
seq "$runs" | xargs -P "${JOBS:-$cores}" -n 1 bash -c 'run "$@"' run "$work"
for ((number = 2; number <= runs; number++)); do
    diff "$work/1.txt" "$work/$number.txt" || {
        echo "run $number differs from run 1" >&2
        exit 1
    }
done
cat "$work/1.log"
echo "$runs runs gave the same verdicts and figures"
