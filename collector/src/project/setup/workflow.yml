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
