#!/usr/bin/env bash
# Runs probe-alloc's tests under AddressSanitizer.
#
#   scripts/sanitize.sh [arguments for cargo test, such as --test stress]
set -euo pipefail
cd "$(dirname "$0")/.."

# Stable Rust ships the sanitizer's runtime, and takes the flag with this.
export RUSTC_BOOTSTRAP=1
# With --target, build scripts and macros are left uninstrumented.
export RUSTFLAGS="-Zsanitizer=address ${RUSTFLAGS:-}"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/sanitize"
# The tests ask for blocks that no machine has, and expect a null pointer. Their deep recursions
# are too slow on the fake stacks that find a use after return.
export ASAN_OPTIONS="allocator_may_return_null=1:detect_stack_use_after_return=0:${ASAN_OPTIONS:-}"
export RUST_BACKTRACE=0

if (($# == 0)); then
    set -- --lib --tests
fi
exec cargo test --locked -p probe-alloc --all-features --target "$(rustc --print host-tuple)" --no-fail-fast "$@"
