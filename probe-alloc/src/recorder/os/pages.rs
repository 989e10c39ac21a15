//! The size of a page, and changing what may be done with pages.

use std::ops::Range;

use super::sys::{self, Auxiliary};
use crate::recorder::arch::Syscall;

#[allow(dead_code, reason = "only the shim uses it")]
pub const PROT_NONE: usize = 0;
#[allow(dead_code, reason = "only the shim uses it")]
pub const PROT_EXEC: usize = 4;
pub use sys::{PROT_READ, PROT_READ_WRITE};

/// The size of this kernel's pages.
pub fn page_bytes() -> usize {
    sys::auxiliary(Auxiliary::PageBytes).unwrap_or(sys::PAGE_BYTES) as usize
}

/// Sets the access to every page that holds some of `bytes`.
///
/// # Safety
/// Nothing may use those pages in a way that `access` forbids, unless the fault is handled.
pub unsafe fn protect(bytes: Range<usize>, access: usize) -> Option<()> {
    let start = bytes.start & !(page_bytes() - 1);
    // SAFETY: `mprotect` changes no contents, and the pages keep the access that their users need.
    unsafe { sys::call(Syscall::MPROTECT, [start, bytes.end - start, access]) }.ok().map(drop)
}
