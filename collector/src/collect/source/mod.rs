//! Sources: each turns one kind of recording into events and a [`Trace`](crate::collect::event::Trace).

pub mod bpftrace;
pub mod builtin;
mod descriptions;
pub mod ebpf;
pub mod lines;
pub mod perf_data;
pub mod perf_script;
pub mod probe;

use crate::collect::event::Process;
use crate::profile;

/// `probe-alloc`'s own definition of what it sends.
#[allow(dead_code, reason = "the encoding half is the traced process's")]
mod wire {
    pub mod description {
        include!(concat!(env!("WIRE_FOLDER"), "/description.rs"));
    }
    pub mod entry {
        include!(concat!(env!("WIRE_FOLDER"), "/entry.rs"));
    }
    pub use crate::collect::event::{guard, inspect, sample};
    pub mod shared {
        include!(concat!(env!("WIRE_FOLDER"), "/shared.rs"));
    }
}

/// Why a program is refused under `--sample`.
pub fn cannot_sample(program: impl std::fmt::Display) -> String {
    format!("{program} is built with a probe-alloc that cannot sample; upgrade that, or leave out --sample")
}

/// A process that has said where it intercepts allocations.
fn process_under(hook: wire::description::Hook, pid: u32) -> Process {
    use wire::description::Hook::{Allocator, Bypassed};
    let stored = if hook == Allocator { profile::Hook::Allocator } else { profile::Hook::Malloc };
    Process { pid: Some(pid), hook: Some(stored), is_hidden: hook == Bypassed, ..Process::default() }
}
