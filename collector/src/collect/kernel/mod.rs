//! Tracing through the kernel. That takes root, so a helper process does it: this same executable,
//! under sudo if need be. It attaches the probes and sends their hits down a pipe. Commands, debug
//! info and output files stay with the user's process. When the pipe closes, for whatever reason,
//! the helper removes its probes and exits.

mod bpf;
mod client;
mod perf;
mod privilege;
mod protocol;
pub mod register;
mod running;
mod serve;
mod sites;
mod uprobe;

pub use client::{Helper, Session};
pub use privilege::Privilege;
pub use protocol::{Method, Scope};
pub use running::Running;
pub use serve::serve;
pub use sites::Sites;

/// The hidden command that runs [`serve`].
const HELPER_COMMAND: &str = "__trace-helper";
