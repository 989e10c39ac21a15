# Runs .ci/run: the lints, the builds on the oldest Rust, every test, and the installs.
name: Checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# A new push to a pull request makes its running checks obsolete.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      # .ci/run expects Debian 12 and root. Rust's version is fixed, since each release adds lints.
      image: rust:1.95-bookworm
      # The tests attach uprobes and load BPF programs, and leave orphans that an init must reap.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The tests of compatibility build each release from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare
        run: |
          rustup component add clippy rustfmt
          # The checkout belongs to the runner's user, so git would refuse it to root.
          git config --system --add safe.directory '*'
      - name: Check
        run: .ci/run
