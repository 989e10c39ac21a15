//! Signals and job control, with ptrace and without.
//!
//! The tests wait for what the processes print, or for their state in `/proc`, so a busy machine only
//! makes them slower.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use super::subject;
use crate::support::{Run, alloc_flame};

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

    /// Waits until a signal that was just sent has had all its effects. `track` sleeps only after it has
    /// passed on what it received, and the subject only after it has handled that.
    fn settle(&self) {
        await_state(self.track, ASLEEP);
        await_state(self.subject, ASLEEP);
    }

    /// Interrupts `target`, and expects the subject's handler to run.
    fn interrupt(&mut self, target: i32) {
        send(target, libc::SIGINT);
        assert_eq!(self.line(), "signal");
        self.settle();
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

/// Sends a signal from a new process, so that `track` cannot take it for a copy of an earlier one,
/// however soon it follows. A negative `target` is a process group.
fn send(target: i32, signal: i32) {
    Command::new("sh").arg("-c").arg(format!("kill -{signal} {target}")).run().exits(0);
}

const STOPPED: &str = "Tt";
const ASLEEP: &str = "S";
const GONE: &str = "ZX";

/// A field of `/proc/PID/status`, or `None` once the process is gone.
fn status_field(process: i32, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// The deadline only turns a hang into a failure.
#[track_caller]
fn await_that(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn await_state(process: i32, states: &str) {
    let is_reached = || states.contains(status_field(process, "State").as_deref().map_or("X", |it| &it[..1]));
    await_that(&format!("{process} is in a state among {states}"), is_reached);
}

/// Waits until `track` has gone round its loop `turns` more times. It sleeps once in each turn.
#[track_caller]
fn await_turns(track: i32, turns: u64) {
    let sleeps = || status_field(track, "voluntary_ctxt_switches").unwrap().parse::<u64>().unwrap();
    let wanted = sleeps() + turns;
    await_that("track goes on sampling", || sleeps() >= wanted);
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
    // The shell ends when it is told to, which is after the subject's second thread has started.
    let script = r#"trap 'exit 0' USR1; exec 3<&0; "$0" thread catch ready read ready <&3 & wait"#;
    let mut job = Job::start(&["--children"], &["sh", "-c", script, subject]);
    send(job.track, libc::SIGUSR1);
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
        await_turns(job.track, 20);
        await_state(job.subject, STOPPED);
        send(job.subject, libc::SIGCONT);
        assert_eq!(job.status(), Some(0));
    }
}

#[test]
fn a_signal_reaches_the_commands_handler_once() {
    let Some(subject) = subject() else { return };
    let mut job = Job::start(&[], &[subject, "catch", "ready", "read"]);
    for target in [job.subject, job.track, -job.track] {
        job.interrupt(target);
    }
    assert_eq!(job.finish(), Some(0));
    assert_eq!(job.output.read(&mut [0]).unwrap(), 0, "a signal came twice");
}

#[test]
fn one_sender_can_repeat_a_signal_later() {
    let Some(subject) = subject() else { return };
    let mut job = Job::start(&[], &[subject, "catch", "ready", "read"]);
    for target in [job.subject, job.track, job.subject, -job.track] {
        // SAFETY: `kill` touches no memory.
        assert_eq!(unsafe { libc::kill(target, libc::SIGINT) }, 0);
        assert_eq!(job.line(), "signal");
        job.settle();
        // Turns are 10 ms apart or more, so this outlasts the 100 ms in which two signals count as one.
        await_turns(job.track, 20);
    }
    assert_eq!(job.finish(), Some(0));
    assert_eq!(job.output.read(&mut [0]).unwrap(), 0, "a signal came twice");
}

#[test]
fn signals_to_the_whole_group_are_not_passed_on_again() {
    let Some(subject) = subject() else { return };
    // Which of the two processes wakes first varies, so it takes many tries to see both orders.
    let mut jobs: Vec<Job> = (0..20).map(|_| Job::start(&[], &[subject, "catch", "ready", "read"])).collect();
    for _ in 0..10 {
        for job in &mut jobs {
            job.interrupt(-job.track);
        }
    }
    jobs.iter_mut().for_each(|job| job.input = None);
    for mut job in jobs {
        assert_eq!(job.status(), Some(0));
        assert_eq!(job.output.read(&mut [0]).unwrap(), 0, "a signal came twice");
    }
}
