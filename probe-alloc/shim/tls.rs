//! The shim's per-thread storage.
//!
//! In a shared library, `thread_local!` goes through `__tls_get_addr`, which can call `malloc` after
//! a `dlopen`. A preloaded library may use a fixed offset from the thread pointer instead. An attached one
//! adds the offset to the address of the thread's [block](crate::thread_blocks).

use crate::recorder::thread::Thread;

/// Declares a function that gives this thread's value. The type must be valid when zeroed, and not `Sync`.
macro_rules! zeroed_thread_local {
    ($visibility:vis fn $name:ident() -> $type:ty, $symbol:literal) => {
        std::arch::global_asm!(
            r#".pushsection .tbss, "awT", "nobits""#,
            ".balign 16",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ":"),
            ".zero {size}",
            ".popsection",
            size = const size_of::<$type>(),
        );

        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            #[cfg(not(attached))]
            let value = crate::recorder::arch::address_of_thread_local!($symbol) as *const $type;
            #[cfg(attached)]
            let value = {
                // SAFETY: every way into an attached shim passes the gate, which gives the thread its block.
                let locals = unsafe { crate::thread_blocks::own_locals() };
                (locals + crate::recorder::arch::offset_of_thread_local!($symbol)) as *const $type
            };
            // SAFETY: zeros are valid, the value lasts as long as its thread, and it cannot be sent to another.
            unsafe { &*value }
        }
    };
}
pub(crate) use zeroed_thread_local;

zeroed_thread_local!(pub fn thread() -> Thread, "alloc_flame_thread");

/// Where the [`Thread`] lies among the thread-locals of an attached shim.
pub fn offset_of_thread() -> usize {
    #[cfg(attached)]
    return crate::recorder::arch::offset_of_thread_local!("alloc_flame_thread") as usize;
    #[cfg(not(attached))]
    0
}
