//! The builtin recorder: a ring in shared memory, written by the shim or by `LockedAllocator`.

mod reader;
mod ring;
mod run;
pub mod shim;

#[cfg(fuzzing)]
pub use reader::Reader;
pub use run::record;
