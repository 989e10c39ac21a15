//! Whose growth it is: what counts as the library, as a test's own edit, and as the same build.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::scratch::{MANIFEST, NO_GROWTH, Scratch};
use crate::support::{Run, entry};

const BUDGET: (&str, &str) = ("alloc-flame.toml", "default = { scope = 'library', growth.calls = 0 }");
const BOXES: &str =
    "pub fn boxes(count: usize) { for n in 0..count { std::hint::black_box(Box::new(n)); } }\n";

/// The names of the tests that broke a budget in the last review, each with the amount.
fn broken(scratch: &Scratch) -> Vec<String> {
    let diff = scratch.diff();
    let breaches = diff["budgets"]["broken"].as_array().unwrap().iter();
    let mut found =
        Vec::from_iter(breaches.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["over_by"])));
    found.sort();
    found
}

#[test]
fn growth_without_a_library_frame_counts_in_the_tests_that_were_not_edited() {
    let library = "pub fn words(text: &'static str) -> impl Iterator<Item = impl Sized> { text.split(' ').map(str::len) }\n\
                   #[macro_export] macro_rules! keep { ($it:expr) => { std::hint::black_box($it) } }\n";
    let tests = r#"use scratch::words;
fn own() { for n in 0..1 { std::hint::black_box(Box::new(n)); } }
#[test] fn lazy() { for word in words("a b c") { std::hint::black_box(word); } }
#[test] fn by_macro() { scratch::keep!(1); }
#[test] fn helped() { own() }
#[test] fn edited() { for n in 0..1 { std::hint::black_box(Box::new(n)); } }
#[test] fn reads() { for line in std::fs::read_to_string("tests/in.txt").unwrap().lines() { drop(line.to_owned()) } }
"#;
    let scratch =
        Scratch::new(&[("src/lib.rs", library), ("tests/it.rs", tests), ("tests/in.txt", "a"), BUDGET]);
    scratch.commit(&[
        ("src/lib.rs", &library.replace("str::len", "String::from").replace("($it)", "(Box::new($it))")),
        ("tests/it.rs", &(tests.replace("0..1", "0..5") + "#[test] fn added() {}")),
        ("tests/in.txt", "a\nb"),
        ("README.md", "New."),
    ]);
    scratch.review().exits(1);
    assert_eq!(broken(&scratch), ["by_macro 1", "lazy 3"]);
    // `accept` sees the same growth in the saved review.
    scratch.command(&["accept", "../out"]).run().exits(0);
    scratch.review().exits(0);
}

#[test]
fn an_embedded_file_belongs_to_the_code_that_embeds_it() {
    let embed =
        |name: &str| format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{name}\")).len()");
    let library = format!(
        "{BOXES}pub fn load() {{ boxes({}) }}\n#[test] fn loads() {{ load() }}\n#[test] fn own() {{ boxes({}) }}",
        embed("fixtures/words"),
        embed("src/input")
    );
    let scratch =
        Scratch::new(&[("src/lib.rs", &library), ("fixtures/words", "a"), ("src/input", "a"), BUDGET]);
    // A shared library's files have no hash in their names. The integration test makes cargo build it.
    let manifest = format!("{MANIFEST}[lib]\ncrate-type = ['lib', 'cdylib']");
    scratch.commit(&[("Cargo.toml", &manifest), ("tests/it.rs", "")]);
    scratch.git(&["branch", "--force", "main"]);
    scratch.write(&[("src/input", "abc")]);
    scratch.review().exits(0);
    assert_eq!(entry(&scratch.diff(), "own")["only_inputs"], true);
    scratch.write(&[("src/input", "a"), ("fixtures/words", "abcd")]);
    scratch.review().exits(1);
    assert_eq!(broken(&scratch), ["loads 3"]);
}

#[test]
#[ignore = "slow"]
fn what_a_build_script_may_read_is_the_librarys() {
    let script = r#"fn main() {
        std::fs::copy("tests/count", std::env::var("OUT_DIR").unwrap() + "/count.rs").unwrap();
        WATCH
    }"#;
    let library = format!(
        "{BOXES}pub fn load() {{ boxes(include!(concat!(env!(\"OUT_DIR\"), \"/count.rs\"))) }}\n\
         #[test] fn loads() {{ load() }}\n#[test] fn own() {{ boxes(1) }}"
    );
    for watch in ["", "println!(\"cargo::rerun-if-changed=tests/count\");"] {
        let script = script.replace("WATCH", watch);
        let scratch =
            Scratch::new(&[("build.rs", &script), ("src/lib.rs", &library), ("tests/count", "1"), BUDGET]);
        scratch.write(&[("src/lib.rs", &library.replace("boxes(1)", "boxes(2)"))]);
        scratch.review().exits(0);
        scratch.write(&[("src/lib.rs", &library), ("tests/count", "4")]);
        assert!(!scratch.review().exits(1).stderr.contains("building again"));
        assert_eq!(broken(&scratch), ["loads 3"]);
    }
}

#[test]
#[ignore = "slow"]
fn a_dev_dependency_is_part_of_the_tests_and_a_dependency_is_under_them() {
    let manifest =
        format!("{MANIFEST}[dependencies]\nunder.path = '../under'\n[dev-dependencies]\naid.path = '../aid'");
    let lazy = "pub fn all() -> impl Iterator<Item = impl Sized> { (0..1).map(Box::new) }";
    let scratch = Scratch::new(&[
        ("app/Cargo.toml", &(manifest + "\n[workspace]")),
        ("app/src/lib.rs", "#[test] fn uses() { under::all().for_each(drop); aid::all().for_each(drop) }"),
        ("under/Cargo.toml", &(MANIFEST.replace("scratch", "under") + "[workspace]")),
        ("under/src/lib.rs", lazy),
        ("aid/Cargo.toml", &(MANIFEST.replace("scratch", "aid") + "[workspace]")),
        ("aid/src/lib.rs", lazy),
        BUDGET,
    ]);
    let review = || scratch.review_command().args(["--manifest-path", "app/Cargo.toml"]).run();
    scratch.write(&[("aid/src/lib.rs", &lazy.replace('1', "3"))]);
    review().exits(0);
    scratch.write(&[("aid/src/lib.rs", lazy), ("under/src/lib.rs", &lazy.replace('1', "3"))]);
    review().exits(1);
    assert_eq!(broken(&scratch), ["uses 2"]);
}

#[test]
#[ignore = "slow"]
fn data_that_only_the_library_names_is_the_librarys() {
    let load = "pub fn load() { boxes(std::fs::read(\"fixtures/words\").unwrap().len()) }";
    let library = format!("{BOXES}{load}\n#[test] fn loads() {{ load() }}");
    let scratch = Scratch::new(&[("src/lib.rs", &library), ("fixtures/words", "a"), BUDGET]);
    scratch.write(&[("fixtures/words", "abcd")]);
    scratch.review().exits(1);
    assert_eq!(broken(&scratch), ["loads 3"]);
}

#[test]
fn a_module_outside_the_workspace_is_the_librarys() {
    let scratch = Scratch::new(&[
        ("app/Cargo.toml", &format!("{MANIFEST}[workspace]")),
        (
            "app/src/lib.rs",
            "#[path = \"../../shared.rs\"] pub mod shared;\n#[test] fn runs() { shared::boxes(3) }",
        ),
        ("shared.rs", BOXES),
        BUDGET,
    ]);
    scratch.write(&[("shared.rs", &BOXES.replace("..count", "..count * 2"))]);
    let ran = scratch.review_command().args(["--manifest-path", "app/Cargo.toml"]).run().exits(1);
    ran.prints("+3 calls, +24 bytes at ../shared.rs:1 (edited)");
    assert_eq!(entry(&scratch.diff(), "runs")["head"]["library"]["calls"], 6);
    assert_eq!(broken(&scratch), ["runs 3"]);
}

#[test]
#[ignore = "slow"]
fn a_copied_or_restored_build_is_that_of_the_present_sources() {
    let code =
        |count: u32| format!("{BOXES}pub fn run() {{ boxes({count}) }}\n#[test] fn runs() {{ run() }}");
    let mut scratch = Scratch::new(&[
        ("src/lib.rs", &code(1)),
        ("src/main.rs", "fn main() {}"),
        ("tests/it.rs", ""),
        BUDGET,
    ]);
    scratch.write(&[("src/lib.rs", &code(5))]);
    scratch.review().exits(1);
    assert!(!scratch.review().exits(1).stderr.contains("Compiling"));

    // The original stays, with test code where the copy has its library.
    let copy = scratch.path("a copy");
    Command::new("cp").arg("-a").arg(&scratch.root).arg(&copy).run().exits(0);
    scratch.write(&[("src/lib.rs", &format!("#![cfg(test)]{}", code(5)))]);
    scratch.root = copy;
    scratch.review().exits(1);
    assert_eq!(entry(&scratch.diff(), "runs")["head"]["library"]["calls"], 5);

    // A build that is restored after the checkout is newer than any source.
    scratch.write(&[("src/lib.rs", &code(9))]);
    let source = fs::File::open(scratch.root.join("src/lib.rs")).unwrap();
    source.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    scratch.review().exits(1);
    assert_eq!(broken(&scratch), ["runs 8"]);
}

#[test]
fn a_test_that_walks_up_its_folders_cannot_tell_the_sides_apart() {
    let test = r#"#[test] fn walks() {
        for start in [env!("CARGO_MANIFEST_DIR").into(), std::env::current_exe().unwrap()] {
            start.ancestors().for_each(|folder| assert!(!folder.join("no such settings").exists()));
        }
    }"#;
    let scratch = Scratch::new(&[("src/lib.rs", test), ("alloc-flame.toml", NO_GROWTH)]);
    let link = scratch.path("link");
    std::os::unix::fs::symlink(&scratch.root, &link).unwrap();
    let before = fs::read_dir(scratch.home.path()).unwrap().count();
    let mut review = scratch.command(&["test", "--base", "main", "--manifest-path"]);
    review.arg(link.join("Cargo.toml")).run().exits(0).prints("No change in 1 test");
    assert_eq!(fs::read_dir(scratch.home.path()).unwrap().count(), before);
}
