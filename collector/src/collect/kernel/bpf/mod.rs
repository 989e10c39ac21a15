//! The `ebpf` backend. Its probes are attached to files once for all sessions, and its program ignores every
//! task that does not descend from a session's root.
//!
//! `programs` are written with `assembler` and loaded through `sys`. They fill the `ring`, which
//! `backend` empties.

mod assembler;
mod backend;
mod programs;
mod ring;
mod sys;

pub use backend::Bpf;
