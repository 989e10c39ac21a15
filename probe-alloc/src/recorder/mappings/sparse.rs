//! The mappings with `MAP_NORESERVE`, and which of their pages are resident.

use std::ops::Range;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use super::ranges::Ranges;
use crate::recorder::arch::Syscall;
use crate::recorder::os::pages::page_bytes;
use crate::recorder::os::sys;
use crate::recorder::transport::connection;

/// The kernel tells about one page in each byte. A longer range gets a buffer that is not on the stack.
const SMALL_BUFFER_BYTES: usize = 256;
const LARGE_BUFFER_BYTES: usize = 64 << 10;

/// The work that may still go into searches which are not strictly needed, in pages. It starts with enough
/// for 64 GiB. A clock would bound the work better, but would give other figures in each run.
static ALLOWANCE: AtomicI64 = AtomicI64::new(1 << 24);
const ALLOWANCE_PER_CALL: i64 = 1024;
/// Reporting one run of pages is about as much work as searching this many pages.
const COST_OF_RUN: i64 = 256;

static ALL: Ranges = Ranges::new();
/// Those that are writable. The others can be vast, and are never searched for pages.
static WRITABLE: Ranges = Ranges::new();

/// A range that a set has no room for is a loss, which makes the recording incomplete.
fn check(outcome: Option<()>) {
    if let Some(shared) = connection::current().filter(|_| outcome.is_none()) {
        shared.header.drops.fetch_add(1, Relaxed);
    }
}

/// What kind of memory an address is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    NotSparse,
    Reserved,
    Writable,
}

pub fn kind_at(address: u64) -> Kind {
    let is_in = |set: &Ranges| set.within(address..address.saturating_add(1)).next().is_some();
    match is_in(&WRITABLE) {
        true => Kind::Writable,
        false if is_in(&ALL) => Kind::Reserved,
        false => Kind::NotSparse,
    }
}

/// Notes what the range now holds.
pub fn replace(range: Range<u64>, kind: Kind) {
    for (set, holds_it) in [(&ALL, kind != Kind::NotSparse), (&WRITABLE, kind == Kind::Writable)] {
        check(set.remove(range.clone()));
        if holds_it {
            check(set.insert(range.clone()));
        }
    }
}

/// Notes a change of protection, and returns whether it has made a sparse mapping writable.
pub fn protect(range: Range<u64>, is_writable: bool) -> bool {
    check(WRITABLE.remove(range.clone()));
    let opened = ALL.within(range).filter(|_| is_writable);
    opened.map(|part| check(WRITABLE.insert(part))).count() > 0
}

pub fn has_writable(range: Range<u64>) -> bool {
    WRITABLE.within(range).next().is_some()
}

/// Whether this call of the program's can afford a search of all sparse mappings.
pub fn may_search_all() -> bool {
    has_writable(0..u64::MAX) && ALLOWANCE.fetch_add(ALLOWANCE_PER_CALL, Relaxed) > 0
}

/// Calls `found` with each run of resident pages in the writable sparse mappings within `range`.
pub fn for_each_touched(range: Range<u64>, mut found: impl FnMut(Range<u64>)) {
    for part in WRITABLE.within(range) {
        let mut cost = COST_OF_RUN + ((part.end - part.start) / page_bytes() as u64) as i64;
        for_each_resident(part, &mut |run| {
            cost += COST_OF_RUN;
            found(run);
        });
        ALLOWANCE.fetch_sub(cost, Relaxed);
    }
}

/// Calls `found` with each run of resident pages in `range`.
#[inline(never)]
pub fn for_each_resident(range: Range<u64>, found: &mut dyn FnMut(Range<u64>)) {
    let is_long = (range.end - range.start) / page_bytes() as u64 > 16 * SMALL_BUFFER_BYTES as u64;
    let Some(large) = is_long.then(|| sys::map(LARGE_BUFFER_BYTES)).flatten() else {
        return search(range, &mut [0; SMALL_BUFFER_BYTES], found);
    };
    // SAFETY: the mapping has that length, and is used only here, before it is unmapped.
    unsafe {
        search(range, std::slice::from_raw_parts_mut(large.as_ptr(), LARGE_BUFFER_BYTES), found);
        sys::unmap(large, LARGE_BUFFER_BYTES);
    }
}

fn search(Range { mut start, end }: Range<u64>, buffer: &mut [u8], found: &mut dyn FnMut(Range<u64>)) {
    let (page, mut most, mut run) = (page_bytes() as u64, buffer.len(), 0..0);
    let mut finish =
        |run: Range<u64>| Some(run).filter(|run| !run.is_empty()).into_iter().for_each(&mut *found);
    while start < end {
        let count = most.min(((end - start).div_ceil(page)) as usize);
        let Some(states) = buffer.get_mut(..count) else { return };
        let arguments = [start as usize, count * page as usize, states.as_mut_ptr() as usize];
        // SAFETY: the call writes one byte for each of `count` pages.
        if unsafe { sys::call(Syscall::MINCORE, arguments) }.is_err() {
            // A bare system call has unmapped some of these pages, so the others are asked for in parts.
            (start, most) = if count == 1 { (start + page, 1) } else { (start, count / 2) };
            continue;
        }
        let is_resident = |state: u8| state & 1 != 0;
        // Most of a vast mapping is untouched, and this test runs on many bytes at once.
        if is_resident(states.iter().fold(0, |any, state| any | state)) {
            let addresses = (start..).step_by(page as usize);
            for (address, _) in addresses.zip(&*states).filter(|&(_, &state)| is_resident(state)) {
                if run.end != address {
                    finish(std::mem::replace(&mut run, address..address));
                }
                run.end = address + page;
            }
        }
        (start, most) = (start + count as u64 * page, (most * 2).min(buffer.len()));
    }
    finish(run);
}
