//! The probes under the real perf and kernel, and `alloc-flame probes`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, Run, alloc_flame, entry, has_program, is_root, repository};
use crate::zoo::{self, Build, LOCKED, LOCKED_FAT, LOCKED_RELEASE, figures};

/// A binary whose probes may be registered under perf's usual names. Those names are the whole
/// machine's, so one test at a time has them, and it removes its probes however it ends.
struct Session {
    folder: TempDir,
    binary: PathBuf,
    _turn: File,
}

fn take_turn() -> File {
    let lock = File::create(std::env::temp_dir().join("alloc-flame-perf-tests.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

impl Session {
    fn new(build: Build, name: &str, rustc_flags: &[&str]) -> Option<Self> {
        (is_root() && has_program("perf")).then(|| {
            let folder = tempfile::tempdir().unwrap();
            Self { binary: zoo::binary(build, name, rustc_flags, folder.path()), folder, _turn: take_turn() }
        })
    }

    /// Runs in the session's folder, which is also the home of perf's build-id cache.
    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).env("HOME", self.folder.path());
        command
    }

    #[track_caller]
    fn perf(&self, before: &str, after: &str) {
        let mut perf = self.prepare(Command::new("perf"));
        perf.args(before.split(' ')).arg(&self.binary).args(after.split_whitespace()).run().exits(0);
    }

    fn probes(&self, action: &str) -> Ran {
        alloc_flame(["probes", action]).arg(&self.binary).run().exits(0)
    }

    fn script(&self, flags: &str) -> String {
        self.prepare(Command::new("perf"))
            .args(["script", "-i", "perf.data"])
            .args(flags.split_whitespace())
            .run()
            .exits(0)
            .stdout
    }

    /// The warnings of `collect`, and what `render` prints.
    fn render(&self, text: &str, flags: &[&str]) -> (String, Ran) {
        let collected = self.prepare(alloc_flame(["collect"])).run_with_input(text).exits(0);
        (collected.stderr, alloc_flame(["render"]).args(flags).run_with_input(collected.stdout).exits(0))
    }

    fn totals(&self, text: &str) -> Value {
        self.render(text, &["--format=json"]).1.json()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        alloc_flame(["probes", "remove"]).arg(&self.binary).run();
    }
}

fn registered_for(binary: &Path) -> usize {
    fs::read_to_string("/sys/kernel/tracing/uprobe_events").unwrap().matches(binary.to_str().unwrap()).count()
}

#[test]
#[ignore = "slow"]
fn stock_perf_records_every_build_and_linker() {
    for build in [LOCKED, LOCKED_RELEASE, LOCKED_FAT] {
        for linker in ["-Clink-arg=-fuse-ld=lld", "-Clink-arg=-fuse-ld=bfd"] {
            let Some(session) = Session::new(build, "measured", &[linker]) else { return };
            session.perf("buildid-cache --add", "");
            session.perf("probe -x", "--add sdt_LockedAllocator:alloc_locked");
            session.perf("record -o perf.data -e sdt_LockedAllocator:alloc_locked --call-graph dwarf --", "");

            let text = session.script("");
            let report = session.totals(&text);
            assert_eq!(report["complete"], true);
            for (name, calls, bytes) in
                [("measured_by_perf_small", 3, 30), ("measured_by_perf_large", 7, 700)]
            {
                let test = entry(&report, name);
                let seen = [&test["allocations"], &test["bytes"], &test["peak_bytes"]];
                assert_eq!(seen, [&calls.into(), &bytes.into(), &Value::Null], "{build:?} {linker}");
            }
            let folded = |text: &str| session.render(text, &["--format=folded"]).1.stdout;
            assert!(
                folded(&text).contains(";zoo::churn;zoo::block;Vec::with_capacity 7\n"),
                "{}",
                folded(&text)
            );
            assert_eq!(
                folded(&session.script("-F comm,tid,event,ip,dso")),
                folded(&text),
                "{build:?} {linker}"
            );
            assert!(session.render(&text, &[]).1.stdout.contains("<title>measured_by_perf_large (7 calls"));
        }
    }
}

#[test]
#[ignore = "slow"]
fn any_selection_of_fields_gives_the_same_graph_and_shows_losses() {
    let Some(session) = Session::new(LOCKED, "measured", &[]) else { return };
    session.probes("add");
    session.perf("record -o perf.data -m 8M -e sdt_LockedAllocator:*_locked --call-graph dwarf --", "");
    let text = session.script("");
    let folded = |text: &str| session.render(text, &["--format=folded"]).1.stdout;
    for flags in [
        "--header --ns",
        "--no-demangle --no-inline",
        "-F comm,tid,event,ip,sym,dso,srcline",
        "-F comm,pid,tid,cpu,misc,time,period,event,trace,ip,sym,symoff,dso",
        "-F comm,pid,event,ip,sym,dso",
        "-F event,ip,sym,dso,trace",
        "-F tid,ip,sym,dso",
        "--show-mmap-events --show-task-events --show-lost-events",
    ] {
        assert_eq!(folded(&session.script(flags)), folded(&text), "{flags}");
    }
    assert_eq!(figures(entry(&session.totals(&text), "measured_by_perf_large")), [7, 0, 7, 700, 100, 0]);

    let mut events: Vec<&str> = text.split_inclusive("\n\n").collect();
    events.insert(5, events[4]);
    let doubled = session.totals(&events.concat());
    assert_eq!((&doubled["duplicate_events"], &doubled["complete"]), (&1.into(), &true.into()));
    assert_eq!(folded(&events.concat()), folded(&text));
    events.drain(1..3);
    let lossy = session.totals(&events.concat());
    assert_eq!((&lossy["lost_events"], &lossy["complete"]), (&2.into(), &false.into()));
}

#[test]
#[ignore = "slow"]
fn a_rebuilt_binary_is_not_trusted() {
    let Some(session) = Session::new(LOCKED, "measured", &[]) else { return };
    session.probes("add");
    session.perf("record -o perf.data -e sdt_LockedAllocator:alloc_locked --call-graph dwarf --", "");
    let (text, addresses) = (session.script(""), session.script("-F comm,tid,event,ip,dso"));
    let (recorded, other) = (session.folder.path().join("recorded"), tempfile::tempdir().unwrap());
    fs::rename(&session.binary, &recorded).unwrap();
    fs::copy(zoo::binary(LOCKED, "measured", &["-Cforce-frame-pointers"], other.path()), &session.binary)
        .unwrap();

    for text in [&text, &addresses] {
        let (warnings, rendered) = session.render(text, &["--format=text"]);
        assert!(
            warnings.contains("was rebuilt") && !rendered.stdout.contains(".rs:"),
            "{warnings}{}",
            rendered.stdout
        );
        let collected = alloc_flame(["collect", "--binary"]).arg(&recorded).run_with_input(text).exits(0);
        assert!(
            alloc_flame(["render", "--format=text"])
                .run_with_input(collected.stdout)
                .stdout
                .contains("src/lib.rs:")
        );
    }
}

#[test]
#[ignore = "slow"]
fn parallel_and_merged_tests_keep_their_names_in_release() {
    let Some(session) = Session::new(LOCKED_RELEASE, "counted", &[]) else { return };
    session.probes("add");
    let events = "sdt_LockedAllocator:alloc,sdt_LockedAllocator:dealloc,sdt_LockedAllocator:realloc";
    session.perf(
        &format!("record -o perf.data -m 64M -e {events} --call-graph dwarf --"),
        "same_first every_metric prints --test-threads=4",
    );
    let report = session.totals(&session.script(""));
    assert_eq!(report["tests"].as_array().unwrap().len(), 5, "{report:#}");
    assert_eq!(figures(entry(&report, "every_metric")), [5, 1, 4, 171, 150, 50]);
    for (name, calls) in [
        ("same_first_15_bytes::one", 11),
        ("same_first_15_bytes::two", 22),
        ("same_first_15_bytes::twin", 22),
        ("prints", 0),
    ] {
        assert_eq!(entry(&report, name)["allocations"], calls, "{name}");
    }
}

#[test]
#[ignore = "slow"]
fn probes_are_added_for_stats_alloc_helper_and_removed_one_binary_at_a_time() {
    let Some(session) = Session::new(&["--profile=test", "--features=old_helper"], "old_helper", &[]) else {
        return;
    };
    let odd = session.folder.path().join("a copy, voilà");
    fs::copy(&session.binary, &odd).unwrap();
    assert_eq!(session.probes("list").stdout.lines().count(), 3);
    session.probes("add");
    session.probes("add");
    alloc_flame(["probes", "add"]).arg(&odd).run().exits(0);
    alloc_flame(["probes", "remove"]).arg(&odd).run().exits(0).says("removed 3 events");
    assert_eq!(registered_for(&session.binary), 3);

    session.perf("record -o perf.data -e sdt_LockedAllocator:* --call-graph dwarf --", "");
    let report = session.totals(&session.script(""));
    assert_eq!(
        (&entry(&report, "measured")["allocations"], &entry(&report, "measured")["bytes"]),
        (&4.into(), &Value::Null)
    );
    session.probes("remove");
    assert_eq!(registered_for(&session.binary), 0);
}

#[test]
#[ignore = "slow"]
fn without_stacks_a_test_is_unknown_and_the_commands_in_the_message_work() {
    let Some(session) = Session::new(LOCKED, "measured", &[]) else { return };
    session.probes("add").says("sdt_AllocFlame:*").says("--backend perf");
    let collect = |file: &str| session.prepare(alloc_flame(["collect", file])).run();
    let calls = |profile: &str| {
        let report = alloc_flame(["render", "--format=json"]).run_with_input(profile).json();
        report["tests"].as_array().unwrap().iter().map(|test| test["allocations"].clone()).collect::<Vec<_>>()
    };
    let mut message = String::new();
    // Without frame pointers, `-g` gives stacks that skip the test.
    for flags in ["", " -g"].into_iter().take(if cfg!(target_arch = "x86_64") { 2 } else { 1 }) {
        session.perf(&format!("record -o perf.data -m 8M{flags} -e sdt_LockedAllocator:* --"), "perf_small");
        fs::write(session.folder.path().join("script.txt"), session.script("")).unwrap();
        for file in ["script.txt", "perf.data"] {
            let ran = collect(file).exits(2).says("no stacks");
            assert_eq!(calls(&ran.stdout), [Value::Null], "{flags} {file}");
            message = ran.stderr;
        }
    }

    let commands: Vec<&str> = message.split('`').filter(|it| it.contains(" -- ")).collect();
    let [with_backend, by_hand] = commands[..] else { panic!("{message}") };
    let shell = |command: &str| {
        let mut shell = session.prepare(Command::new("bash"));
        let functions = r#"sudo() { "$@"; }; alloc-flame() { "$0" "$@"; }"#;
        shell
            .args(["-c", &format!("{functions}; {command} perf_small"), crate::support::BINARY])
            .run()
            .exits(0)
    };
    shell(with_backend);
    shell(by_hand);
    let from_backend = fs::read_to_string(session.folder.path().join("profile.json")).unwrap();
    assert_eq!([calls(&from_backend), calls(&collect("perf.data").exits(0).stdout)], [[3], [3]]);

    session.perf("record -o perf.data -e sdt_LockedAllocator:alloc_locked --", "no_such_test");
    collect("perf.data").exits(2).says("it is empty").says(with_backend);
}

#[test]
#[ignore = "slow"]
fn on_a_terminal_a_file_of_roots_is_read_through_sudo() {
    use std::os::unix::fs::PermissionsExt;
    if !(has_program("script") && has_program("setpriv")) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &[u8], mode| {
        fs::write(folder.path().join(name), text).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    };
    let recording = crate::support::fixture("perf-script/default.txt");
    write("perf.data", b"", 0o000);
    // A stand-in, which says how it was called and prints a recording.
    write("sudo.sh", b"#!/bin/sh\necho \"$@\" > asked; cat \"$RECORDING\"", 0o644);
    Command::new("install").args(["sudo.sh", "sudo"]).current_dir(&folder).run().exits(0);
    // Root obeys a file's mode once it lacks these.
    let as_user = r#"[ "$(id -u)" != 0 ] || set -- setpriv --bounding-set=-dac_override,-dac_read_search; "$@" "$BINARY" collect perf.data -o profile.json"#;
    let start = |program: &str, arguments: &[&str]| {
        let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&folder).env("PATH", path).env("SHELL", "/bin/sh");
        command.env("RECORDING", &recording).env("BINARY", crate::support::BINARY);
        command
    };
    start("sh", &["-c", as_user]).run().exits(2).says("sudo chown").says("--backend perf");
    let on_terminal = |answer| start("script", &["-qec", as_user, "/dev/null"]).run_with_input(answer);
    assert!(on_terminal("n\n").exits(2).stdout.contains("Read it with `sudo cat`?"));
    assert!(!folder.path().join("asked").exists());

    on_terminal("\n").exits(0);
    assert_eq!(fs::read_to_string(folder.path().join("asked")).unwrap(), "-- cat -- perf.data\n");
    let report = crate::support::totals(&folder.path().join("profile.json"));
    assert_eq!(entry(&report, "tests::leaks")["allocations"], 2);
}

#[test]
#[ignore = "slow"]
fn a_binary_without_probes_gets_advice() {
    alloc_flame(["probes", "list", "/bin/sh"]).run().exits(2).says("#[global_allocator]");
    alloc_flame(["probes", "list", "Cargo.toml"]).run().exits(2).says("not an ELF");
}

/// The script itself compares each test's figures with the `Stats` that the test asserted.
#[test]
#[ignore = "slow"]
fn the_script_draws_the_example_through_perf() {
    if is_root() && has_program("perf") {
        let (folder, _turn) = (tempfile::tempdir().unwrap(), take_turn());
        let mut script = Command::new(repository().join("scripts/perf-flamegraphs.sh"));
        script.arg(folder.path()).env("ALLOC_FLAME", crate::support::BINARY).run().exits(0).says("match");
        let svg = fs::read_to_string(folder.path().join("parse_large.svg")).unwrap();
        assert!(svg.contains("<title>parse_large (2,308 calls"));
    }
}
