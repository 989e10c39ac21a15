//! What the base takes from the head's build, and what it must not. Dependencies come from git.

use std::process::Command;

use super::scratch::{MANIFEST, Scratch};
use crate::support::{Ran, Run};

const CALLS_IT: &str = "#[test] fn works() { far::work() }";

fn boxes(count: usize) -> String {
    format!("pub fn work() {{ for n in 0..{count} {{ std::hint::black_box(Box::new(n)); }} }}")
}

fn manifest(name: &str, rest: &str) -> String {
    MANIFEST.replace("scratch", name) + rest
}

fn using(far: &Scratch) -> String {
    let (url, commit) = (far.root.to_str().unwrap().replace(' ', "%20"), far.git(&["rev-parse", "HEAD"]));
    format!("{MANIFEST}[dependencies]\nfar = {{ git = 'file://{url}', rev = '{commit}' }}\n")
}

fn review(scratch: &Scratch) -> Command {
    let mut review = scratch.review_command();
    review.env("CARGO_HOME", scratch.path("cargo"));
    review
}

fn builds(ran: &Ran, name: &str) -> usize {
    ran.stderr.matches(&format!("Compiling {name} ")).count()
}

/// Its build script writes its code, which makes as many calls as `BOXES` says, or one.
fn generated() -> Scratch {
    let script = r#"fn main() {
        let count = std::env::var("BOXES").unwrap_or("1".into());
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/count.rs", count).unwrap();
        println!("cargo:rerun-if-changed=build.rs");
    }"#;
    let code = boxes(0).replace("..0", r#"..include!(concat!(env!("OUT_DIR"), "/count.rs"))"#);
    Scratch::new(&[("Cargo.toml", &manifest("far", "")), ("build.rs", script), ("src/lib.rs", &code)])
}

#[test]
#[ignore = "slow"]
fn an_unchanged_dependency_is_compiled_once_and_a_changed_one_twice() {
    let far = generated();
    let scratch = Scratch::new(&[("Cargo.toml", &using(&far)), ("src/lib.rs", CALLS_IT)]);
    scratch.write(&[("src/lib.rs", &CALLS_IT.replace("far::work()", "far::work(); far::work()"))]);
    let ran = review(&scratch).run().exits(0).prints("works: +1 call");
    assert_eq!((builds(&ran, "far"), builds(&ran, "scratch")), (1, 2), "{}", ran.stderr);

    far.commit(&[("src/lib.rs", &boxes(5))]);
    scratch.write(&[("Cargo.toml", &using(&far))]);
    let ran = review(&scratch).arg("--release").run().exits(0).prints("+9 calls");
    assert_eq!(builds(&ran, "far"), 2, "{}", ran.stderr);
}

#[test]
fn dependencies_are_shared_in_cargos_new_layout_too() {
    let far = generated();
    let scratch = Scratch::new(&[("Cargo.toml", &using(&far)), ("src/lib.rs", CALLS_IT)]);
    scratch.write(&[("src/lib.rs", &CALLS_IT.replace("far::work()", "far::work(); far::work()"))]);
    let mut review = review(&scratch);
    review.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
    let ran = review.run().exits(0).prints("works: +1 call");
    assert_eq!((builds(&ran, "far"), builds(&ran, "scratch")), (1, 2), "{}", ran.stderr);
}

#[test]
#[ignore = "slow"]
fn a_dependency_on_the_workspaces_code_is_never_the_heads() {
    let far = Scratch::new(&[
        ("Cargo.toml", &manifest("far", "[dependencies]\nnear = '0.1'\n")),
        ("src/lib.rs", &boxes(0).replace("..0", "..near::COUNT")),
    ]);
    let scratch = Scratch::new(&[
        ("Cargo.toml", &(using(&far) + "[patch.crates-io]\nnear.path = 'near'\n")),
        ("src/lib.rs", CALLS_IT),
        ("near/Cargo.toml", &manifest("near", "")),
        ("near/src/lib.rs", "pub const COUNT: usize = 1;"),
        // No registry is asked.
        (
            ".cargo/config.toml",
            "source.crates-io.replace-with = 'none'\nsource.none.directory = '.cargo/none'",
        ),
        (".cargo/none/.keep", ""),
    ]);
    for count in [4, 8] {
        scratch.write(&[("near/src/lib.rs", &format!("pub const COUNT: usize = {count};"))]);
        review(&scratch).run().exits(0).prints(&format!("works: +{} calls", count - 1));
    }
}

#[test]
#[ignore = "slow"]
fn nothing_is_shared_when_cargos_configuration_changed() {
    let far = generated();
    let scratch = Scratch::new(&[("Cargo.toml", &using(&far)), ("src/lib.rs", CALLS_IT)]);
    scratch.write(&[(".cargo/config.toml", "env.BOXES = '3'")]);
    review(&scratch).run().exits(0).prints("works: +2 calls");
}
