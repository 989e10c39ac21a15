//! Running a test binary without the recorder, for what it prints.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::support::io::interrupt;

const POLL: Duration = Duration::from_millis(2);
/// Of each stream. A million tests list in less.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

pub struct Printed {
    pub exit: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

fn text(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `None` if it was stopped at `limit`, which `Duration::MAX` lifts.
pub fn run(mut command: Command, limit: Duration) -> Result<Option<Printed>> {
    // Not pipes, which a server that the program leaves running would hold open.
    let file = || rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (file()?, file()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, started) = (command.spawn()?, Instant::now());
    while limit != Duration::MAX && child.try_wait()?.is_none() {
        let has_flooded = stdout.metadata()?.len() + stderr.metadata()?.len() > MAX_OUTPUT_BYTES;
        if started.elapsed() > limit || has_flooded || interrupt::requested() {
            child.kill().and_then(|()| child.wait())?;
            return interrupt::check().map(|()| None);
        }
        std::thread::sleep(POLL);
    }
    let exit = child.wait()?;
    interrupt::check()?;
    Ok(Some(Printed { exit, stdout: text(stdout)?, stderr: text(stderr)? }))
}
