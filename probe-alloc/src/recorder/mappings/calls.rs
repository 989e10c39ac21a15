//! The stand-ins for `mmap` and its relatives. Each has the contract of libc's function, passes its call on,
//! and reports what that has changed. Pointers are plain addresses here, since none is ever followed.

use std::ffi::{CStr, c_int};
use std::mem::transmute;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::sparse::{self, Kind};
use super::{is_wanted, report, report_touches, report_touches_before_loss};
use crate::recorder::abi::Host;
use crate::recorder::arch::Syscall;
use crate::recorder::os::pages::page_bytes;
use crate::recorder::os::sys::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE};
use crate::recorder::thread::AtEnd;
use crate::recorder::wire::mapping::Change;

const FAILED: usize = usize::MAX;
const PROT_WRITE: c_int = 0x2;
/// `PROT_READ`, `PROT_WRITE` and `PROT_EXEC`.
const ANY_ACCESS: c_int = 0x7;
/// `MAP_GROWSDOWN` and `MAP_STACK`. std passes the second for each thread's signal stack.
const STACK_FLAGS: usize = 0x100 | 0x2_0000;
const MREMAP_FIXED: c_int = 2;
const MREMAP_DONTUNMAP: c_int = 4;
/// `MADV_DONTNEED`, `MADV_REMOVE` and `MADV_DONTNEED_LOCKED`, after which the pages are gone.
const DISCARDING_ADVICE: [c_int; 3] = [4, 9, 24];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Mmap,
    Munmap,
    Mremap,
    Mprotect,
    Madvise,
    Brk,
    Sbrk,
}

static REAL: [AtomicUsize; Function::ALL.len()] = [const { AtomicUsize::new(0) }; Function::ALL.len()];

impl Function {
    pub const ALL: [Self; 7] =
        [Self::Mmap, Self::Munmap, Self::Mremap, Self::Mprotect, Self::Madvise, Self::Brk, Self::Sbrk];

    pub fn name(self) -> &'static CStr {
        [c"mmap", c"munmap", c"mremap", c"mprotect", c"madvise", c"brk", c"sbrk"][self as usize]
    }

    /// The address of the function that the stand-in passes its calls on to, or 0.
    pub fn real(self) -> usize {
        REAL[self as usize].load(Relaxed)
    }

    /// # Safety
    /// `address` must be that of a function with the contract of libc's, which stays loaded.
    pub unsafe fn set_real(self, address: usize) {
        REAL[self as usize].store(address, Relaxed);
    }
}

/// The whole pages that the kernel takes a call's arguments for. `None` if it refuses those.
fn pages(start: usize, length: usize) -> Option<Range<u64>> {
    let end = start.checked_add(length.checked_next_multiple_of(page_bytes())?)?;
    (start.is_multiple_of(page_bytes()) && length > 0).then_some(start as u64..end as u64)
}

/// Notes what `range` now holds. A watched allocator's own mappings need no search for touched pages.
fn note_kind<H: Host>(range: Range<u64>, kind: Kind) {
    let kind = if H::thread().is_muted.get() { Kind::NotSparse } else { kind };
    sparse::replace(range, kind);
    if kind == Kind::Writable {
        H::thread().call_at_end(AtEnd::ReportTouches, report_touches::<H>);
    }
}

/// # Safety
/// The arguments must be valid for `mmap`, and its real function must be set.
pub unsafe extern "C" fn mmap<H: Host>(
    hint: usize,
    length: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> usize {
    type Real = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;
    // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
    let real = || unsafe {
        transmute::<usize, Real>(Function::Mmap.real())(hint, length, access, flags, file, offset)
    };
    if !is_wanted::<H>() {
        return real();
    }
    let has = |flag| flags as usize & flag != 0;
    pages(hint, length).filter(|_| has(MAP_FIXED)).into_iter().for_each(report_touches_before_loss::<H>);
    let start = real();
    let Some(range) = pages(start, length).filter(|_| start != FAILED) else { return start };
    let (change, kind) = match (access & PROT_WRITE != 0, has(MAP_NORESERVE)) {
        _ if !has(MAP_ANONYMOUS) || has(STACK_FLAGS) => (Change::Unmapped, Kind::NotSparse),
        (true, false) => (Change::Mapped, Kind::NotSparse),
        (false, false) => (Change::Reserved, Kind::NotSparse),
        (true, true) => (Change::MappedSparse, Kind::Writable),
        (false, true) => (Change::ReservedSparse, Kind::Reserved),
    };
    note_kind::<H>(range.clone(), kind);
    report::<H>(change, range);
    start
}

/// # Safety
/// The arguments must be valid for `munmap`, and its real function must be set.
pub unsafe extern "C" fn munmap<H: Host>(start: usize, length: usize) -> c_int {
    if is_wanted::<H>()
        && let Some(range) = pages(start, length)
    {
        report_touches_before_loss::<H>(range.clone());
        sparse::replace(range.clone(), Kind::NotSparse);
        report::<H>(Change::Unmapped, range);
    }
    // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
    unsafe {
        transmute::<usize, unsafe extern "C" fn(usize, usize) -> c_int>(Function::Munmap.real())(
            start, length,
        )
    }
}

/// `mremap` is variadic in C, but both supported processors pass `target` as they would a fixed argument.
///
/// # Safety
/// The arguments must be valid for `mremap`, and its real function must be set.
pub unsafe extern "C" fn mremap<H: Host>(
    start: usize,
    length: usize,
    new_length: usize,
    flags: c_int,
    target: usize,
) -> usize {
    type Real = unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize;
    // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
    let real = || unsafe {
        transmute::<usize, Real>(Function::Mremap.real())(start, length, new_length, flags, target)
    };
    let Some(old) = is_wanted::<H>().then(|| pages(start, length)).flatten() else { return real() };
    let (kind, keeps_old) = (sparse::kind_at(old.start), flags & MREMAP_DONTUNMAP != 0);
    // Pages that only move are found later, and a search at each step of a growing mapping would be slow.
    let cut_off = old.start.saturating_add(pages(0, new_length).map_or(0, |kept| kept.end))..old.end;
    let replaced = pages(target, new_length).filter(|_| flags & MREMAP_FIXED != 0);
    replaced
        .into_iter()
        .chain([cut_off])
        .filter(|lost| !lost.is_empty())
        .for_each(report_touches_before_loss::<H>);
    sparse::replace(old.clone(), Kind::NotSparse);
    report::<H>(Change::Moving, old.clone());

    let new_start = real();
    let new = pages(new_start, new_length).filter(|_| new_start != FAILED);
    let is_copy = keeps_old && new.is_some();
    if is_copy {
        note_kind::<H>(old.clone(), kind);
    }
    let now = new.unwrap_or(old);
    note_kind::<H>(now.clone(), kind);
    report::<H>(if is_copy { Change::Copied } else { Change::Moved }, now);
    new_start
}

/// The part of `range` before its first unmapped page, if it has both. `mprotect` changes that part, and then
/// fails.
fn before_gap(range: Range<u64>) -> Option<Range<u64>> {
    const MS_ASYNC: usize = 1;
    let (start, page) = (range.start, page_bytes() as u64);
    let are_mapped = |count| {
        // SAFETY: with this flag the call only checks that the pages are mapped.
        unsafe { sys::call(Syscall::MSYNC, [start as usize, (count * page) as usize, MS_ASYNC]) }.is_ok()
    };
    let (mut mapped, mut too_many) = (0, Some((range.end - start) / page).filter(|&all| !are_mapped(all))?);
    while mapped + 1 < too_many {
        let middle = mapped.midpoint(too_many);
        *if are_mapped(middle) { &mut mapped } else { &mut too_many } = middle;
    }
    (mapped > 0).then_some(start..start + mapped * page)
}

/// Memory that was written and is then made read-only, as a JIT's code is, goes on counting.
///
/// # Safety
/// The arguments must be valid for `mprotect`, and its real function must be set.
pub unsafe extern "C" fn mprotect<H: Host>(start: usize, length: usize, access: c_int) -> c_int {
    type Real = unsafe extern "C" fn(usize, usize, c_int) -> c_int;
    // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
    let status = unsafe { transmute::<usize, Real>(Function::Mprotect.real())(start, length, access) };
    let is_reported = is_wanted::<H>() && !H::thread().is_muted.get();
    let asked = is_reported.then(|| pages(start, length)).flatten();
    let changed = if status == 0 { asked } else { asked.and_then(before_gap) };
    let Some(range) = changed else { return status };
    if access & PROT_WRITE != 0 {
        if sparse::protect(range.clone(), true) {
            H::thread().call_at_end(AtEnd::ReportTouches, report_touches::<H>);
        }
        report::<H>(Change::Opened, range);
        return status;
    }
    let mut holds_data = false;
    if access & ANY_ACCESS != 0 {
        sparse::for_each_resident(range.clone(), &mut |_| holds_data = true);
    }
    if !holds_data {
        report_touches_before_loss::<H>(range.clone());
        sparse::protect(range.clone(), false);
        report::<H>(Change::Closed, range);
    }
    status
}

/// # Safety
/// The arguments must be valid for `madvise`, and its real function must be set.
pub unsafe extern "C" fn madvise<H: Host>(start: usize, length: usize, advice: c_int) -> c_int {
    type Real = unsafe extern "C" fn(usize, usize, c_int) -> c_int;
    let discards = is_wanted::<H>() && DISCARDING_ADVICE.contains(&advice);
    let range =
        discards.then(|| pages(start, length)).flatten().filter(|it| sparse::has_writable(it.clone()));
    range.clone().into_iter().for_each(report_touches_before_loss::<H>);
    // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
    let status = unsafe { transmute::<usize, Real>(Function::Madvise.real())(start, length, advice) };
    range.filter(|_| status == 0).into_iter().for_each(|range| report::<H>(Change::Discarded, range));
    status
}

/// # Safety
/// `increment` must be valid for `sbrk`, and its real function must be set.
unsafe fn real_sbrk(increment: isize) -> usize {
    // SAFETY: the real function is set and has this type.
    unsafe { transmute::<usize, unsafe extern "C" fn(isize) -> usize>(Function::Sbrk.real())(increment) }
}

fn report_break<H: Host>(old: usize, new: usize) {
    if old != new && old != FAILED && new != FAILED && is_wanted::<H>() {
        let change = if old < new { Change::Mapped } else { Change::Unmapped };
        report::<H>(change, old.min(new) as u64..old.max(new) as u64);
    }
}

/// # Safety
/// `increment` must be valid for `sbrk`, and its real function must be set.
pub unsafe extern "C" fn sbrk<H: Host>(increment: isize) -> usize {
    // SAFETY: `real_sbrk` has the same requirements as this function.
    let old = unsafe { real_sbrk(increment) };
    report_break::<H>(old, old.wrapping_add_signed(increment));
    old
}

/// # Safety
/// `end` must be valid for `brk`, and the real `brk` and `sbrk` must be set.
pub unsafe extern "C" fn brk<H: Host>(end: usize) -> c_int {
    // SAFETY: both real functions are set. `brk` has this type, and an increment of 0 changes nothing.
    unsafe {
        let old = real_sbrk(0);
        let status = transmute::<usize, unsafe extern "C" fn(usize) -> c_int>(Function::Brk.real())(end);
        report_break::<H>(old, real_sbrk(0));
        status
    }
}
