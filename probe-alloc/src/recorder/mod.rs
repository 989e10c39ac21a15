//! The recorder: it unwinds stacks, and reports allocator calls to the collector's streams and through the
//! probes.
//!
//! It is compiled into this crate and into the preload shim, which a bare `rustc` call builds, so it
//! uses nothing outside itself but std. It runs inside an allocator, so it never allocates from one
//! (its tables are `mmap`ed), never panics, has no thread-local with `Drop`, and takes no lock.
//!
//! ```text
//!   abi ───┬─> builtin ─┬─> workspace ─┬─> transport ─┬─> wire
//!   calls ─┤            │              ├─> describe   │
//!          └─> probes ──┘              └─> unwind ────┴─> os ─> arch
//! ```
//!
//! Under `--sample`, `calls` first asks `sample` whether a call is picked. `mappings` does for `mmap` and its
//! relatives what `calls` does for an allocator.

pub mod abi;
pub mod arch;
pub mod builtin;
pub mod calls;
mod describe;
pub mod mappings;
pub mod os;
pub mod probes;
pub mod process;
pub mod sample;
mod table;
pub mod thread;
pub mod transport;
mod unwind;
pub mod usdt;
pub mod wire;
pub mod workspace;
