use std::fs;

use super::{Files, Outline};

/// Each line that is test code ends in `// t`.
const MIXED: &str = r##"pub fn work() { let _ = "#[cfg(test)] {"; }
#[cfg(not(test))]
fn real() {}
#[cfg(any(test, feature = "x"))]
fn sometimes() {}
#[cfg(all(unix, test))] // t
impl<A, B> Pair<A, B> { // t
    fn helper() {} // t
} // t
struct Counted {
    #[cfg(test)] // t
    count: u8, // t
    kept: u8,
}
#[tokio::test(flavor = "multi_thread")] // t
async fn served() {} // t
proptest! { // t
    #[test] fn any(n in 0..9) {} // t
}
mod inner {
    pub fn deep() {}
    #[cfg(test)] // t
    mod checks { fn data() {} } // t
}
"##;

#[test]
fn test_code_is_found_wherever_it_is_declared() {
    let outline = Outline::read(MIXED).unwrap();
    for (number, line) in (1..).zip(MIXED.lines()) {
        assert_eq!(outline.is_test_code(number), line.ends_with("// t"), "{line}");
    }
    assert!(Outline::read("//! Helpers.\n#![cfg(test)]\nfn a() {}").unwrap().is_test_code(3));
}

#[test]
fn only_the_library_decides_the_checksum() {
    let sum = |text: &str| Outline::read(text).unwrap().without_tests;
    let plain = sum("fn f() { g(1) }");
    assert_eq!(
        sum("/// Docs.\nfn f() {\n g(1) // Why.\n}\n#[test] fn t() {}\n#[cfg(test)] use a::{b};"),
        plain
    );
    for other in ["fn f() { g(2) }", "#[inline] fn f() { g(1) }", "fn f() { g[1] }"] {
        assert_ne!(sum(other), plain, "{other}");
    }
}

#[test]
fn what_is_not_rust_has_no_outline() {
    assert!(Outline::read("fn f( {").is_none());
    assert!(Outline::read(&("(".repeat(100_000) + &")".repeat(100_000))).is_none());
}

#[test]
fn a_file_is_a_tests_by_how_it_is_reached() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let lib = "mod a; mod tests; cfg_if! { #[cfg(test)] mod mocks; } #[cfg(test)] #[path = \"x/y.rs\"] mod z;\n\
               #[path = \"../tests/shared.rs\"] mod shared;";
    let files = [
        ("Cargo.toml", "[package]\nname = 'p'\n[[test]]\nname = 's'\npath = 'suite/main.rs'", false),
        ("src/lib.rs", lib, false),
        ("src/a.rs", "mod b { #[cfg(test)] mod c; mod d; }", false),
        ("src/a/b/c.rs", "", true),
        ("src/a/b/d.rs", "", false),
        ("src/tests/mod.rs", "", false),
        ("src/mocks/mod.rs", "mod more;", true),
        ("src/mocks/more.rs", "", true),
        ("src/x/y.rs", "", true),
        ("suite/main.rs", "mod part;", true),
        ("suite/part.rs", "", true),
        ("tests/common/mod.rs", "", true),
        ("tests/shared.rs", "", false),
    ];
    for (name, text, _) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let package = Files::default().package(&root.join("src/lib.rs")).unwrap();
    for (name, _, is_test) in files {
        assert_eq!(package.is_test_file(&root.join(name)), is_test, "{name}");
    }
}
