#!/usr/bin/env bash
# `alloc-flame test` with a warm build, reports included, against `cargo nextest run`.
#   suite.sh [CRATE:VERSION...]
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

ours() { "$alloc_flame" test; }
nextest() { cargo nextest run; }

(($#)) || set -- strsim:0.11.1 bytes:1.12.2
for crate in "$@"; do
  cd "$(crate_copy "${crate%:*}" "${crate#*:}")"
  race 1 ours nextest
  race "${ROUNDS:-15}" ours nextest
  echo "$crate: alloc-flame test: $(quotient "${best[ours]}" 1e6 0) ms;" \
    "cargo nextest run: $(quotient "${best[nextest]}" 1e6 0) ms; ratio $(quotient "${best[ours]}" "${best[nextest]}")"
done
