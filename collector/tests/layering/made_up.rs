//! Each rule fails where it should, and only there.

use crate::imports::{self, Import};
use crate::{modules, rules};

fn imports_in(files: &[(&str, &str)]) -> Vec<Import> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    imports::all(&modules::read(folder.path()))
}

/// The edges on cycles, as `from -> to`.
fn cycles(files: &[(&str, &str)]) -> Vec<String> {
    let edge = |violation: &String| violation.split_once(": ").unwrap().0.to_owned();
    rules::cycles(&imports_in(files)).iter().map(edge).collect()
}

/// The cycles when `b` imports `a`, and `a` holds `code`.
fn cycles_with(code: &str) -> Vec<String> {
    cycles(&[
        ("lib.rs", "mod a; mod b; pub use b::{B as Exported, helper}; pub struct Root;"),
        ("a.rs", &format!("pub struct A; {code}")),
        ("b.rs", "use crate::a::A; pub struct B; pub fn helper() {}"),
    ])
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    for code in [
        "use crate::b::B;",
        "use super::{Root, b::{self as other}};",
        "use crate::b::*;",
        "use crate::Exported;",
        "use super::*; fn f() { helper() }",
        "use super::*; fn f() { b::helper() }",
        "use crate as root; type T = Vec<root::b::B>;",
        "fn f() { use crate::b; }",
        "impl A { fn f() { crate::helper() } }",
        "fn f() { println!(\"{}\", [crate::b::B::new()]) }",
        "macro_rules! m { () => { $crate::b::helper() } }",
        "#[command(name = crate::b::NAME)] struct S;",
        "#[serde(default = \"crate::b::helper\")] struct S;",
        "mod inner { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
        "#[cfg(any(test, unix))] use crate::b::B;",
    ] {
        assert_eq!(cycles_with(code), ["a -> b", "b -> a"], "{code}");
    }
}

#[test]
fn what_is_no_import_of_a_sibling_makes_no_cycle() {
    for code in [
        "use super::Root;",
        "use super::*; fn f(b: Root) { drop(b) }",
        "use other::b; fn f() { b::helper() }",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"use crate::b::B;\";",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(all(unix, test))] use crate::b::B;",
        "impl A { #[cfg(test)] fn f() { crate::helper() } }",
    ] {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_long_cycle_is_found_deep_in_the_tree_and_in_every_variant_of_a_module() {
    let found = cycles(&[
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod a; #[cfg_attr(windows, path = \"other.rs\")] mod b; mod c; mod d; use c::C;"),
        ("top/a.rs", "mod leaf; pub struct A;"),
        ("top/a/leaf.rs", "use crate::top::b::B;"),
        ("top/b.rs", "pub struct B;"),
        ("top/other.rs", "pub struct B(super::C);"),
        ("top/c.rs", "pub struct C(super::a::A, super::d::D);"),
        ("top/d.rs", "pub struct D;"),
    ]);
    assert_eq!(found, ["top::a -> top::b", "top::b -> top::c", "top::c -> top::a"]);
}

#[test]
fn each_layer_may_import_only_what_is_below_it() {
    let all = ["cli", "collect", "report", "profile", "support"];
    let refused = |from: &str| {
        let is_refused = |to: &&str| {
            let module = |name| match name == from {
                true => format!("mod {name} {{ mod inner {{ use crate::{to}::Item; }} }}"),
                false => format!("mod {name} {{ pub struct Item; }}"),
            };
            !rules::layers(&imports_in(&[("lib.rs", &all.map(module).concat())])).is_empty()
        };
        all.into_iter().filter(is_refused).collect::<Vec<_>>()
    };
    assert_eq!(refused("cli"), [""; 0]);
    assert_eq!(refused("collect"), ["report"]);
    assert_eq!(refused("report"), ["collect"]);
    assert_eq!(refused("profile"), ["cli", "collect", "report"]);
    assert_eq!(refused("support"), ["cli", "collect", "report", "profile"]);
}

#[test]
fn a_re_export_does_not_hide_the_other_half() {
    let source = "mod collect { use crate::cli::Table; }
                  mod cli { pub use crate::report::Table; }
                  mod report { pub struct Table; }";
    assert_eq!(rules::layers(&imports_in(&[("lib.rs", source)])), ["collect names crate::cli::Table"]);
}

#[test]
fn the_recorder_may_name_only_itself_and_the_standard_library() {
    let violations = |code: &str| {
        let imports = imports_in(&[
            ("lib.rs", "mod hook { pub fn f() {} } mod recorder; const LIMIT: u8 = 1; use recorder::Own;"),
            ("recorder/mod.rs", "mod ring; pub struct Own;"),
            ("recorder/ring.rs", code),
        ]);
        rules::recorder(&imports, &["backtrace".to_owned()])
    };
    assert_eq!(
        violations("use {super::Own, std::ptr}; pub(crate) fn f(backtrace: u8) { backtrace; }"),
        [""; 0]
    );
    for path in ["crate::hook::f", "crate::LIMIT", "super::super::LIMIT", "crate::Own", "backtrace::trace"] {
        assert_eq!(violations(&format!("fn f() {{ {path}; }}")), [format!("recorder::ring names {path}")]);
    }
}
