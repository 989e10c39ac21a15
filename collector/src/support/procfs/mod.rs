//! All access to `/proc` goes through this module. A task is a process or one of its threads.
//!
//! A task can end at any moment, so what cannot be read is `None` or empty rather than an error.

mod files;
mod limits;
mod lists;
mod memory;
mod paths;
mod stat;
mod status;

pub use files::{duplicate, open_mapped};
pub use limits::{address_room, largest_file, memory_room};
pub use lists::{children, descendants, mapped_code, processes, threads};
pub use memory::{AddressSpace, Mapping, Touches, maps, marks_touched_pages, page_bytes};
pub use paths::{
    DELETED_SUFFIX, descriptors, executable, exists, folder, own_fd_path, pid_namespace, seen_from,
};
pub use stat::{LastRun, ThreadState, has_reaped_no_child, last_run, start_time, thread_state};
pub use status::{
    Memory, Status, has_ambient_capability, has_shadow_stack, innermost_pid, keeps_peaks, process_of,
    seccomp_filters, status, tracer_of,
};

/// The id of a process or thread.
pub type Pid = u32;

/// The running kernel's version, as `uname -r` prints it.
pub fn kernel_release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

/// The setting of Yama that says whom a user may ptrace: 0 for any of their own processes, and 3 for none.
pub fn ptrace_scope() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}
