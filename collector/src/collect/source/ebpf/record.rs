//! The one record that the BPF program writes for each hit.

use std::time::Duration;

use crate::collect::source::probe::Arguments;

/// The kernel's `struct bpf_pidns_info`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TaskIds {
    pub tid: u32,
    /// The kernel leaves it 0 for a task in another pid namespace.
    pub pid: u32,
}

impl TaskIds {
    pub fn known_pid(self) -> Option<u32> {
        Some(self.pid).filter(|&pid| pid != 0)
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Record {
    pub session: u32,
    /// An index into `Probe::ALL`, or `u32::MAX` in a [summary](Self::summary).
    pub probe: u32,
    pub task: TaskIds,
    /// In a thread's first record, the thread that started it.
    pub parent: TaskIds,
    pub arguments: Arguments,
}

pub type RecordBytes = [u8; size_of::<Record>()];

impl Record {
    pub fn from_bytes(bytes: RecordBytes) -> Self {
        // SAFETY: the sizes are equal and every field is an integer, so any bytes are a valid record.
        unsafe { std::mem::transmute(bytes) }
    }

    pub fn into_bytes(self) -> RecordBytes {
        // SAFETY: a record has no padding: six 32-bit fields come before the 64-bit ones.
        unsafe { std::mem::transmute(self) }
    }

    /// A record that stands for no probe. It says that all of a session's hits up to `time` have been sent,
    /// and how many operations and descriptions were dropped.
    pub fn summary(lost_operations: u64, lost_descriptions: u64, time: Duration) -> Self {
        let arguments = [lost_operations, lost_descriptions, time.as_nanos() as u64, 0, 0, 0];
        Self { probe: u32::MAX, arguments, ..Self::default() }
    }
}
