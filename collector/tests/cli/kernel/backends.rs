//! `--backend ebpf` and `--backend perf` on commands: load, losses, whom they follow, and what they leave.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::subject::{
    Running, Subject, UPROBE_EVENTS, assert_complete, eventually, folded, kept_and_lost, through, turn,
};
use crate::support::{BINARY, Run, alloc_flame, is_root, totals};

const BACKENDS: [&str; 2] = ["ebpf", "perf"];

#[test]
#[ignore = "slow"]
fn heavy_loads_of_deep_stacks_lose_nothing() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("load");
    for (backend, blocks) in [("ebpf", 1_000_000), ("perf", 100_000)] {
        subject.trace(backend).args([&blocks.to_string(), "2", "200"]).run().exits(0);
        let profile = subject.file(backend);
        assert_complete(&profile);
        assert_eq!(["calls", "frees"].map(|metric| through(&profile, metric, "churn")), [blocks; 2]);
        let full =
            alloc_flame(["render", "--format", "folded", "--full"]).arg(&profile).run().exits(0).stdout;
        assert_eq!(full.lines().map(|stack| stack.matches("load::descend").count()).max(), Some(200));
    }
}

#[test]
#[ignore = "slow"]
fn a_small_buffer_counts_what_it_drops_and_gets_no_verdict() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("load");
    let config = subject.file("budget.toml");
    std::fs::write(&config, "[default]\nmax.calls = 1000000\n").unwrap();
    let check = |backend| alloc_flame(["check", "--config"]).arg(&config).arg(subject.file(backend)).run();
    subject.trace("builtin").args(["100000", "2", "3"]).run().exits(0);
    check("builtin").exits(0);
    let (all, _) = kept_and_lost(&subject.file("builtin"));
    for backend in BACKENDS {
        let mut command = subject.trace(backend);
        command.args(["100000", "2", "3"]).env("ALLOC_FLAME_BUFFER_KIB", "4").run().exits(0).says("lost");
        let (kept, lost) = kept_and_lost(&subject.file(backend));
        assert!(0 < kept && kept < all && lost > 0, "{backend} kept {kept} of {all}, and lost {lost}");
        // perf's figure is the kernel's, whose error has no bound. `losses` holds it to perf's own reading.
        if backend == "ebpf" {
            assert_eq!(kept + lost, all);
        }
        assert_eq!(totals(&subject.file(backend))["complete"], false);
        check(backend).exits(2);
    }
}

/// The calls in `churn` of each entry that has any, sorted.
pub fn churn_by_entry(profile: &Path) -> Vec<u64> {
    let mut entries = std::collections::BTreeMap::<String, u64>::new();
    for (stack, calls) in folded(profile, "calls").into_iter().filter(|(stack, _)| stack.contains("churn")) {
        *entries.entry(stack.split(';').next().unwrap().to_owned()).or_default() += calls;
    }
    let mut calls: Vec<u64> = entries.into_values().collect();
    calls.sort_unstable();
    calls
}

#[test]
#[ignore = "slow"]
fn children_get_entries_of_their_own_and_two_runs_at_once_keep_apart() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("load");
    for backend in BACKENDS {
        std::thread::scope(|scope| {
            for blocks in [20_000, 30_000] {
                let (subject, profile) = (&subject, subject.file(&blocks.to_string()));
                scope.spawn(move || {
                    let mut command = alloc_flame(["collect", "--backend", backend, "-o"]);
                    command.arg(&profile).arg("--").arg(&subject.path).args([&blocks.to_string(), "2", "3"]);
                    command.arg(&subject.path).args(["50", "1", "3", "fork"]).run().exits(0);
                    assert_complete(&profile);
                    assert_eq!(churn_by_entry(&profile), [7 + 7, 50, blocks], "{backend}");
                    assert_eq!(totals(&profile)["tests"].as_array().unwrap().len(), 3);
                });
            }
        });
    }
}

#[test]
#[ignore = "slow"]
fn a_pid_namespace_of_its_own_changes_no_number() {
    let Some(_turn) = turn(&["perf", "unshare"]) else { return };
    let subject = Subject::new("load");
    for backend in BACKENDS {
        let mut command = alloc_flame(["collect", "--backend", backend, "-o"]);
        command.arg(subject.file(backend)).args(["--", "unshare", "--pid", "--fork"]).arg(&subject.path);
        command.args(["50", "2", "3", "fork"]).run().exits(0);
        assert_eq!(churn_by_entry(&subject.file(backend)), [7 + 7, 50], "{backend}");
    }
    assert_eq!(kept_and_lost(&subject.file("perf")), kept_and_lost(&subject.file("ebpf")));
}

#[test]
#[ignore = "slow"]
fn a_program_that_only_a_script_names_is_never_read_as_silent() {
    let Some(_turn) = turn(&[]) else { return };
    let (parent, child) = (Subject::new("load"), Subject::new("load"));
    let (profile, script) = (parent.file("ebpf"), "\"$CHILD\" 50 1 3");
    let mut command = alloc_flame(["collect", "--backend", "ebpf", "-o"]);
    command.arg(&profile).args(["--", "sh", "-c", script]).env("CHILD", &child.path).run().exits(0);
    assert_eq!(churn_by_entry(&profile), [50]);

    let mut command = parent.trace("ebpf");
    command.args(["9", "1", "3", "sh", "-c", script]).env("CHILD", &child.path);
    command.run().exits(0).says("whose probes were not attached");
    assert_eq!(totals(&profile)["complete"], false);
}

fn descendants(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

fn has_ended(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
#[ignore = "slow"]
fn no_signal_leaves_a_helper_or_a_probe_behind() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("session-cache");
    let bystander = Running(Command::new(&subject.path).stdout(Stdio::null()).spawn().unwrap());
    let pid = bystander.0.id().to_string();
    for backend in BACKENDS {
        for (signal, delay) in
            [(libc::SIGINT, 700), (libc::SIGKILL, 0), (libc::SIGKILL, 100), (libc::SIGKILL, 700)]
        {
            let mut command = alloc_flame(["collect", "--backend", backend, "--pid", &pid]);
            let mut tracer = Running(
                command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap(),
            );
            eventually("a probe is set", || (!subject.is_untouched_in(bystander.0.id())).then_some(()));
            std::thread::sleep(std::time::Duration::from_millis(delay));
            let helpers = descendants(tracer.0.id());
            // SAFETY: the child is not reaped, and leads its group.
            unsafe { libc::kill(-(tracer.0.id() as i32), signal) };
            assert_eq!(tracer.0.wait().unwrap().success(), signal == libc::SIGINT);

            eventually("the helper has ended", || helpers.iter().all(|&pid| has_ended(pid)).then_some(()));
            assert!(subject.is_untouched_in(bystander.0.id()), "{backend} after {delay} ms");
            let listed = std::fs::read_to_string(UPROBE_EVENTS).unwrap_or_default();
            assert!(!listed.contains(&format!("_flame{}_", helpers[0])), "{listed}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_backend_that_cannot_run_says_why_and_suggests_builtin() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("alloc-flame");
    Command::new("cp").arg(BINARY).arg(&copy).run().exits(0);
    Command::new("chmod").arg("755").arg(folder.path()).run().exits(0);
    let mut command = Command::new(&copy);
    command.args(["collect", "--backend", "ebpf", "--", "/bin/true"]).env("PATH", folder.path());
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        command.uid(65534);
    }
    command.run().exits(2).says("needs root").says("sudo is not installed").says("--backend builtin");
}

#[test]
#[ignore = "slow"]
fn the_perf_backend_says_that_perf_is_missing() {
    if is_root() {
        let empty = tempfile::tempdir().unwrap();
        let mut command = alloc_flame(["collect", "--backend", "perf", "--", "/bin/true"]);
        command
            .env("PATH", empty.path())
            .run()
            .exits(2)
            .says("perf is not installed")
            .says("--backend builtin");
    }
}
