//! One recording, from its start to its end.
//!
//! A `mode` says what to record. The `tracer` runs a command in it, with the builtin recorder or through
//! the `kernel_tracer`. `attach` joins a running process, and `file` reads another tool's recording by way
//! of a `spool`. Each feeds a `collector`, which also makes the snapshots that the `schedule` asks for.

mod attach;
mod collector;
mod file;
mod kernel_tracer;
mod mode;
mod schedule;
mod spool;
mod sudo;
mod tracer;

pub use attach::{attach, backend_for};
pub use collector::Collector;
pub use file::read_recording;
pub use mode::{Backend, Mode};
pub use schedule::{Plan, Requests, RunningProfile};
#[cfg(fuzzing)]
pub use spool::Spool;
pub use tracer::Tracer;
