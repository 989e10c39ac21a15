//! A process that was started by someone else, as `/proc` shows it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::privilege::status_field;
use super::sites::{self, Sites};

pub struct Running {
    pub pid: u32,
    /// Tells it from a later process with its id.
    start_time: Option<String>,
    /// `None` for another user's process.
    executable: Option<File>,
}

impl Running {
    /// The id of any of its threads will do.
    pub fn find(id: u32) -> Result<Self> {
        let pid = status_field(&id.to_string(), "Tgid").and_then(|pid| pid.parse().ok());
        let pid = pid.with_context(|| format!("there is no process {id}; check the id with `ps`"))?;
        let mut running = Self { pid, start_time: None, executable: None };
        (running.start_time, running.executable) =
            (running.start_time(), File::open(running.path("exe")).ok());
        ensure!(running.is_alive(), "process {id} has ended");
        Ok(running)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// `None` once all its threads have ended.
    fn start_time(&self) -> Option<String> {
        let stat = std::fs::read(self.path("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // These are fields 3, 20 and 22 in proc_pid_stat(5).
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, start_time) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
        (state != "Z" || threads != "1").then(|| start_time.to_owned())
    }

    pub fn is_alive(&self) -> bool {
        self.start_time.is_some() && self.start_time() == self.start_time
    }

    /// Its id inside its own container.
    pub(super) fn inner_pid(&self) -> u32 {
        let ids = status_field(&self.pid.to_string(), "NStgid").unwrap_or_default();
        ids.rsplit('\t').next().and_then(|id| id.parse().ok()).unwrap_or(self.pid)
    }

    /// A path that leads to its executable even if that is rebuilt or deleted, or is in a container.
    pub fn executable(&self) -> Option<PathBuf> {
        self.executable.as_ref().map(sites::path_of)
    }

    /// The cargo workspace that its executable lies in.
    pub fn workspace(&self) -> Option<PathBuf> {
        let path = self.path("exe").read_link().ok()?;
        path.ancestors().find(|folder| folder.join("Cargo.lock").exists()).map(PathBuf::from)
    }

    /// How many other processes run its executable, as far as this user can see.
    pub fn namesakes(&self) -> usize {
        let identity = |path: PathBuf| path.metadata().map(sites::identity).ok();
        let Some(own) = identity(self.path("exe")) else { return 0 };
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.filter(|entry| identity(entry.path().join("exe")) == Some(own)).count().saturating_sub(1)
    }

    /// Its executable's probes, or else those of its libraries.
    pub(super) fn sites(&self) -> Result<Vec<Sites>> {
        let mut found = Vec::from_iter(Sites::of(&self.path("exe"))?);
        if found.is_empty() {
            let maps = std::fs::read(self.path("maps"))?;
            let maps = String::from_utf8_lossy(&maps);
            let code = maps.lines().filter(|line| line.contains(" r-xp "));
            let libraries: BTreeSet<&str> = code.filter_map(|line| Some(line.split_once(" /")?.1)).collect();
            found.extend(libraries.iter().filter_map(|path| Sites::of(&self.path("root").join(path)).ok()?));
        }
        ensure!(
            !found.is_empty(),
            "process {} has no LockedAllocator probes; build it with `probe_alloc::LockedAllocator` as its #[global_allocator]",
            self.pid
        );
        Ok(found)
    }
}
