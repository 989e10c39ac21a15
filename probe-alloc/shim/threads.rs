//! The shim's per-thread storage, and the record of which thread started which.

use std::ffi::c_int;

use crate::next::{self, Pointer, ThreadStart};
use crate::trace::thread::Thread;
use crate::trace::wire::hook;
use crate::trace::{Output, announce, process, sys};

// In a shared library, `thread_local!` goes through `__tls_get_addr`, which can call `malloc`
// after a `dlopen`. A preloaded library may use a fixed offset from the thread pointer instead.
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
pub fn current_thread() -> &'static Thread {
    let thread: *const Thread;
    // SAFETY: this is the initial-exec access to the storage above. Zeros are a valid `Thread`,
    // it lasts as long as its thread, and a `&Thread` cannot be sent to another.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "mov {0}, fs:[0]",
            "add {0}, [rip + alloc_flame_thread@GOTTPOFF]",
            out(reg) thread,
            options(pure, nomem, nostack)
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:alloc_flame_thread",
            "ldr {1}, [{1}, :gottprel_lo12:alloc_flame_thread]",
            "add {0}, {0}, {1}",
            out(reg) thread,
            out(reg) _,
            options(pure, nomem, nostack)
        );
        &*thread
    }
}

/// Makes this thread known even if it never allocates, since it may start one that does.
pub fn introduce() {
    if Output::Ring.is_heard() {
        announce::ensure_introduced(current_thread(), Output::Ring);
    }
    if Output::Probes.is_heard() && process::hook() != hook::ALLOCATOR {
        announce::ensure_introduced(current_thread(), Output::Probes);
    }
}

struct Launch {
    start: ThreadStart,
    argument: Pointer,
    parent: u32,
}

unsafe extern "C" fn launch(parcel: Pointer) -> Pointer {
    // SAFETY: `pthread_create` below made the parcel, with the real `malloc`, for this call alone.
    unsafe {
        let Launch { start, argument, parent } = parcel.cast::<Launch>().read();
        if let Some(next) = next::get() {
            (next.free)(parcel);
        }
        current_thread().parent.set(parent);
        introduce();
        start(argument)
    }
}

/// # Safety
/// As for libc's `pthread_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(
    id: Pointer,
    attributes: Pointer,
    start: ThreadStart,
    argument: Pointer,
) -> c_int {
    const EAGAIN: c_int = 11;
    let Some((next, create)) = next::get().and_then(|next| Some((next, next.pthread_create?))) else {
        return EAGAIN;
    };
    introduce();
    // SAFETY: the caller's promise. The parcel is large enough, and is freed once: here or by `launch`.
    unsafe {
        let parcel = (next.malloc)(size_of::<Launch>());
        if parcel.is_null() {
            return EAGAIN;
        }
        parcel.cast::<Launch>().write(Launch { start, argument, parent: sys::thread_id() });
        let status = create(id, attributes, launch, parcel);
        if status != 0 {
            (next.free)(parcel);
        }
        status
    }
}
