#!/usr/bin/env bash
# Fuzzes each parser, one to a core, from the fixtures as seeds. It needs cargo-fuzz.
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
cp collector/src/project/setup/alloc-flame.toml examples/access-log/tests/*.rs fuzz/corpus/texts
cp -r fuzz/seeds/. fuzz/corpus

status=0
cargo fuzz list | xargs -P "$(nproc)" -I TARGET sh -c "$programs/TARGET -max_total_time=${1:-600} -timeout=20 \
  -artifact_prefix=fuzz/artifacts/TARGET/ fuzz/corpus/TARGET 2>fuzz/artifacts/TARGET.log" || status=1
tail -n 1 fuzz/artifacts/*.log
exit $status
