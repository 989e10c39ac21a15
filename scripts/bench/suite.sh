#!/usr/bin/env bash
# `alloc-flame test` on strsim with a warm build, reports included, against `cargo nextest run`.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

cd "$(crate_copy strsim 0.11.1)"
ours() { "$alloc_flame" test; }
nextest() { cargo nextest run; }
race 1 ours nextest
race "${ROUNDS:-15}" ours nextest
echo "alloc-flame test: $(quotient "${best[ours]}" 1e6 0) ms; cargo nextest run: $(quotient "${best[nextest]}" 1e6 0) ms;" \
  "ratio $(quotient "${best[ours]}" "${best[nextest]}")"
