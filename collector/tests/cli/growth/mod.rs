//! Long runs. The tests take each moment by SIGUSR1 while the program waits, so every figure can be counted.

mod ending;
mod moments;
mod screen;
mod server;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::kernel::Running;
use crate::support::{Run, alloc_flame};

/// A `collect` that is still running.
pub struct Recording {
    pub collector: Running,
    said: Lines<BufReader<ChildStderr>>,
    pub profile: PathBuf,
    folder: TempDir,
}

impl Recording {
    pub fn start<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Self {
        let folder = TempDir::new().unwrap();
        let profile = folder.path().join("profile.json");
        let mut command = alloc_flame(["collect", "-o"]);
        command.arg(&profile).args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut collector = Running(command.spawn().unwrap());
        let said = BufReader::new(collector.0.stderr.take().unwrap()).lines();
        Self { collector, said, profile, folder }
    }

    /// What follows `start` in the next line that has it.
    #[track_caller]
    pub fn hear(&mut self, start: &str) -> String {
        let mut others = Vec::new();
        for line in self.said.by_ref().map(Result::unwrap) {
            match line.split_once(start) {
                Some((_, rest)) => return rest.to_owned(),
                None => others.push(line),
            }
        }
        panic!("no `{start}` in {others:#?}");
    }

    /// Has the program of `phases.c` do each of `letters`.
    fn tell(&mut self, letters: &str) {
        self.collector.0.stdin.as_mut().unwrap().write_all(letters.as_bytes()).unwrap();
        letters.chars().for_each(|_| drop(self.hear("done")));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.collector.0), signal).unwrap();
    }

    /// Returns its time.
    pub fn snapshot(&mut self) -> String {
        self.signal(Signal::USR1);
        self.hear("--at ").trim_end_matches('`').to_owned()
    }

    /// Returns the exit status, once the program has read the end of its input.
    pub fn end(&mut self) -> Option<i32> {
        drop(self.collector.0.stdin.take());
        self.said.by_ref().for_each(drop);
        self.collector.0.wait().unwrap().code()
    }

    fn report(&self, command: &str, flags: &[&str]) -> Command {
        let mut command = alloc_flame([command]);
        command.arg(&self.profile).args(flags);
        command
    }

    #[track_caller]
    pub fn json(&self, command: &str, flags: &[&str]) -> Value {
        self.report(command, flags).args(["--format", "json"]).run().exits(0).json()
    }
}

/// A test that fails leaves no program running.
impl Drop for Recording {
    fn drop(&mut self) {
        if self.collector.0.try_wait().unwrap().is_none() {
            self.signal(Signal::TERM);
            self.end();
        }
    }
}

/// The first site in `function`.
#[track_caller]
fn site<'a>(report: &'a Value, function: &str) -> &'a Value {
    let is_it = |site: &&Value| site["function"].as_str().is_some_and(|name| name.ends_with(function));
    report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("no {function} in {report:#}"))
}

/// Asserts that a site's growth is `bytes` over the report's window.
#[track_caller]
fn assert_gained(report: &Value, function: &str, bytes: i64) {
    let seconds = report["to_seconds"].as_f64().unwrap() - report["from_seconds"].as_f64().unwrap();
    let rate = site(report, function)["value"].as_f64().unwrap();
    assert!((rate - bytes as f64 / seconds).abs() <= 0.51, "{function} gained {bytes}: {report:#}");
}
