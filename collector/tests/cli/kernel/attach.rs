//! `collect --pid`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::backends::churn_by_entry;
use super::subject::{Running, Subject, UPROBE_EVENTS, assert_complete, eventually, through, turn};
use crate::support::{Run, alloc_flame, repository};

#[test]
#[ignore = "slow"]
fn ten_visits_leave_the_example_healthy_and_unprobed() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("session-cache");
    let mut service = Running(Command::new(&subject.path).stdout(Stdio::piped()).spawn().unwrap());
    let (pid, profile) = (service.0.id(), subject.file("profile.json"));
    for backend in ["ebpf", "perf"] {
        for _ in 0..10 {
            let mut command = alloc_flame(["collect", "--backend", backend, "--duration", "200ms", "--pid"]);
            command.arg(pid.to_string()).arg("-o").arg(&profile).run().exits(0).says("peak and leaked");
            assert_complete(&profile);
            assert!(through(&profile, "leaked", "open_session") >= 256, "{backend}");
            assert!(subject.is_untouched_in(pid), "{backend}");
        }
    }
    let listed = std::fs::read_to_string(UPROBE_EVENTS).unwrap();
    assert!(!listed.contains("_flame"), "{listed}");

    // What it prints from here on comes after the last visit.
    let mut output = BufReader::new(service.0.stdout.take().unwrap());
    let waiting = output.fill_buf().unwrap().len();
    output.consume(waiting);
    let mut served =
        output.lines().map(|line| line.unwrap().split(' ').next().unwrap().parse::<u64>().unwrap());
    assert!(served.next().unwrap() < served.next().unwrap());
}

#[test]
#[ignore = "slow"]
fn later_threads_and_children_are_followed_and_other_processes_are_not() {
    let Some(_turn) = turn(&["perf"]) else { return };
    for backend in ["ebpf", "perf"] {
        let subject = Subject::new("load");
        let start = |blocks| {
            Running(
                Command::new(&subject.path)
                    .args([blocks, "2", "3", "wait"])
                    .stdin(Stdio::piped())
                    .spawn()
                    .unwrap(),
            )
        };
        let (target, bystander) = (start("1000"), start("600"));
        let (pid, profile) = (target.0.id(), subject.file("profile.json"));
        let is_reading = || std::fs::read_to_string(format!("/proc/{pid}/wchan")).unwrap().contains("pipe");
        eventually("the target waits for input", || is_reading().then_some(()));
        let mut command = alloc_flame(["collect", "--backend", backend, "--pid", &pid.to_string(), "-o"]);
        let mut tracer = Running(command.arg(&profile).stderr(Stdio::piped()).spawn().unwrap());
        let mut said = BufReader::new(tracer.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(said.next().unwrap().starts_with("Tracing process"));
        assert!(said.next().unwrap().contains("1 other instance"));

        // The stacks must get their names from the running process.
        std::fs::remove_file(&subject.path).unwrap();
        for mut process in [bystander, target] {
            process.0.stdin.take().unwrap().write_all(b"\n").unwrap();
            assert!(process.0.wait().unwrap().success());
        }
        assert!(tracer.0.wait().unwrap().success(), "{:?}", said.collect::<Vec<_>>());
        assert_complete(&profile);
        assert_eq!(churn_by_entry(&profile), [7 + 7, 1000], "{backend}");
    }
}

#[test]
#[ignore = "slow"]
fn bpftrace_on_a_running_process_is_known_to_have_missed_its_start() {
    let Some(_turn) = turn(&["bpftrace"]) else { return };
    let subject = Subject::new("session-cache");
    let mut service = Running(Command::new(&subject.path).stdout(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(service.0.stdout.take().unwrap());
    output.fill_buf().unwrap();
    let mut bpftrace = Command::new("bpftrace");
    bpftrace.arg("-o").arg(subject.file("hits")).arg("-p").arg(service.0.id().to_string());
    bpftrace.arg(repository().join("scripts/alloc-flame.bt")).arg(&subject.path);
    let mut bpftrace = Running(bpftrace.spawn().unwrap());
    eventually("bpftrace prints an allocation", || {
        let hits = std::fs::read_to_string(subject.file("hits")).ok()?;
        hits.split_once(": context ")?.1.contains(": alloc ").then_some(())
    });
    drop(service);
    bpftrace.0.wait().unwrap();
    subject.collect("hits").0.says("the process was already running");
}

#[test]
#[ignore = "slow"]
fn a_process_that_cannot_be_attached_to_gets_a_reason() {
    alloc_flame(["collect", "--pid", "4194305"]).run().exits(2).says("there is no process 4194305");
    let idler = Running(Command::new("cat").stdin(Stdio::piped()).spawn().unwrap());
    let pid = idler.0.id().to_string();
    let Some(_turn) = turn(&[]) else { return };
    alloc_flame(["collect", "--backend=ebpf", "--pid", &pid])
        .run()
        .exits(2)
        .says("has no LockedAllocator probes");
}
