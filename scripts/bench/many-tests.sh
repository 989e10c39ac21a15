#!/usr/bin/env bash
# The processor time of `alloc-flame test` on one binary of 10,000 small tests, against one of 1,000.
#   [ROUNDS=3] scripts/bench/many-tests.sh
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

samples=200
ours() { "$alloc_flame" test; }
repeat() { for ((sample = 0; sample < samples; sample++)); do "$binary" "$@"; done; }
one_test() { repeat --exact t1 --nocapture --test-threads=1; }
# The loader relocates the program and exits. `--help` would not do, since libtest copies its list before it reads a flag.
no_test() { LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 repeat; }

declare -A whole own
for count in 1000 10000; do
  mkdir -p "$scratch/$count/src"
  cd "$scratch/$count"
  printf '[package]\nname = "many"\nedition = "2021"\n[workspace]\n' >Cargo.toml
  for ((n = 1; n <= count; n++)); do echo "#[test] fn t$n() { std::hint::black_box(vec![0_u8; $n]); }"; done >src/lib.rs
  race 1 ours
  binary=$(find target/alloc-flame/build/debug/deps -name 'many-*' -executable)
  race "${ROUNDS:-3}" ours one_test no_test
  # libtest goes through its whole list in each test's process, which no runner can save it.
  libtest=$(($(median_excess "${spent[one_test]}" "${spent[no_test]}") * count / samples))
  whole[$count]=$(median_excess "${spent[ours]}" '')
  own[$count]=$((whole[$count] - libtest))
  echo "$count tests: $(quotient "${whole[$count]}" 1e9) s, of which libtest takes $(quotient "$libtest" 1e9)"
done
echo "ratio: $(quotient "${whole[10000]}" "${whole[1000]}" 1), and without libtest's part" \
  "$(quotient "${own[10000]}" "${own[1000]}" 1) (target 11)"
