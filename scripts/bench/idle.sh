#!/usr/bin/env bash
# What LockedAllocator costs when nobody is watching, against System and stats_alloc_helper.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
cargo run --quiet --release --manifest-path "$root/scripts/bench/workloads/Cargo.toml" --target-dir "$root/target/bench" --bin idle
