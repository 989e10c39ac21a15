//! Hostile input, kills and full disks. `docs/limits.md` states what each leads to.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::render::{stored, stored_json};
use crate::support::{BINARY, Ran, Run, alloc_flame, entry, has_program, is_root, totals};
use crate::zoo::{self, SHIM};

/// Pipes the output of a shell command into `alloc-flame COMMAND`, which gets 1 GB and 60 s of CPU.
fn capped(producer: &str, command: &str, input: impl AsRef<[u8]>) -> Ran {
    let script = format!("{producer} | (ulimit -v 1000000; ulimit -t 60; exec \"$0\" {command})");
    Command::new("sh").args(["-c", &script, BINARY]).run_with_input(input)
}

/// `start`, then 16 GiB of `filler`, in a few megabytes of gzip.
fn bomb(start: &str, filler: &str) -> Vec<u8> {
    let member = |text: &str| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all(text.as_bytes()).unwrap();
        gzip.finish().unwrap()
    };
    [member(start), member(&filler.repeat((1 << 20) / filler.len())).repeat(16 << 10)].concat()
}

const HEADER: &str = "t 1 1.5: sdt_LockedAllocator:alloc: (55)";

#[test]
#[ignore = "slow"]
fn oversized_text_is_refused() {
    capped("head -c 1000000000 /dev/zero", "collect", "").exits(2).says("longer than the limit");
    let frames = format!("{HEADER}\n{}", "\t 40 f (/bin/x)\n".repeat(1_000_000));
    capped("cat", "collect", frames).exits(2).says("deeper than the limit");
    capped("cat", "collect", bomb("", "x")).exits(2).says("longer than the limit");
    capped("cat", "collect", bomb("", "not a sample at all, only some text\n"))
        .exits(2)
        .says("hold no sample");
    capped("cat", "collect", bomb("", &format!("{HEADER}{:4000}.\n", ""))).exits(2).says("times its size");
}

#[test]
fn oversized_and_damaged_profiles_are_refused() {
    capped("head -c 1000000000 /dev/zero", "render", "").exits(2).says("not a profile");
    capped("cat", "render", bomb("{", " ")).exits(2).says("times its size");
    capped("(printf '{'; head -c 1000000000 /dev/zero)", "render", "").exits(2).says("damaged");

    let with = |pointer: &str, value: Value| {
        let mut profile = stored_json();
        *profile.pointer_mut(pointer).unwrap() = value;
        capped("cat", "render", profile.to_string()).exits(2)
    };
    with("/version", json!(99)).says("upgrade alloc-flame");
    with("/frames/0/0", json!(1_000_000)).says("no string 1000000");
    with("/stacks/0/1", json!(1_000_000)).says("no frame 1000000");
    with("/tests/0/sites/0/stack", json!(1_000_000)).says("no stack 1000000");
    with("/stacks/0/0", json!(2)).says("does not come before it");
    with("/stacks", (0..1_000_000).map(|caller| json!([caller, 0])).collect()).says("deeper than the limit");
    let text = stored_json().to_string();
    capped("cat", "render", &text[..text.len() / 2]).exits(2).says("cut off");
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
fn eventually<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(600), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn signal(pid: &str, signal: i32) {
    // SAFETY: `kill` has no preconditions, and the process is one that this test started.
    assert_eq!(unsafe { libc::kill(pid.parse().unwrap(), signal) }, 0);
}

#[test]
fn a_program_killed_at_any_moment_keeps_consistent_figures() {
    let folder = tempfile::tempdir().unwrap();
    let (program, profile) =
        (zoo::binary(SHIM, "no_harness", &[], folder.path()), folder.path().join("profile.json"));
    for microseconds in (0..12).map(|round| round * round * 317) {
        let mut command = alloc_flame(["collect", "-o"]);
        let mut collector = command
            .arg(&profile)
            .arg("--")
            .arg(&program)
            .arg("never")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(collector.stderr.take().unwrap()).lines().map(Result::unwrap);
        let pid = lines.next().unwrap().replace("running as ", "");
        std::thread::sleep(Duration::from_micros(microseconds));
        signal(&pid, libc::SIGKILL);
        assert!(lines.any(|line| line.contains("SIGKILL")));
        assert_eq!(collector.wait().unwrap().code(), Some(1));

        let under_churn = |metric: &str| -> u64 {
            let folded = alloc_flame(["render", "--format=folded", "--metric", metric])
                .arg(&profile)
                .run()
                .exits(0)
                .stdout;
            folded
                .lines()
                .filter(|line| line.contains("churn"))
                .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
                .sum()
        };
        assert!(under_churn("calls") >= 17 && under_churn("leaked") <= 1);
        assert_eq!(under_churn("calls"), under_churn("frees") + under_churn("leaked"));
        assert_eq!(entry(&totals(&profile), "no_harness")["status"], "crashed");
    }
}

/// The id of a child of `parent` that runs the test `hangs`.
fn hanging_child(parent: u32) -> Option<String> {
    let processes =
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    let has = |pid: &str, file: &str, text: &str| {
        fs::read_to_string(format!("/proc/{pid}/{file}")).is_ok_and(|found| found.contains(text))
    };
    processes.into_iter().find(|pid| {
        has(pid, "status", &format!("PPid:\t{parent}\n")) && has(pid, "cmdline", "--exact\0hangs")
    })
}

#[test]
fn a_killed_or_interrupted_run_leaves_no_process_and_the_earlier_profile() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("profile.json");
    fs::copy(stored(), &profile).unwrap();
    for stop in [libc::SIGKILL, libc::SIGINT, libc::SIGTERM] {
        let mut command = zoo::test_command(SHIM, folder.path());
        let run = command.args(["--test=endings", "hangs"]).stderr(Stdio::piped()).spawn().unwrap();
        let test = eventually(|| hanging_child(run.id()));
        signal(&run.id().to_string(), stop);
        let ran = Ran::from(run.wait_with_output().unwrap());
        if stop != libc::SIGKILL {
            ran.exits(2).says("interrupted");
        }
        eventually(|| (!is_running(&test)).then_some(()));
        assert_eq!(fs::read(&profile).unwrap(), fs::read(stored()).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn two_runs_at_once_both_finish_and_leave_a_whole_profile() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        zoo::test_command(SHIM, folder.path())
            .args(["--test=counted", "same_first"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for run in [start(), start()] {
        Ran::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(
        entry(&totals(&folder.path().join("profile.json")), "same_first_15_bytes::one")["allocations"],
        11
    );
}

/// Runs `script` with a small file system at `$1` that only it can see; `$0` is the binary and `$2` a profile.
fn on_small_disk(script: &str, folder: &Path) -> Ran {
    let script = format!(
        "mount -t tmpfs -o size=256k none \"$1\" && cp \"$2\" \"$1/profile.json\" && {script}; status=$?; cmp \"$2\" \"$1/profile.json\" && ls -A \"$1\" && exit $status"
    );
    Command::new("unshare").args(["--mount", "sh", "-c", &script, BINARY]).arg(folder).arg(stored()).run()
}

#[test]
fn a_full_or_read_only_disk_keeps_the_earlier_profile() {
    if is_root() && has_program("unshare") {
        let folder = tempfile::tempdir().unwrap();
        let write = r#""$0" collect -o "$1/profile.json" -- true"#;
        let full = on_small_disk(
            &format!(r#"{{ cat /dev/zero >"$1/filler" 2>/dev/null; {write}; }}"#),
            folder.path(),
        );
        assert_eq!(full.exits(2).says("no space left").says("profile.json").stdout, "filler\nprofile.json\n");
        on_small_disk(&format!(r#"mount -o remount,ro "$1" && {write}"#), folder.path())
            .exits(2)
            .says("read-only");
    }
}
