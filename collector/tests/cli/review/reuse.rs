//! Work that is saved by doing it once, and that must change no result.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::scratch::{NO_GROWTH, Scratch};
use crate::support::{Run, entry, has_program, totals};

/// Twelve tests, `t0` to `t11`, each of which calls `body` with its number.
fn twelve_tests(body: &str) -> String {
    let tests: String = (0..12).map(|n| format!("#[test] fn t{n}() {{ body({n}) }}\n")).collect();
    format!("pub fn body(n: usize) {{\n{body}\n}}\n{tests}")
}

#[test]
#[ignore = "slow"]
fn a_forked_test_sees_what_one_that_was_started_by_exec_does() {
    let scratch = Scratch::new(&[(
        "src/lib.rs",
        &twelve_tests(
            r#"use std::fs::{read_dir, read_link, read_to_string};
            extern "C" { fn pthread_kill(thread: usize, signal: i32) -> i32; }
            static MAIN: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
            #[used] #[link_section = ".init_array"] static EARLY: extern "C" fn() = {
                extern "C" { fn pthread_self() -> usize; }
                extern "C" fn note() { MAIN.store(unsafe { pthread_self() }, std::sync::atomic::Ordering::SeqCst) }
                note
            };
            assert_eq!(unsafe { pthread_kill(MAIN.load(std::sync::atomic::Ordering::SeqCst), 0) }, 0);
            let stat = read_to_string("/proc/self/stat").unwrap();
            let fields = Vec::from_iter(stat.rsplit(") ").next().unwrap().split(' '));
            assert_eq!(fields[2], std::process::id().to_string());
            let variables = String::from_iter(std::env::vars().map(|(name, value)| format!("{name}={value}\0")));
            assert_eq!(read_to_string("/proc/self/environ").unwrap(), variables);
            assert!(std::env::var("ALLOC_FLAME_RECORDER").unwrap().starts_with("/proc/"));
            let open = Vec::from_iter(read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().file_name()));
            println!("seen {:?}", (
                std::env::args().collect::<Vec<_>>(),
                read_to_string("/proc/self/cmdline"),
                std::env::vars().filter(|it| !it.1.starts_with("/proc/")).collect::<Vec<_>>(),
                [format!("/proc/{}/exe", fields[1]), "/proc/self/fd/0".into()].map(read_link),
                open,
            ));
            const FORKED_WITHOUT_EXEC: u32 = 0x40;
            println!("forked {n} {}", fields[6].parse::<u32>().unwrap() & FORKED_WITHOUT_EXEC != 0);"#,
        ),
    )]);
    let run = |filter| {
        scratch.command(&["test", "-j1", "--", "--show-output", filter]).env("A", "first").run().exits(0)
    };
    let seen = |output: &str| {
        output.lines().find(|it| it.contains("seen ") && it.contains("\"t7\"")).unwrap().to_owned()
    };
    let (all, alone) = (run("t").says("forked 7 true"), run("t7").says("forked 7 false"));
    assert_eq!(seen(&all.stderr), seen(&alone.stderr));
}

#[test]
#[ignore = "slow"]
fn a_flamegraph_is_drawn_again_only_if_it_would_change() {
    let tests = |extra| {
        twelve_tests(&format!("(0..n + usize::from(n == 3) * {extra}).for_each(|n| drop(Box::new(n)));"))
    };
    let scratch = Scratch::new(&[("src/lib.rs", &tests(0))]);
    let graph = |name: &str| scratch.root.join(format!("target/alloc-flame/flamegraphs/{name}.svg"));
    let run = || {
        scratch.command(&["test", "-j2"]).run().exits(0);
        ["t2", "t3", "t4"].map(|name| graph(name).metadata().unwrap().ino())
    };
    let before = run();
    let report = totals(&scratch.root.join("target/alloc-flame/profile.json"));
    assert!((0..12).all(|n| entry(&report, &format!("t{n}"))["calls"] == n));
    fs::write(graph("t4"), "damaged").unwrap();
    scratch.write(&[("src/lib.rs", &tests(100))]);
    assert_eq!(run()[0], before[0]);
    for (name, title) in [("t3", "t3: 103 calls"), ("t4", "t4: 4 calls")] {
        assert!(fs::read_to_string(graph(name)).unwrap().contains(title), "{name}");
    }
}

#[test]
#[ignore = "slow"]
fn a_few_tests_confirm_a_shared_cause_and_the_bases_runs_are_remembered() {
    let tests = |side, boxes| {
        twelve_tests(&format!("println!(\"{side}\");\n(0..n + {boxes}).for_each(|n| drop(Box::new(n)));"))
    };
    let scratch = Scratch::new(&[("src/lib.rs", &tests("base", 1)), ("alloc-flame.toml", NO_GROWTH)]);
    scratch.write(&[("src/lib.rs", &tests("head", 2))]);
    let runs = |test| {
        let diff = scratch.diff();
        ["base", "head"].map(|side| entry(&diff, test)[side]["runs"].as_array().map_or(1, Vec::len))
    };
    scratch.review().exits(1).says("running 3 tests again").prints("12 tests over budget");
    assert_eq!([runs("t0"), runs("t11")], [[12, 12], [1, 1]]);
    scratch.review().exits(1).prints("12 tests over budget");
    assert_eq!(runs("t0"), [13, 12]);
}

#[test]
#[ignore = "slow"]
fn a_cached_base_that_the_machine_has_outdated_raises_no_alarm() {
    let body = r#"(0..n + env!("CARGO_PKG_NAME").len() + std::fs::metadata(std::env::var("FILE").unwrap()).unwrap().len() as usize).for_each(|n| drop(Box::new(n)));"#;
    let scratch = Scratch::new(&[("src/lib.rs", &twelve_tests(body)), ("alloc-flame.toml", NO_GROWTH)]);
    for contents in ["a", "abc"] {
        fs::write(scratch.path("file"), contents).unwrap();
        scratch.review_command().env("FILE", scratch.path("file")).run().exits(0);
        assert!(scratch.diff()["tests"].as_array().unwrap().iter().all(|test| test["change"] == "unchanged"));
    }
}

#[test]
#[ignore = "slow"]
fn sccache_serves_a_second_clean_build() {
    if !has_program("sccache") {
        return;
    }
    let manifest = format!("{}[dependencies]\nitoa = '1'\n", super::scratch::MANIFEST);
    let scratch =
        Scratch::new(&[("src/lib.rs", "#[test] fn t() { itoa::Buffer::new(); }"), ("Cargo.toml", &manifest)]);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let with_cache = |mut command: Command| {
        command.env("SCCACHE_DIR", scratch.path("cache")).env("SCCACHE_SERVER_PORT", &port);
        command
            .env("SCCACHE_IDLE_TIMEOUT", "60")
            .env("RUSTC_WRAPPER", "sccache")
            .env("CARGO_INCREMENTAL", "0")
            .run()
    };
    for _ in 0..2 {
        let _ = fs::remove_dir_all(scratch.root.join("target"));
        with_cache(scratch.command(&["test"])).exits(0);
    }
    let sccache = |flags: &[&str]| {
        let mut command = Command::new("sccache");
        command.args(flags);
        with_cache(command).exits(0)
    };
    let statistics = sccache(&["--show-stats", "--stats-format=json"]).json();
    sccache(&["--stop-server"]);
    assert_eq!(statistics["stats"]["cache_hits"]["counts"]["Rust"], 1, "{statistics}");
}
