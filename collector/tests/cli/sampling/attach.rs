//! `collect --pid --sample`.

use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{INTERVAL, SAMPLES, assert_close, by_function, collect, read_until, workload};
use crate::kernel::{Running, Subject, eventually, turn};
use crate::support::totals;

const BYTES: u64 = INTERVAL * SAMPLES;
/// A profile of this name is recorded as on kernels before 6.6.
const PER_SITE: &str = "per-site.json";

/// Runs `tiny` whenever it is told to.
struct Service {
    subject: Subject,
    process: Running,
    output: BufReader<ChildStdout>,
}

struct Tracer(Running, BufReader<ChildStderr>, PathBuf);

impl Service {
    fn start(rounds: usize) -> Self {
        let subject = Subject::new("sampling-locked");
        let words = workload(&subject.path, &[vec!["wait"], ["tiny", "wait"].repeat(rounds)].concat());
        let mut command = Command::new(&words[0]);
        let mut process =
            command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        read_until(&mut output, "waiting");
        Self { subject, process: Running(process), output }
    }

    fn work(&mut self) {
        self.process.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        read_until(&mut self.output, "waiting");
    }

    fn attach(&self, name: &str, flags: &[&str]) -> Tracer {
        let profile = self.subject.file(name);
        let mut command = collect(flags, &profile);
        command.envs((name == PER_SITE).then_some(("__ALLOC_FLAME_SINGLE_UPROBES", "1")));
        command.arg("--pid").arg(self.process.0.id().to_string()).stderr(Stdio::piped());
        let mut tracer = Running(command.spawn().unwrap());
        let mut said = BufReader::new(tracer.0.stderr.take().unwrap());
        read_until(&mut said, "Tracing process");
        Tracer(tracer, said, profile)
    }

    fn is_untouched(&self) -> bool {
        self.subject.is_untouched_in(self.process.0.id())
    }
}

impl Tracer {
    fn finish(mut self) -> PathBuf {
        kill_process(Pid::from_child(&self.0.0), Signal::INT).unwrap();
        let said = std::io::read_to_string(self.1).unwrap();
        assert!(self.0.0.wait().unwrap().success(), "{said}");
        assert_eq!(totals(&self.2)["complete"], true, "{said}");
        self.2
    }
}

#[track_caller]
fn assert_saw(profile: &Path, rounds: u64) {
    let figure = by_function(profile, "bytes")["tiny"];
    assert_close("bytes", figure, rounds * BYTES);
    assert!(figure.1.unwrap() < BYTES / 3, "{figure:?}");
    assert!(!by_function(profile, "leaked").contains_key("tiny"));
}

#[test]
#[ignore = "slow"]
fn each_visit_has_its_own_interval_and_leaves_nothing_behind() {
    let Some(_turn) = turn(&[]) else { return };
    let mut service = Service::start(3);
    // The gap that is drawn here would outlast the next visit.
    let killed = service.attach("killed.json", &["--sample=1GiB"]);
    service.work();
    assert!(!service.is_untouched());
    drop(killed);
    eventually("the probes are gone", || service.is_untouched().then_some(()));

    for name in ["per-file.json", PER_SITE] {
        let tracer = service.attach(name, &["--sample=3000"]);
        service.work();
        let profile = tracer.finish();
        assert_saw(&profile, 1);
        assert_eq!(totals(&profile)["sample_bytes"], 2048);
        assert!(service.is_untouched());
    }
}

#[test]
#[ignore = "slow"]
fn tracers_that_overlap_each_get_their_own_figures() {
    let Some(_turn) = turn(&[]) else { return };
    let mut service = Service::start(3);
    let coarse = service.attach("coarse.json", &["--sample=4KiB"]);
    service.work();
    let (fine, exact) = (service.attach("fine.json", &["--sample=512"]), service.attach("exact.json", &[]));
    service.work();
    assert_saw(&fine.finish(), 1);
    assert_eq!(by_function(&exact.finish(), "bytes")["tiny"], (BYTES, None));
    service.work();
    assert_saw(&coarse.finish(), 3);
}
