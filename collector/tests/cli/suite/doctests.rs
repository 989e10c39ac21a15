//! `alloc-flame test --doc`.

use std::process::Command;

use serde_json::Value;

use super::project::{MAKE, Project, rows};
use crate::support::{Run, alloc_flame, entry};

/// The first is at line 1, and each takes the lines of its text and two more.
fn documented(doctests: &[(&str, &str)]) -> String {
    let blocks = doctests.iter().map(|(kind, code)| format!("```{kind}\n{code}\n```\n"));
    let comment: String = blocks.collect::<String>().lines().map(|line| format!("/// {line}\n")).collect();
    comment + MAKE
}

#[test]
#[ignore = "slow"]
fn every_kind_of_doctest_has_its_outcome_and_only_its_own_calls() {
    let source = documented(&[
        ("", "std::hint::black_box(vec![1_u8; 5]);\ndemo::make(3);"),
        ("", "fn main() {\n    demo::make(7);\n}"),
        ("edition2018", "# demo::make(0);"),
        ("should_panic", "demo::make(2); panic!();"),
        ("no_run", "loop {}"),
        ("ignore", "demo::make(9);"),
        // Stable Rust does not check the code.
        ("compile_fail,E0001", "let _: u8 = \"\";"),
        ("compile_fail", "#![feature(never_type)]"),
        ("test_harness", "#[test] fn inner() { demo::make(4) }"),
        ("standalone_crate", "assert!(line!() < 10); demo::make(6);"),
    ]);
    let project = Project::new("", &[("src/lib.rs", &source)]);
    project
        .test(&["--doc"])
        .run()
        .exits(0)
        .says("10 tests: 6 passed, 4 ignored, of which 3 only had to be compiled");
    let report = project.report();
    let at = |line: u32| entry(&report, &format!("src/lib.rs - make (line {line})"));
    let figures = |line| [&at(line)["calls"], &at(line)["library"]["calls"]].map(Value::as_u64);
    for (line, calls, library) in [(1, 4, 3), (5, 7, 7), (10, 0, 0), (28, 4, 4), (31, 6, 6)] {
        assert_eq!(figures(line), [Some(calls), Some(library)], "line {line}");
    }
    assert_eq!((&at(13)["status"], figures(13)[1]), (&"passed".into(), Some(2)));
    for line in [16, 19, 22, 25] {
        assert_eq!((&at(line)["status"], figures(line)), (&"ignored".into(), [None, None]), "line {line}");
    }
    let sites = alloc_flame(["sites", "--format=json"]).arg(project.profile()).run().exits(0).json();
    let own = sites["sites"].as_array().unwrap().iter().find(|site| site["call"] == "vec!").unwrap();
    assert_eq!((&own["file"], &own["line"]), (&"src/lib.rs".into(), &2.into()));

    project.test(&["--doc", "--ignored"]).run().exits(0);
    assert_eq!(project.rows(), rows(&[("src/lib.rs - make (line 19)", "passed", Some(9))]));
    project.test(&["--doc", "--exact", "src/lib.rs - make (line 5)"]).run().exits(0);
    assert_eq!(project.rows(), rows(&[("src/lib.rs - make (line 5)", "passed", Some(7))]));
    project.test(&["--doc", "--lib"]).run().exits(2).says("cannot be used with");
}

#[test]
fn a_doctest_fails_where_it_does_under_cargo() {
    let source = documented(&[
        (
            "",
            "assert!(std::env::var_os(\"FROM_RUNNER\").is_some() && std::fs::exists(\"Cargo.toml\").unwrap());",
        ),
        ("", "panic!(\"the message\");"),
        ("should_panic", ""),
        ("no_run", "no_such_function();"),
        ("compile_fail", ""),
    ]);
    let config = "target.'cfg(all())'.runner = 'env FROM_RUNNER=1'";
    let project = Project::new("", &[("src/lib.rs", &source), (".cargo/config.toml", config)]);
    let ran = project.test(&["--doc"]).run().exits(1).says("5 tests: 1 passed, 4 failed");
    ran.says("the message")
        .says("should have panicked")
        .says("no_such_function")
        .says("marked `compile_fail`");
    assert_eq!(entry(&project.report(), "src/lib.rs - make (line 1)")["status"], "passed");
}

#[test]
fn doctests_are_measured_when_static_stripped_or_on_an_allocator_of_their_own() {
    let arena = "struct Arena;
    #[global_allocator] static ARENA: Arena = Arena;
    static mut BYTES: [u128; 1 << 16] = [0; 1 << 16];
    static USED: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    unsafe impl std::alloc::GlobalAlloc for Arena {
        unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
            let start = USED.fetch_add(layout.size().div_ceil(16), std::sync::atomic::Ordering::SeqCst);
            (&raw mut BYTES).cast::<u128>().wrapping_add(start).cast()
        }
        unsafe fn dealloc(&self, _: *mut u8, _: std::alloc::Layout) {}
    }";
    let source = documented(&[("", "demo::make(7);"), ("", "demo::make(0);")]);
    let flags = "['-Ctarget-feature=+crt-static', '-Cstrip=symbols']";
    for (code, config) in
        [(arena, String::new()), ("", format!("[build]\nrustflags = {flags}\nrustdocflags = {flags}"))]
    {
        let project =
            Project::new("", &[("src/lib.rs", &format!("{source}{code}")), (".cargo/config.toml", &config)]);
        project.test(&["--doc"]).run().exits(0);
        let expected = [
            ("src/lib.rs - make (line 1)", "passed", Some(7)),
            ("src/lib.rs - make (line 4)", "passed", Some(0)),
        ];
        assert_eq!(project.rows(), rows(&expected), "{config}");
    }
}

#[test]
#[ignore = "slow"]
fn a_review_follows_doctests_that_have_moved() {
    let source = |second| documented(&[("", "demo::make(1);"), ("", second), ("", "demo::make(3);")]);
    let project = Project::new("", &[("src/lib.rs", &source("demo::make(20);")), (".gitignore", "target")]);
    project.write("alloc-flame.toml", "default.growth.calls = 0");
    for arguments in ["init -q", "add .", "-c user.name=t -c user.email=t@example.invalid commit -qm base"] {
        Command::new("git").args(arguments.split(' ')).current_dir(project.path("")).run().exits(0);
    }
    // Each now has the name that the next one had.
    project.write("src/lib.rs", &format!("\n\n\n{}", source("demo::make(20);")));
    project.test(&["--doc", "--base=HEAD"]).run().exits(0);
    project.write("src/lib.rs", &format!("\n\n\n{}", source("demo::make(21);")));
    let review = project.test(&["--doc", "--base=HEAD"]).run().exits(1).stdout;
    assert!(review.contains("make (line 7)") && review.contains("20 → 21"), "{review}");
}
