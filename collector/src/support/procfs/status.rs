//! `/proc/PID/status`: lines of `Name: value`. See proc_pid_status(5).

use rustix::thread::CapabilitySet;

use super::Pid;
use super::paths::{OWN, read};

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
    /// The resident memory that no file backs.
    pub anonymous_bytes: Option<u64>,
    /// The size of all private, writable mappings, whether their pages are resident or not.
    pub data_bytes: Option<u64>,
    /// The high-water marks since the process last called `exec`.
    pub peak: Memory,
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// Returns `None` once the task is exiting and has released its memory.
pub fn status(task: Pid) -> Option<Status> {
    let text = read(task, "status").ok()?;
    let bytes = |name| field(&text, name)?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    Some(Status {
        name: field(&text, "Name")?.to_owned(),
        process: field(&text, "Tgid")?.parse().ok()?,
        now: Memory { resident_bytes: bytes("VmRSS")?, virtual_bytes: bytes("VmSize")? },
        anonymous_bytes: bytes("RssAnon"),
        data_bytes: bytes("VmData"),
        peak: Memory { resident_bytes: bytes("VmHWM")?, virtual_bytes: bytes("VmPeak")? },
    })
}

pub fn process_of(task: Pid) -> Option<Pid> {
    field(&read(task, "status").ok()?, "Tgid")?.parse().ok()
}

/// The process's id in its own pid namespace, as inside its container.
pub fn innermost_pid(process: Pid) -> Option<Pid> {
    field(&read(process, "status").ok()?, "NStgid")?.rsplit('\t').next()?.parse().ok()
}

/// Whether this process passes `capability` on to the programs that it runs.
pub fn has_ambient_capability(capability: CapabilitySet) -> bool {
    let mask =
        read(OWN, "status").ok().and_then(|text| u64::from_str_radix(field(&text, "CapAmb")?, 16).ok());
    mask.is_some_and(|mask| CapabilitySet::from_bits_retain(mask).contains(capability))
}
