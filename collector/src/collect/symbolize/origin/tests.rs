use std::path::Path;

use super::*;

#[test]
fn files_of_other_machines_are_known_by_their_shape() {
    use Origin::*;
    const VEC: &str = "library/alloc/src/vec/mod.rs";
    for (file, short, origin) in [
        ("/home/a/demo/tests/../src/lib.rs", "src/lib.rs", User),
        ("/home/a/demo/registry/src/db/mod.rs", "registry/src/db/mod.rs", User),
        ("/home/a/demo/library/core/src/lib.rs", "library/core/src/lib.rs", User),
        ("/home/a/demo/target/debug/build/demo-0123456789abcdef/out/x.rs", "demo/$OUT_DIR/x.rs", User),
        ("/home/a/demo/target/debug/build/demo/0123456789abcdef/out/x.rs", "demo/$OUT_DIR/x.rs", User),
        ("/home/a/.cargo/registry/src/index-1/syn-2.0.1/src/lib.rs", "syn-2.0.1/src/lib.rs", Dependency),
        ("/home/a/.cargo/git/checkouts/syn-0123456789abcdef/1a2b/src/lib.rs", "syn/src/lib.rs", Dependency),
        ("syn-2.0.1/src/lib.rs", "syn-2.0.1/src/lib.rs", Dependency),
        (
            "/cargo/registry/25cdd57f/toml-1.0.0+spec-1.1.0/src/a.rs",
            "toml-1.0.0+spec-1.1.0/src/a.rs",
            Dependency,
        ),
        ("/x/registry/src/i/hashbrown-0.9.1/src/map.rs", "hashbrown-0.9.1/src/map.rs", Dependency),
        ("/x/registry/src/i/probe-alloc-0.1.0/src/lib.rs", "probe-alloc-0.1.0/src/lib.rs", Helper),
        ("/rustc/5980/library/alloc/src/vec/mod.rs", VEC, Std),
        ("/usr/src/rustc-0.1.0/library/alloc/src/vec/mod.rs", VEC, Std),
        ("/usr/src/debug/rust-1.90.0-1.fc42.x86_64/library/alloc/src/vec/mod.rs", VEC, Std),
        ("/builddir/build/BUILD/rustc-1.75.0-src/library/alloc/src/vec/mod.rs", VEC, Std),
        ("/usr/src/rustc-0.1.0/library/test/src/lib.rs", "library/test/src/lib.rs", Harness),
        ("/rust/deps/hashbrown-0.9.1/src/map.rs", "hashbrown-0.9.1/src/map.rs", Std),
        ("/cargo/registry/src/index-1/hashbrown-0.9.1/src/map.rs", "hashbrown-0.9.1/src/map.rs", Std),
        ("/usr/src/rustc-0.1.0/vendor/hashbrown/src/map.rs", "hashbrown/src/map.rs", Std),
    ] {
        assert_eq!(
            by_file(file, Some(Path::new("/home/a/demo"))),
            (short.to_owned(), Some(origin)),
            "{file}"
        );
    }
    assert_eq!(
        by_file("/home/demo-1.0.0/src/lib.rs", None),
        ("/home/demo-1.0.0/src/lib.rs".to_owned(), None)
    );
}

#[test]
fn files_of_this_machine_are_known_by_what_cargo_keeps_beside_them() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("demo");
    let create = |file: &str, text: &str| {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    for mark in ["demo/.cargo-ok", "demo/third/syn/.cargo-checksum.json", "home/syn-2.0.1/.cargo-ok"] {
        create(mark, "");
    }
    create("renamed/Cargo.toml", "package.name = 'probe-alloc'");
    for (file, short, origin) in [
        ("demo/vendor/src/lib.rs", "vendor/src/lib.rs", Origin::User),
        ("demo/third/syn/src/lib.rs", "third/syn/src/lib.rs", Origin::Dependency),
        ("home/syn-2.0.1/library/core/src/lib.rs", "syn-2.0.1/library/core/src/lib.rs", Origin::Dependency),
    ] {
        assert_eq!(by_file(&create(file, ""), Some(&root)), (short.to_owned(), Some(origin)), "{file}");
    }
    assert_eq!(
        by_file("./vendor/src/lib.rs", Some(&root)),
        ("vendor/src/lib.rs".to_owned(), Some(Origin::User))
    );
    assert_eq!(by_file(&create("renamed/src/lib.rs", ""), Some(&root)).1, Some(Origin::Helper));
}

#[test]
fn a_users_impl_or_crate_named_test_is_not_the_runtime() {
    assert_eq!(by_name("<alloc::vec::Vec<T> as demo::Parse>::parse"), None);
    assert_eq!(by_name("test::parses_numbers"), None);
    assert_eq!(by_name("test::run_test::{closure#0}"), Some(Origin::Harness));
    assert_eq!(
        by_name("<demo::Counting as core::alloc::global::GlobalAlloc>::alloc"),
        Some(Origin::Allocator)
    );
}

#[test]
fn captured_output_is_known_wherever_the_trait_lives() {
    for function in [
        "std::io::impls::<impl std::io::Write for alloc::vec::Vec<u8,A>>::write_all",
        "<alloc::vec::Vec<u8> as core::io::write::Write>::write_all",
        "alloc::io::impls::<impl core::io::Write for alloc::vec::Vec<u8,A>>::write_all",
    ] {
        assert!(stdlib::writes_to_vec(function), "{function}");
    }
    assert!(!stdlib::writes_to_vec("<alloc::vec::Vec<u8> as core::fmt::Write>::write_str"));
}
