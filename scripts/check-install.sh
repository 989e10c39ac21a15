#!/usr/bin/env bash
# Installs the committed HEAD in each of the given ways, from outside the checkout, and has the
# result profile an unrelated crate. Root runs it all as `nobody`.
#   scripts/check-install.sh [git] [package] [archive]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ "$(id -u)" = 0 ]; then
  # Root's toolchain and downloads may be unreadable to others, so the user gets copies.
  cargo fetch --quiet --locked --manifest-path "$root/Cargo.toml"
  mkdir -p "$scratch"/{rust,home/.cargo/registry}
  cp -r "$(rustc --print sysroot)"/{bin,lib} "$scratch/rust"
  cp -r "${CARGO_HOME:-$HOME/.cargo}"/registry/{cache,index} "$scratch/home/.cargo/registry"
  git clone --quiet --no-hardlinks "$root" "$scratch/checkout"
  chown -R nobody "$scratch"
  cd "$scratch"
  setpriv --reuid nobody --regid nogroup --clear-groups \
    env -u CARGO_HOME -u CARGO_TARGET_DIR -u RUSTUP_HOME HOME="$scratch/home" PATH="$scratch/rust/bin:/usr/local/bin:/usr/bin:/bin" \
    "$scratch/checkout/scripts/check-install.sh" "$@"
  exit
fi

git clone --quiet "$root" "$scratch/source"
cd "$scratch"
# The ways share their compiled dependencies.
shared=(--target-dir "$scratch/target")

install_git() {
  cargo install --quiet --locked --git "file://$scratch/source" alloc-flame --root "$1" "${shared[@]}"
}

install_package() {
  cargo package --quiet --workspace --no-verify --manifest-path source/Cargo.toml --target-dir packaged
  mkdir crates
  for crate in packaged/package/{alloc-flame,probe-alloc}-*.crate; do tar --extract --file "$crate" --directory crates; done
  # Until probe-alloc is published, its package stands in for the registry's. What is checked here is
  # that the package has every file, so it is not optimised a second time.
  cargo install --quiet --locked --path crates/alloc-flame-* --root "$1" "${shared[@]}" \
    --config profile.release.package.alloc-flame.opt-level=0 \
    --config "patch.crates-io.probe-alloc.path='$(echo "$scratch"/crates/probe-alloc-*)'"
}

install_archive() {
  mkdir "$1"
  tar --extract --strip-components 1 --directory "$1" --file "$(CARGO_TARGET_DIR=$scratch/target source/scripts/release-archive.sh dist)"
  test -s "$1/share/man/man1/alloc-flame.1"
}

# One test binary needs no edit, and the other has probe-alloc as a git dev-dependency.
mkdir -p unrelated/{src,tests}
cat >unrelated/Cargo.toml <<TOML
[package]
name = "unrelated"
edition = "2021"

[dev-dependencies]
probe-alloc = { git = "file://$scratch/source" }
TOML
cat >unrelated/src/lib.rs <<'RUST'
#[test]
fn three_boxes() {
    std::hint::black_box([Box::new(1), Box::new(2), Box::new(3)]);
}
RUST
cat >unrelated/tests/locked.rs <<'RUST'
#[global_allocator]
static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();

#[test]
fn two_boxes() {
    let stats = probe_alloc::memory_measured(&GLOBAL, || drop(std::hint::black_box([Box::new(1), Box::new(2)])));
    assert_eq!(stats.allocations, 2);
}
RUST

for way in "$@"; do
  case $way in
    git) install_git "$scratch/$way" ;;
    package) install_package "$scratch/$way" ;;
    archive) install_archive "$scratch/$way" ;;
    *) echo "no way to install is called $way; use git, package or archive" >&2 && exit 2 ;;
  esac
  (cd unrelated && PATH=$scratch/$way/bin:$PATH cargo alloc-flame) >table.txt 2>log.txt || { cat log.txt >&2 && exit 1; }
  cat table.txt
  grep --quiet '^ *0  *0  *3 .* three_boxes  *src/lib.rs:3 ' table.txt
  grep --quiet '^ *0  *0  *2 .* two_boxes  *tests/locked.rs:6 ' table.txt
  echo "$way: installed and working, as $(id -un)"
done
