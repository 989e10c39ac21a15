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
    /// The high-water marks since the process last called `exec`. Unless the kernel [`keeps_peaks`], this is `now`.
    pub peak: Memory,
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// Returns `None` once the task is exiting and has released its memory.
pub fn status(task: Pid) -> Option<Status> {
    let text = read(task, "status").ok()?;
    let bytes = |name| field(&text, name)?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    let now = Memory { resident_bytes: bytes("VmRSS")?, virtual_bytes: bytes("VmSize")? };
    let peak = bytes("VmHWM").zip(bytes("VmPeak"));
    Some(Status {
        name: field(&text, "Name")?.to_owned(),
        process: field(&text, "Tgid")?.parse().ok()?,
        now,
        anonymous_bytes: bytes("RssAnon"),
        data_bytes: bytes("VmData"),
        peak: peak.map_or(now, |(resident_bytes, virtual_bytes)| Memory { resident_bytes, virtual_bytes }),
    })
}

/// Whether the kernel keeps high-water marks of memory. gVisor does not.
pub fn keeps_peaks() -> bool {
    read(OWN, "status").is_ok_and(|text| field(&text, "VmHWM").is_some())
}

pub fn process_of(task: Pid) -> Option<Pid> {
    field(&read(task, "status").ok()?, "Tgid")?.parse().ok()
}

/// The process's id in its own pid namespace, as inside its container.
pub fn innermost_pid(process: Pid) -> Option<Pid> {
    field(&read(process, "status").ok()?, "NStgid")?.rsplit('\t').next()?.parse().ok()
}

/// The task that traces this one, if any.
pub fn tracer_of(task: Pid) -> Option<Pid> {
    field(&read(task, "status").ok()?, "TracerPid")?.parse().ok().filter(|&tracer| tracer != 0)
}

/// How many seccomp filters the thread has. `None` if it is under seccomp and the kernel does not say.
pub fn seccomp_filters(thread: Pid) -> Option<u32> {
    let text = read(thread, "status").ok()?;
    match field(&text, "Seccomp") {
        None | Some("0") => Some(0),
        Some(_) => field(&text, "Seccomp_filters")?.parse().ok().filter(|&count| count > 0),
    }
}

/// Whether the processor holds the thread's return addresses against a copy of its own.
pub fn has_shadow_stack(thread: Pid) -> bool {
    read(thread, "status")
        .is_ok_and(|text| field(&text, "x86_Thread_features").is_some_and(|it| it.contains("shstk")))
}

/// Whether this process passes `capability` on to the programs that it runs.
pub fn has_ambient_capability(capability: CapabilitySet) -> bool {
    let mask =
        read(OWN, "status").ok().and_then(|text| u64::from_str_radix(field(&text, "CapAmb")?, 16).ok());
    mask.is_some_and(|mask| CapabilitySet::from_bits_retain(mask).contains(capability))
}
