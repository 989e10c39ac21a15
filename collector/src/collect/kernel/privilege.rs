//! Finds a way to start the helper with the privileges that tracing needs.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use rustix::thread::CapabilitySet;

use super::protocol::HELPER_COMMAND;
use crate::support::io::terminal;
use crate::support::procfs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// This process is root, or passes `CAP_SYS_ADMIN` on.
    Own,
    /// sudo runs the helper without asking.
    Sudo,
    /// sudo wants a password, or may refuse.
    SudoAsks,
    NoSudo,
}

/// The helper's command. In its own process group it gets no Ctrl-C, and sudo leaves the terminal alone.
fn helper(program: &Path, through_sudo: bool) -> Command {
    let mut command = Command::new(if through_sudo { Path::new("sudo") } else { program });
    if through_sudo {
        command.args(["-n", "--"]).arg(program);
    }
    command.arg(HELPER_COMMAND).process_group(0);
    command
}

impl Privilege {
    pub fn is_own() -> bool {
        rustix::process::geteuid().is_root() || procfs::has_ambient_capability(CapabilitySet::SYS_ADMIN)
    }

    pub fn find() -> Result<Self> {
        if Self::is_own() {
            return Ok(Self::Own);
        }
        // This is a harmless trial, since a helper that gets no request ends at once.
        Ok(match helper(&std::env::current_exe()?, true).stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => Self::Sudo,
            Err(error) if error.kind() == ErrorKind::NotFound => Self::NoSudo,
            _ => Self::SudoAsks,
        })
    }

    /// The command that starts the helper. It lets sudo ask for a password first.
    pub(super) fn helper_command() -> Result<Command> {
        let mut privilege = Self::find()?;
        if privilege == Self::SudoAsks && File::open("/dev/tty").is_ok() {
            terminal::say("Tracing through the kernel needs root. Only the tracing helper runs under sudo.");
            if Command::new("sudo").arg("-v").stdin(Stdio::null()).status()?.success() {
                privilege = Self::find()?;
            }
        }
        let obstacle = match privilege {
            Self::Own | Self::Sudo => return Ok(helper(&std::env::current_exe()?, privilege == Self::Sudo)),
            Self::SudoAsks => "sudo wants a password or does not permit it; run `sudo -v` first, or",
            Self::NoSudo => "sudo is not installed; become root and",
        };
        let sudo = if privilege == Self::NoSudo { "" } else { "sudo " };
        bail!("it needs root, and {obstacle} run `{sudo}{}`", terminal::this_command())
    }
}
