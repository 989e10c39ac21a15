#!/usr/bin/env bash
# `alloc-flame test`, `nextest` and `test --base` against `cargo nextest run`, in clean git checkouts of large suites.
#   [ROUNDS=3] [PACKAGES=--workspace] scripts/bench/review.sh CHECKOUT FILE:LINE [CHECKOUT FILE:LINE]...
# Each round inserts other allocations after that line, which most tests should reach. The file is restored at the end.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

packages=${PACKAGES:---workspace}
edits=0
edit() {
  cp "$scratch/original" "$file"
  edits=$((edits + 1))
  sed -i "${line}a { extern crate std; for _ in 0..4 { std::hint::black_box(std::boxed::Box::new([0_u8; $edits])); } }" "$file"
}

ours() { "$alloc_flame" test "$packages"; }
nextest() { cargo nextest run "$packages"; }
under_nextest() { "$alloc_flame" nextest "$packages"; }
nextest_after_edit() { edit && nextest; }
review() { edit && "$alloc_flame" test "$packages" --base HEAD; }
review_with_alarm() {
  local status=0
  edit && "$alloc_flame" test "$packages" --base HEAD --config "$budgets" || status=$?
  [ "$status" = 1 ] && grep --quiet '"broken"' target/alloc-flame/diff.json
}

# compare TITLE OURS THEIRS TARGET
compare() {
  echo "  $1: $(quotient "${best[$2]}" 1e9) s against $(quotient "${best[$3]}" 1e9):" \
    "$(quotient "${best[$2]}" "${best[$3]}") (target $4)"
}

budgets=$root/collector/src/project/setup/alloc-flame.toml
if (($# == 0 || $# % 2)); then sed -n '2,4s/^# //p' "$0" >&2 && exit 2; fi
while (($#)); do
  file=$(realpath "$1/${2%:*}") line=${2##*:}
  cp "$file" "$scratch/original"
  trap 'cp "$scratch/original" "$file"; rm -rf "$scratch"' EXIT
  pushd "$1" >/dev/null
  race 1 nextest ours
  echo "$1: $(grep -o '^[0-9,]* tests' "$scratch/log")"
  race "${ROUNDS:-3}" ours nextest under_nextest
  compare test ours nextest 0.6
  compare nextest under_nextest nextest 1.3
  # The first review builds the base, which later ones find in the cache.
  race 1 nextest_after_edit review
  echo "  the first review, in which $(grep -o '[0-9,]* of [0-9,]* tests changed' "$scratch/log" | head -n 1): $(quotient "${best[review]}" 1e9) s"
  race "${ROUNDS:-3}" review nextest_after_edit review_with_alarm
  compare 'test --base after an edit' review nextest_after_edit 1.0
  compare "the same under init's budgets, with an alarm" review_with_alarm nextest_after_edit 1.25
  # Nothing is left to compile now.
  echo "  peak memory of a review: $(($(peak_kib "$alloc_flame" test "$packages" --base HEAD) * 1024 / 1000000)) MB"
  cp "$scratch/original" "$file"
  popd >/dev/null
  shift 2
done
