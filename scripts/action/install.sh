#!/usr/bin/env bash
# The Action's first step: puts alloc-flame on the PATH of the later ones.
# It unpacks ARCHIVE, a path or an address, if that is set. Else it builds the source around it.
set -euo pipefail

source=$(cd "$(dirname "$0")/../.." && pwd)
cargo_bin=${CARGO_HOME:-$HOME/.cargo}/bin
scratch=$(mktemp -d "$RUNNER_TEMP/alloc-flame-install.XXXXXX")

fail() {
  echo "error: $*" >&2
  exit 2
}

checksum() { sha256sum | cut -d ' ' -f 1; }

unpack() {
  local file=$ARCHIVE sum
  if [[ $ARCHIVE == *://* ]]; then
    file=$scratch/archive
    curl --fail --silent --show-error --location --globoff --retry 2 --proto-redir =https \
      --output "$file" --url "$ARCHIVE" || fail "cannot download the archive; check the input \`archive\`"
  fi
  [ -f "$file" ] || fail "there is no archive $file; give its path from the workspace, or its address"
  sum=$(checksum <"$file")
  [ -z "${SHA256:-}" ] || [ "${SHA256,,}" = "$sum" ] ||
    fail "the archive's SHA-256 is $sum, not $SHA256; check the inputs \`archive\` and \`sha256\`"
  tar --extract --gzip --no-same-owner --strip-components 1 --directory "$scratch" <"$file" ||
    fail "cannot unpack the archive; give one that scripts/release-archive.sh made"
  "$scratch/bin/alloc-flame" --version ||
    fail "the archive has no alloc-flame that runs here; give one for this processor and C library, or none"
  echo "$scratch/bin" >>"$GITHUB_PATH"
}

# is_recent VERSION: whether rustc is that version or a later one.
is_recent() {
  local found
  found=$(rustc --version | cut -d ' ' -f 2) && printf '%s\n' "$1" "$found" | sort --version-sort --check=quiet
}

# In a copy and without the job's settings: the project's toolchain, target and flags are for its tests.
build() (
  mkdir "$scratch/source"
  tar --create --directory "$source" --exclude ./.git --exclude ./target . |
    tar --extract --no-same-owner --directory "$scratch/source"
  cd "$scratch/source"
  unset RUSTUP_TOOLCHAIN RUSTC CARGO_TARGET_DIR "${!CARGO_BUILD_@}" "${!CARGO_PROFILE_@}"
  # Even when empty, it overrides every other source of flags.
  export CARGO_ENCODED_RUSTFLAGS=
  oldest=$(sed -n 's/^rust-version = "\([0-9.]*\)".*/\1/p' Cargo.toml)
  if ! is_recent "$oldest"; then
    command -v rustup >/dev/null || fail "building alloc-flame needs Rust $oldest or later; install it, or give the input \`archive\`"
    rustup toolchain install "$oldest" --profile minimal --no-self-update
    export RUSTUP_TOOLCHAIN=$oldest
  fi
  cargo install --locked --force --path collector --root "$cargo_bin/.." --target "$(rustc --print host-tuple)"
)

# Changes with the source, and with the installed program. The version number alone does not.
identity() {
  (cd "$source" && find Cargo.toml Cargo.lock collector probe-alloc -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum) | checksum
  [ ! -f "$cargo_bin/alloc-flame" ] || checksum <"$cargo_bin/alloc-flame"
}

if [ -n "${ARCHIVE:-}" ]; then
  unpack
elif found=$(command -v alloc-flame) && ! [ "$found" -ef "$cargo_bin/alloc-flame" ]; then
  echo "using $found"
else
  # Cargo's folder may come from a cache that another version filled.
  stamp=$cargo_bin/.alloc-flame-source
  if [ "$(cat "$stamp" 2>/dev/null)" != "$(identity)" ]; then
    build
    identity >"$scratch/stamp"
    mv "$scratch/stamp" "$stamp"
  fi
  echo "$cargo_bin" >>"$GITHUB_PATH"
fi
