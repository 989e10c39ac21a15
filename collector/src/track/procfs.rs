//! What `/proc` says about a task (a process or one of its threads). See proc_pid_status(5).

use std::fs;
use std::os::unix::fs::MetadataExt;

pub use libc::pid_t as Pid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Memory {
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
}

impl Memory {
    /// The larger of each figure.
    pub fn highest(self, other: Self) -> Self {
        Self {
            resident_bytes: self.resident_bytes.max(other.resident_bytes),
            virtual_bytes: self.virtual_bytes.max(other.virtual_bytes),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            resident_bytes: self.resident_bytes.saturating_add(other.resident_bytes),
            virtual_bytes: self.virtual_bytes.saturating_add(other.virtual_bytes),
        }
    }
}

pub struct Status {
    pub name: String,
    pub process: Pid,
    pub now: Memory,
    /// The high-water marks since the process last called `exec`.
    pub peak: Memory,
}

fn read(task: Pid, file: &str) -> Option<String> {
    // A task's name can hold any bytes.
    fs::read(format!("/proc/{task}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// `None` once the task has let go of its memory.
pub fn status(task: Pid) -> Option<Status> {
    let text = read(task, "status")?;
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let bytes = |name: &str| field(name)?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    let now = Memory { resident_bytes: bytes("VmRSS:")?, virtual_bytes: bytes("VmSize:")? };
    let peak = Memory { resident_bytes: bytes("VmHWM:")?, virtual_bytes: bytes("VmPeak:")? };
    Some(Status { name: field("Name:")?.to_owned(), process: field("Tgid:")?.parse().ok()?, now, peak })
}

/// Whether the process is known to have waited for no child, whose usage would be mixed with its own.
pub fn is_childless(process: Pid) -> bool {
    // `cminflt`, the page faults of such children, is the ninth field after the name.
    read(process, "stat").is_some_and(|text| {
        text.rsplit_once(')').is_some_and(|(_, fields)| fields.split_whitespace().nth(8) == Some("0"))
    })
}

pub fn threads(process: Pid) -> Vec<Pid> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The processes that one thread has started.
pub fn children(thread: Pid) -> Vec<Pid> {
    let list = read(thread, &format!("task/{thread}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// Whether the process runs a set-user-ID program that would have made it another user.
pub fn wants_another_user(process: Pid) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let program = fs::metadata(format!("/proc/{process}/exe"));
    user != 0 && program.is_ok_and(|file| file.mode() & libc::S_ISUID != 0 && file.uid() != user)
}
