# Copy this file to .github/workflows/allocations.yml. It expects alloc-flame's source in
# tools/alloc-flame, as a submodule; docs/pull-requests.md has the other ways to name the action.
name: Allocations

on: pull_request

permissions:
  contents: read
  pull-requests: write

# A run for an older commit must not overwrite the comment of a newer one.
concurrency:
  group: allocations-${{ github.ref }}
  cancel-in-progress: true

jobs:
  allocations:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          submodules: true
      - uses: ./tools/alloc-flame/scripts/action
        with:
          args: --workspace
