//! The folder and environment that cargo gives a test binary, or rustdoc.
//!
//! They depend on the manifest, build scripts and cargo's configuration. So cargo is given this
//! program to run in their place, and it only reports what it was given.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::support::io::output;
use crate::support::text::shell_word;

/// Marks our line among cargo's own messages.
const PREFIX: &str = "alloc-flame-launch ";
const BACKTRACE: [&str; 2] = ["RUST_BACKTRACE", "RUST_LIB_BACKTRACE"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub folder: PathBuf,
    environment: Vec<(OsString, OsString)>,
    /// The project's own runner and its arguments, which come before the program.
    pub runner: Vec<OsString>,
}

/// The names of the variables that were set on the command, or removed from it.
pub fn changed_variables(command: &Command) -> Vec<OsString> {
    command.get_envs().map(|(name, _)| name.to_owned()).collect()
}

impl Launch {
    /// Captures this process's folder and environment as the launch of `program`.
    pub fn own(program: &OsStr, arguments: Vec<OsString>) -> Result<Self> {
        Ok(Self {
            program: std::path::absolute(program)?,
            arguments,
            folder: std::env::current_dir()?,
            environment: std::env::vars_os().collect(),
            runner: Vec::new(),
        })
    }

    pub fn report(&self) -> Result<()> {
        output::emit(None, format!("\n{PREFIX}{}\n", serde_json::to_string(self)?).as_bytes())
    }

    pub fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(PREFIX)?).ok()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// Resets variables that we set only for cargo to the user's values, since a test may run cargo itself.
    pub fn restore_variables(&mut self, names: &[OsString]) {
        self.environment.retain(|(known, _)| !names.contains(known));
        self.environment
            .extend(names.iter().filter_map(|name| Some((name.clone(), std::env::var_os(name)?))));
    }

    /// The runner as a shell would take it, if there is one.
    pub fn runner_text(&self) -> Option<String> {
        let words = self.runner.iter().map(|word| shell_word(&word.to_string_lossy()).to_string());
        words.reduce(|line, word| format!("{line} {word}"))
    }

    /// Looks a bare name up in this launch's `PATH`.
    fn path_of(&self, program: &OsStr) -> PathBuf {
        let is_bare = !program.as_encoded_bytes().contains(&b'/');
        let folders = self.variable("PATH").filter(|_| is_bare).into_iter().flat_map(std::env::split_paths);
        let is_executable =
            |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        let mut candidates = folders.map(|folder| self.folder.join(folder).join(program));
        candidates.find(is_executable).unwrap_or_else(|| program.into())
    }

    /// A command that runs `program` in this launch's folder and environment.
    pub fn other_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.path_of(program.as_ref().as_os_str()));
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    /// The command as cargo would start it, except that backtraces are off: one makes thousands of
    /// allocations.
    pub fn command(&self) -> Command {
        let mut words = self.runner.iter().map(OsString::as_os_str).chain([self.program.as_os_str()]);
        let mut command = self.other_command(words.next().unwrap_or_default());
        command.args(words).env(BACKTRACE[0], "0").env_remove(BACKTRACE[1]);
        command
    }

    /// Restores the user's backtrace settings on a command from [`Launch::command`].
    pub fn allow_backtraces(&self, command: &mut Command) {
        for name in BACKTRACE {
            command.env_remove(name).envs(self.variable(name).map(|value| (name, value)));
        }
    }
}
