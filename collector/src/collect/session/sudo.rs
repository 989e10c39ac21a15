//! `sudo perf record` leaves a file that only root may read. On a terminal, sudo can read it for the user.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::support::io::terminal;
use crate::support::perf_commands::Subject;
use crate::support::text::{printable, shell_word};

/// A copy of `path` that has no name, made by `sudo cat` if the user agrees. Nothing else runs as root.
pub fn copy(path: &Path) -> Result<File> {
    let name = path.to_string_lossy();
    let word = shell_word(&name);
    let refusal = || {
        format!(
            "permission denied, as after `sudo perf record`. Read it as root:\n    {}\nOr make it yours, and run this again:\n    sudo chown \"$(id -u)\" {word}\nOr let this do it all:\n    {}",
            terminal::this_command_with_sudo(),
            Subject::among([]).with_backend()
        )
    };
    if !is_agreed(&format!("{} is not yours to read. Read it with `sudo cat`? [Y/n] ", printable(&word))) {
        bail!(refusal());
    }
    let copy = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to another folder")?;
    let mut cat = Command::new("sudo");
    cat.args(["--", "cat", "--"]).arg(path).stdin(Stdio::null()).stdout(copy.try_clone()?);
    let status = cat.status().inspect_err(|error| terminal::warn(format_args!("cannot run sudo: {error}")));
    ensure!(status.is_ok_and(|status| status.success()), refusal());
    Ok(copy)
}

/// False where nobody can be asked. Stdin and stdout may be parts of a pipeline.
fn is_agreed(question: &str) -> bool {
    let ask = || {
        let terminal = File::open("/dev/tty").ok().filter(|_| io::stderr().is_terminal())?;
        io::stderr().write_all(question.as_bytes()).ok()?;
        let answer = BufReader::new(terminal).lines().next()?.ok()?;
        Some(["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    };
    ask().unwrap_or(false)
}
