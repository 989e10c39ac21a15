//! Sources: each turns one kind of recording into events and a [`Trace`](crate::collect::event::Trace).

pub mod bpftrace;
pub mod builtin;
pub mod ebpf;
pub mod lines;
pub mod perf_data;
pub mod perf_script;
pub mod probe;
mod records;
mod stack_ids;

/// `probe-alloc`'s own definition of its records.
#[allow(dead_code, reason = "the writing half is the traced process's")]
mod wire {
    include!(env!("WIRE_SOURCE"));
}
