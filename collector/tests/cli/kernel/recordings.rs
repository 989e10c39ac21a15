//! `perf.data` as people make it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::subject::{Subject, assert_complete, through, turn};
use crate::support::{BINARY, Run, alloc_flame, totals};

const BOTH: [&str; 2] = ["LockedAllocator", "AllocFlame"];

#[test]
#[ignore = "slow"]
fn files_and_streams_read_alike_compressed_or_not_and_without_perf() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::new("load");
    let (path, profile) = (subject.path.clone(), subject.file("profile.json"));
    for flags in [&["-o", "perf.data"][..], &["-z", "-o", "perf.data"], &["-o", "-"], &["-z", "-o", "-"]] {
        // With -z, perf 6.1 often fails to write the last of a large batch of samples.
        let (providers, call_graph) = if flags.contains(&"-z") {
            (&BOTH[..], "--sample-cpu")
        } else {
            (&BOTH[..1], "--call-graph=dwarf")
        };
        let mut record = subject.perf_record(providers);
        let output =
            record.args(["-m32M", call_graph]).args(flags).arg(&path).args(["500", "2", "3"]).output();
        if flags.contains(&"-") {
            std::fs::write(subject.file("perf.data"), output.unwrap().stdout).unwrap();
        }
        let bytes = std::fs::read(subject.file("perf.data")).unwrap();
        for is_piped in [false, true] {
            let mut command = alloc_flame(["collect", "-o", "profile.json"]);
            command.current_dir(&subject.folder).env("PATH", "");
            if is_piped { command.run_with_input(&bytes) } else { command.run() }.exits(0);
            assert_complete(&profile);
            assert_eq!(through(&profile, "bytes", "descend;load::churn"), 500 * 24, "{flags:?}");
        }

        // perf 6.1 cannot inject into a stream that has probes.
        if flags == ["-o", "perf.data"] {
            let script = "perf --buildid-dir cache inject -b -i perf.data -o injected";
            Command::new("sh").args(["-c", script]).current_dir(&subject.folder).run().exits(0);
            let (ran, injected) = subject.collect("injected");
            ran.exits(0);
            assert_complete(&injected);
        }

        // Half of a compressed recording may hold no sample that can be placed.
        if !flags.contains(&"-z") {
            std::fs::write(subject.file("half"), &bytes[..bytes.len() * 3 / 4 + 1]).unwrap();
            let (ran, half) = subject.collect("half");
            ran.exits(0).says("cut off");
            assert_eq!(totals(&half)["complete"], false);
        }
    }
}

#[test]
#[ignore = "slow"]
fn compressed_copies_of_stacks_give_the_events_that_perf_itself_finds() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::new("load");
    let path = subject.path.clone();
    let flags = ["-m32M", "-z", "--call-graph=dwarf"];
    subject.perf_record(&BOTH[..1]).args(flags).arg(&path).args(["500", "2", "3"]).run().exits(0);
    let events =
        Command::new("perf").args(["script", "-Fevent"]).current_dir(&subject.folder).run().exits(0).stdout;
    let (ran, profile) = subject.collect("perf.data");
    ran.exits(0);
    assert_eq!(
        through(&profile, "calls", ""),
        (events.matches(":alloc:").count() + events.matches(":realloc:").count()) as u64
    );
    assert!(through(&profile, "calls", "descend;load::churn") > 400);
}

#[test]
#[ignore = "slow"]
fn stacks_that_perf_could_not_copy_whole_are_marked() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::new("load");
    let path = subject.path.clone();
    for call_graph in ["--call-graph=dwarf,4096", "--call-graph=fp"] {
        subject
            .perf_record(&["LockedAllocator"])
            .args(["-m16M", call_graph])
            .arg(&path)
            .args(["100", "1", "400"])
            .run()
            .exits(0);
        let (ran, profile) = subject.collect("perf.data");
        ran.exits(0).says("cut stack");
        assert!(through(&profile, "calls", "(stack cut)") >= 100, "{call_graph}");
    }
}

#[test]
#[ignore = "slow"]
fn frame_pointers_give_whole_stacks() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::with_frame_pointers("load");
    let path = subject.path.clone();
    subject
        .perf_record(&["LockedAllocator"])
        .args(["-m16M", "-g"])
        .arg(&path)
        .args(["100", "1", "20"])
        .run()
        .exits(0);
    let (ran, profile) = subject.collect("perf.data");
    ran.exits(0);
    assert_eq!(through(&profile, "calls", "descend;load::churn"), 100);
    assert_eq!(through(&profile, "calls", "(stack cut)"), 0);
}

#[test]
#[ignore = "slow"]
fn a_moved_binary_is_named_with_binary_and_another_build_is_not_trusted() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::new("load");
    let (path, moved) = (subject.path.clone(), subject.file("moved"));
    subject
        .perf_record(&["LockedAllocator"])
        .args(["-m16M", "--call-graph=dwarf"])
        .arg(&path)
        .args(["100", "1", "3"])
        .run()
        .exits(0);
    std::fs::rename(&path, &moved).unwrap();
    std::fs::copy(super::subject::built("session-cache"), &path).unwrap();
    let (ran, profile) = subject.collect("perf.data");
    ran.exits(0).says("rebuilt");
    assert_eq!(through(&profile, "calls", "::"), 0);

    let mut command = alloc_flame(["collect", "perf.data", "--binary", "moved", "-o"]);
    command.arg(&profile).current_dir(&subject.folder).run().exits(0);
    assert_eq!(through(&profile, "calls", "descend;load::churn"), 100);
}

#[test]
#[ignore = "slow"]
fn other_events_count_as_calls_when_asked_for() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("load");
    let perf = || {
        let mut command = Command::new("perf");
        command.current_dir(&subject.folder);
        command
    };
    let record = [
        "record",
        "--no-buildid-cache",
        "--no-bpf-event",
        "-m16M",
        "-operf.data",
        "-ecpu-clock",
        "--call-graph=dwarf",
    ];
    perf().args(record).arg(&subject.path).args(["500000", "1", "3"]).run().exits(0);
    let samples = perf().args(["script", "-Fevent"]).run().exits(0).stdout.lines().count() as u64;
    let (ran, profile) = subject.collect("perf.data");
    ran.exits(2).says("only cpu-clock").says("--event");
    alloc_flame(["collect", "--event", "cpu-*", "-o"])
        .arg(&profile)
        .current_dir(&subject.folder)
        .run()
        .exits(0);
    assert_eq!(through(&profile, "calls", ""), samples);
    assert!(through(&profile, "calls", "descend;load::churn") > samples / 2);
}

#[test]
#[ignore = "slow"]
fn a_file_of_roots_gets_the_command_that_reads_it() {
    let Some(_turn) = turn(&[]) else { return };
    let folder = tempfile::tempdir().unwrap();
    let prepare = "cp \"$0\" alloc-flame && chmod 755 . && umask 077 && echo PERFILE2 > perf.data";
    Command::new("sh").args(["-c", prepare, BINARY]).current_dir(&folder).run().exits(0);
    let copy = folder.path().join("alloc-flame");
    let ran = Command::new(&copy).arg("collect").current_dir(&folder).uid(65534).run();
    ran.exits(2).says(&format!("sudo {} collect", copy.display()));
}
