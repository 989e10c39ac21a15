//! The shim's per-thread storage.
//!
//! In a shared library, `thread_local!` goes through `__tls_get_addr`, which can call `malloc` after
//! a `dlopen`. A preloaded library may use a fixed offset from the thread pointer instead.

use crate::recorder::arch::address_of_thread_local;
use crate::recorder::thread::Thread;

std::arch::global_asm!(
    r#".pushsection .tbss, "awT", "nobits""#,
    ".balign 16",
    ".globl alloc_flame_thread",
    ".hidden alloc_flame_thread",
    "alloc_flame_thread:",
    ".zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

#[inline(always)]
pub fn thread() -> &'static Thread {
    let thread = address_of_thread_local!("alloc_flame_thread") as *const Thread;
    // SAFETY: zeros are a valid `Thread`, it lasts as long as its thread, and a `&Thread` cannot be
    // sent to another.
    unsafe { &*thread }
}
