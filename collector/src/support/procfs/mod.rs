//! All access to `/proc` goes through this module. A task is a process or one of its threads.
//!
//! A task can end at any moment, so what cannot be read is `None` or empty rather than an error.

mod lists;
mod memory;
mod paths;
mod stat;
mod status;

pub use lists::{children, descendants, mapped_code, processes, threads};
pub use memory::{AddressSpace, Mapping, Touches, page_bytes};
pub use paths::{DELETED_SUFFIX, descriptors, executable, exists, own_fd_path, pid_namespace, seen_from};
pub use stat::{ThreadState, has_reaped_no_child, start_time, thread_state};
pub use status::{Memory, Status, has_ambient_capability, innermost_pid, process_of, status};

/// The id of a process or thread.
pub type Pid = u32;

/// The running kernel's version, as `uname -r` prints it.
pub fn kernel_release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}
