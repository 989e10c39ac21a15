//! Signals and job control, with ptrace and without.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use super::subject;
use crate::support::alloc_flame;

const MODES: [&[&str]; 2] = [&[], &["--no-ptrace"]];

/// `track` as a shell's job, once a process under it has printed its id.
struct Job {
    child: Child,
    track: i32,
    subject: i32,
    /// The subject's `read` step lasts until this is closed.
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Job {
    fn start(options: &[&str], command: &[&str]) -> Self {
        let mut track = alloc_flame(["track"]);
        track.args(options).arg("--").args(command).process_group(0);
        let mut child =
            track.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (input, output) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()));
        let mut job = Self { track: child.id() as i32, subject: 0, child, input, output };
        job.subject = job.line().parse().unwrap();
        job
    }

    fn line(&mut self) -> String {
        (&mut self.output).lines().next().unwrap().unwrap()
    }

    fn status(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }

    fn finish(&mut self) -> Option<i32> {
        self.input = None;
        self.status()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A negative `target` is a process group.
fn send(target: i32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

const STOPPED: &str = "Tt";
const ASLEEP: &str = "S";
const GONE: &str = "ZX";

#[track_caller]
fn await_state(process: i32, states: &str) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        let state = stat.rsplit_once(") ").map_or("X", |(_, fields)| &fields[..1]);
        if states.contains(state) {
            return;
        }
        assert!(Instant::now() < deadline, "expected a state among {states}: {stat}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn killing_track_kills_the_command_even_when_it_is_stopped() {
    let Some(subject) = subject() else { return };
    for options in MODES {
        for (signal, status) in [(libc::SIGKILL, None), (libc::SIGTERM, Some(143))] {
            for is_stopped in [false, true] {
                let mut job = Job::start(options, &[subject, "ready", "read"]);
                if is_stopped {
                    send(job.subject, libc::SIGSTOP);
                    await_state(job.subject, STOPPED);
                }
                send(job.track, signal);
                assert_eq!(job.status(), status);
                await_state(job.subject, GONE);
            }
        }
    }
}

#[test]
fn killing_track_kills_what_the_command_started() {
    let Some(subject) = subject() else { return };
    for (options, signal) in [(MODES[0], libc::SIGKILL), (MODES[0], libc::SIGTERM), (MODES[1], libc::SIGTERM)]
    {
        let job = Job::start(options, &["sh", "-c", r#""$0" ready read; true"#, subject]);
        send(job.track, signal);
        await_state(job.subject, GONE);
    }
}

#[test]
fn a_process_that_outlives_the_command_is_let_go() {
    let Some(subject) = subject() else { return };
    let script = r#"exec 3<&0; "$0" thread catch ready read ready <&3 & sleep 0.2"#;
    let mut job = Job::start(&["--children"], &["sh", "-c", script, subject]);
    assert_eq!(job.status(), Some(0));
    job.input = None;
    assert_eq!(job.line(), job.subject.to_string());
}

#[test]
fn the_job_stops_and_continues_as_one() {
    let Some(subject) = subject() else { return };
    for options in MODES {
        let mut job = Job::start(options, &[subject, "ready", "read"]);
        for target in [-job.track, job.track] {
            for (signal, state) in [(libc::SIGTSTP, STOPPED), (libc::SIGCONT, ASLEEP)] {
                send(target, signal);
                await_state(job.track, state);
                await_state(job.subject, state);
            }
        }
        assert_eq!(job.finish(), Some(0));
    }
}

#[test]
fn the_command_alone_can_be_stopped_and_continued() {
    let Some(subject) = subject() else { return };
    for options in MODES {
        let mut job = Job::start(options, &[subject, "ready", "read"]);
        send(job.subject, libc::SIGSTOP);
        await_state(job.subject, STOPPED);
        job.input = None;
        std::thread::sleep(Duration::from_millis(200));
        await_state(job.subject, STOPPED);
        send(job.subject, libc::SIGCONT);
        assert_eq!(job.status(), Some(0));
    }
}

#[test]
fn a_signal_reaches_the_commands_handler_once() {
    let Some(subject) = subject() else { return };
    let mut job = Job::start(&[], &[subject, "catch", "ready", "read", "nap"]);
    for target in [job.subject, job.track, -job.track] {
        std::thread::sleep(Duration::from_millis(200));
        send(target, libc::SIGINT);
        assert_eq!(job.line(), "signal");
    }
    assert_eq!(job.finish(), Some(0));
    assert_eq!(job.output.read(&mut [0]).unwrap(), 0, "a signal came twice");
}

#[test]
fn signals_to_the_whole_group_are_not_passed_on_again() {
    let Some(subject) = subject() else { return };
    // Which of the two processes wakes first varies, so it takes many tries to see both orders.
    let mut jobs: Vec<Job> =
        (0..20).map(|_| Job::start(&[], &[subject, "catch", "ready", "read", "nap"])).collect();
    for _ in 0..10 {
        for job in &mut jobs {
            send(-job.track, libc::SIGINT);
            assert_eq!(job.line(), "signal");
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    jobs.iter_mut().for_each(|job| job.input = None);
    for mut job in jobs {
        assert_eq!(job.status(), Some(0));
        assert_eq!(job.output.read(&mut [0]).unwrap(), 0, "a signal came twice");
    }
}
