//! Tracing through the kernel. That takes root, so a helper process does it: this same executable,
//! under sudo if need be. It attaches the probes and sends their hits down a pipe. Commands, debug
//! info and output files stay with the user's process. When the pipe closes, for whatever reason,
//! the helper removes its probes and exits.
//!
//! ```text
//!   the user's process                 the helper
//!   privilege, client  ── protocol ──  serve ─> bpf or perf ─> uprobe, register
//! ```
//!
//! Both sides name what is traced as a `probed_file` or a `running` process.

mod bpf;
mod client;
mod perf;
mod privilege;
mod probed_file;
mod protocol;
pub mod register;
mod running;
mod serve;
mod uprobe;

pub use client::{Helper, Session};
pub use privilege::Privilege;
pub use probed_file::ProbedFile;
pub use protocol::{HELPER_COMMAND, Method, Scope};
pub use running::RunningProcess;
pub use serve::serve;
pub use uprobe::has_semaphore_support;
