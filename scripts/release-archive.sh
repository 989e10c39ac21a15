#!/usr/bin/env bash
# Builds the release archive, and prints its path.
#   scripts/release-archive.sh [OUT_DIR]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo install --quiet --locked --no-track --path "$root/collector" --root "$scratch/files"
program=$scratch/files/bin/alloc-flame
name=$("$program" --version | tr ' ' -)-$(rustc --print host-tuple)

share=$scratch/files/share
mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/alloc-flame} "$out"
"$program" completions bash >"$share/bash-completion/completions/alloc-flame"
"$program" completions zsh >"$share/zsh/site-functions/_alloc-flame"
"$program" completions fish >"$share/fish/vendor_completions.d/alloc-flame.fish"
"$program" man --out-dir "$share/man/man1"
cp -r "$root"/{README.md,NOTICE,LICENSE-MIT,LICENSE-APACHE,docs} "$share/doc/alloc-flame"

# Each crate that is linked in brings its own licence files.
cargo tree --locked --manifest-path "$root/collector/Cargo.toml" --edges normal --prefix none |
  awk '{ print $1 "-" substr($2, 2) }' | sort -u | while read -r crate; do
  for licence in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"/{LICEN[CS]E,COPYING,NOTICE}*; do
    if [ -f "$licence" ]; then install -D -m 644 -t "$share/doc/alloc-flame/licences/$crate" "$licence"; fi
  done
done

mv "$scratch/files" "$scratch/$name"
tar --create --gzip --owner 0 --group 0 --directory "$scratch" --file "$scratch/archive" "$name"
mv "$scratch/archive" "$out/$name.tar.gz"
echo "$out/$name.tar.gz"
