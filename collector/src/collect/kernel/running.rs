//! A process that was started by someone else, as `/proc` shows it.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::probed_file::{FileId, ProbedFile};
use crate::support::io::terminal;
use crate::support::procfs;
use crate::support::toolchain::paths;

pub struct RunningProcess {
    pub pid: u32,
    /// Distinguishes the process from a later one that reuses its id.
    start_time: Option<u64>,
    /// `None` for another user's process.
    executable: Option<File>,
}

impl RunningProcess {
    /// Finds a process by its own id or that of any of its threads.
    pub fn find(id: u32) -> Result<Self> {
        let pid = procfs::process_of(id).with_context(|| {
            match Pid::from_raw(id.cast_signed().max(0)).map(test_kill_process) {
                Some(Ok(()) | Err(Errno::PERM)) => format!(
                    "process {id} is hidden from this user, since /proc is mounted with hidepid; run `sudo {}`",
                    terminal::this_command()
                ),
                _ => format!("there is no process {id}; check the id with `ps`"),
            }
        })?;
        let executable = File::open(procfs::executable(pid)).ok();
        let running = Self { pid, start_time: procfs::start_time(pid), executable };
        ensure!(running.is_alive(), "process {id} has ended");
        Ok(running)
    }

    pub fn is_alive(&self) -> bool {
        self.start_time.is_some() && procfs::start_time(self.pid) == self.start_time
    }

    /// The process's id inside its own pid namespace.
    pub(super) fn inner_pid(&self) -> u32 {
        procfs::innermost_pid(self.pid).unwrap_or(self.pid)
    }

    /// A path that leads to its executable even if that is rebuilt or deleted, or is in a container.
    pub fn executable(&self) -> Option<PathBuf> {
        self.executable.as_ref().map(procfs::own_fd_path)
    }

    /// The cargo workspace that its executable lies in.
    pub fn workspace(&self) -> Option<PathBuf> {
        let path = procfs::executable(self.pid).read_link().ok()?;
        paths::workspace_around(&path).map(PathBuf::from)
    }

    /// How many other processes run its executable, as far as this user can see.
    pub fn other_instances(&self) -> usize {
        let executable = |pid| FileId::at(&procfs::executable(pid)).ok();
        let Some(own) = executable(self.pid) else { return 0 };
        let processes = procfs::processes().into_iter();
        processes.filter(|&pid| executable(pid) == Some(own)).count().saturating_sub(1)
    }

    /// The executable if it has probes, or else the loaded libraries that do.
    pub fn probed_files(&self) -> Result<Vec<ProbedFile>> {
        let mut found = Vec::from_iter(ProbedFile::of(&procfs::executable(self.pid))?);
        if found.is_empty() {
            let libraries = procfs::mapped_code(self.pid)?.into_iter();
            found.extend(libraries.filter_map(|it| ProbedFile::of(&procfs::seen_from(self.pid, &it)).ok()?));
        }
        ensure!(
            !found.is_empty(),
            "process {} has no LockedAllocator probes; build it with `probe_alloc::LockedAllocator` as its #[global_allocator]",
            self.pid
        );
        Ok(found)
    }
}
