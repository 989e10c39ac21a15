//! Sources: each turns one kind of recording into events and a [`Trace`](crate::collect::event::Trace).

pub mod bpftrace;
pub mod builtin;
mod descriptions;
pub mod ebpf;
mod held_files;
pub mod lines;
pub mod perf_data;
pub mod perf_script;
pub mod probe;

use probe_alloc::wire;

use crate::collect::event::Process;
use crate::profile;

/// Says that `program` and this collector do not understand each other, and what to do about it.
pub fn other_version(program: impl std::fmt::Display) -> String {
    format!(
        "{program} is built with another version of probe-alloc than this alloc-flame; run `cargo update -p probe-alloc`, and install the alloc-flame of the same release"
    )
}

/// A process that has reported `hook` as the place where it intercepts allocations.
fn process_under(hook: wire::description::Hook, pid: u32) -> Process {
    use wire::description::Hook::{Allocator, Bypassed};
    let stored = if hook == Allocator { profile::Hook::Allocator } else { profile::Hook::Malloc };
    Process { pid: Some(pid), hook: Some(stored), is_hidden: hook == Bypassed, ..Process::default() }
}
