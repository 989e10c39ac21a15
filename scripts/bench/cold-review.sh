#!/usr/bin/env bash
# Times a cold `test --base` against a cold `test`, on a crate with 40 dependencies.
#   scripts/bench/cold-review.sh [ROUNDS]
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

# Small crates that bring no others. Some have build scripts.
dependencies=(
  adler2@2 anstyle@1 anyhow@1 arrayvec@0.7 assert_matches@1 base64@0.22 bitflags@2 bytemuck@1
  byteorder@1 bytes@1 cfg-if@1 clap_lex@1 colorchoice@1 crc32fast@1 either@1 equivalent@1 fallible-iterator@0.3
  fastrand@2 fnv@1 foldhash@0.2 heck@0.5 itoa@1 log@0.4 memchr@2 once_cell@1 pin-project-lite@0.2 plain@0.2
  rustc-demangle@0.1 rustc-hash@2 scopeguard@1 semver@1 shlex@2 smallvec@1 stable_deref_trait@1 strsim@0.11
  typed-arena@2 unicode-ident@1 utf8parse@0.2 version_check@0.9 wildmatch@2
)

mkdir -p "$scratch/crate/src"
cd "$scratch/crate"
unset CARGO_TARGET_DIR
{
  printf '[package]\nname = "subject"\nedition = "2021"\n[workspace]\n[dependencies]\n'
  for dependency in "${dependencies[@]}"; do echo "${dependency%@*} = \"${dependency#*@}\""; done
} >Cargo.toml
cat >src/lib.rs <<'RUST'
pub fn label(name: &str) -> String {
    heck::ToSnakeCase::to_snake_case(name)
}

#[test]
fn labels() {
    assert_eq!(label("OneTwo"), "one_two");
}
RUST
echo target >.gitignore
cargo fetch --quiet
git init --quiet
git add --all
git -c user.name=bench -c user.email=bench@example.invalid commit --quiet --message Base
# A change, so that the review has reruns to make.
sed -i 's/(name)/(name.to_owned().as_str())/' src/lib.rs

cold_test() { rm -rf target && "$alloc_flame" test --offline; }
cold_review() { rm -rf target && "$alloc_flame" test --offline --base HEAD; }

race "${1:-3}" cold_test cold_review
grep --quiet 'at src/lib.rs:2 (edited)' "$scratch/log"
echo "$(grep --count '^source = ' Cargo.lock) dependencies, $(grep --count Compiling "$scratch/log") crates compiled in a review"
for name in cold_test cold_review; do echo "$name: $(quotient "${best[$name]}" 1000000000) s"; done
echo "ratio: $(quotient "${best[cold_review]}" "${best[cold_test]}")"
