//! Watches an `operator new` that throws, in a process that the shim was attached to.
//!
//! The program's unwinder does not know an attached shim, so no exception may pass through its frames. The
//! call goes to the `nothrow` form first. Only if that fails does the function itself run, by a jump.

use std::mem::{offset_of, transmute};

use super::calls::{self, Patch};
use crate::recorder::sample;
use crate::{gate, tls};

/// # Safety
/// Only a general stub may jump here, with arguments that are valid for its function.
#[unsafe(naked)]
pub unsafe extern "C" fn handle() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi",
        "push rsi",
        "push r11",
        ".cfi_adjust_cfa_offset 24",
        "mov rdx, r11",
        "call {without_throwing}",
        "pop r11",
        "pop rsi",
        "pop rdi",
        ".cfi_adjust_cfa_offset -24",
        "test rax, rax",
        "jz 2f",
        "ret",
        "2: jmp [r11 + {moved}]",
        ".cfi_endproc",
        without_throwing = sym without_throwing,
        moved = const offset_of!(Patch, moved),
    )
}

/// Returns 0 if the function itself must run. The `nothrow` form may call that, and is then not called again.
///
/// # Safety
/// `patch.real` must be the `nothrow` form, and the arguments must be valid for it.
unsafe extern "C" fn without_throwing(size: usize, alignment: usize, patch: &Patch) -> usize {
    let Some(_inside) = gate::enter().filter(|_| !tls::thread().is_muted.get()) else { return 0 };
    // SAFETY: the function takes these arguments, and never reads its `nothrow_t`.
    let make = |_| unsafe {
        let block =
            transmute::<calls::Real, extern "C" fn(usize, usize) -> usize>(patch.real)(size, alignment);
        (block, (block, size))
    };
    match sample::is_asked_for() {
        true => calls::watch::<true>((patch, patch.level), (0, size), 0, make),
        false => calls::watch::<false>((patch, patch.level), (0, size), 0, make),
    }
}
