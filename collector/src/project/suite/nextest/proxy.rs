//! What nextest runs in place of a test. It has alloc-flame run the test, and then ends as that did.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::project::suite::RUNNER_COMMAND;
use crate::project::suite::launch::Launch;
use crate::support::io::output;

/// The variable that holds the path of the server's socket.
pub const SOCKET: &str = "ALLOC_FLAME_NEXTEST";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub pid: u32,
    /// The name of the variable that made this program the runner.
    pub variable: OsString,
    /// The program that nextest asked for, and its arguments.
    pub words: Vec<OsString>,
    /// Its folder and environment.
    pub launch: Launch,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// This is no test to record, so the proxy runs it by itself, through the project's own runner.
    RunIt { runner: Vec<OsString> },
    /// The test has ended with this status, as `wait` gives it. Its output follows the answer.
    Ended { status: i32 },
}

/// Writes a message as one line of JSON.
pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

pub fn receive<T: DeserializeOwned>(reader: &mut impl BufRead) -> Result<T> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn run(socket: OsString, mut words: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    let (variable, words) = (words.next().unwrap_or_default(), Vec::from_iter(words));
    let launch = Launch::own(words.first().context("it names no program")?, Vec::new())?;
    let stream = UnixStream::connect(socket)?;
    send(&stream, &Request { pid: std::process::id(), variable, words: words.clone(), launch })?;
    let mut reader = BufReader::new(stream);
    match receive(&mut reader)? {
        Answer::RunIt { runner } => {
            let words = [runner, words].concat();
            Err(Command::new(&words[0]).args(&words[1..]).exec().into())
        }
        Answer::Ended { status } => {
            output::stream(None, |out| std::io::copy(&mut reader, out).map(drop))?;
            let status = ExitStatus::from_raw(status);
            status.signal().map(signal_hook::low_level::emulate_default_handler).transpose()?;
            Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
        }
    }
}

/// Acts as the proxy, if nextest has started this program as one.
pub fn stand_in_for_test() -> Option<Result<ExitCode>> {
    let mut words = std::env::args_os().skip(1);
    let socket = std::env::var_os(SOCKET).filter(|_| words.next().is_some_and(|it| it == RUNNER_COMMAND))?;
    Some(run(socket, words).context("cannot have alloc-flame run this test"))
}
