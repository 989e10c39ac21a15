#!/usr/bin/env bash
# Fuzzes every parser at once, from the fixtures as seeds. It needs cargo-fuzz.
#   scripts/fuzz.sh [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/.."

# The parsers have no unsafe code, so checked arithmetic matters and a sanitizer does not.
cargo fuzz build --sanitizer none --debug-assertions --codegen-units 16
programs=fuzz/target/$(rustc --print host-tuple)/release
fixtures=collector/tests/fixtures

for target in $(cargo fuzz list); do mkdir -p "fuzz/corpus/$target" "fuzz/artifacts/$target"; done
for file in "$fixtures"/perf-script/*.txt; do head -c 12000 "$file" >"fuzz/corpus/perf_text/$(basename "$file")"; done
cp "$fixtures"/profiles/*.json fuzz/corpus/profile
cp -r fuzz/seeds/. fuzz/corpus

fuzzers=()
for target in $(cargo fuzz list); do
  "$programs/$target" -max_total_time="${1:-600}" -timeout=20 -artifact_prefix="fuzz/artifacts/$target/" \
    "fuzz/corpus/$target" 2>"fuzz/artifacts/$target.log" &
  fuzzers+=($!)
done
status=0
for fuzzer in "${fuzzers[@]}"; do wait "$fuzzer" || status=1; done
tail -n 1 fuzz/artifacts/*.log
exit $status
