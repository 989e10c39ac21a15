//! Where a block was made and freed, told as it happens or only once there is an error.
//!
//! Where the recorder sees every call to `malloc`, the collector has each block's stack already. A free
//! then only leaves its innermost frames here, for as long as its block can be in quarantine. That takes a
//! fraction of the time of naming the whole stack, which is new far more often than an allocation's.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::quarantine;
use super::report::address;
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::guard::{GuardReport, Layout};
use crate::recorder::workspace::{self, Workspace};
use crate::recorder::{arch, builtin, process};
use crate::tls;

/// With the shim's own, of which there are up to three. A record then fills two cache lines.
const FRAMES: usize = 15;
/// A block's is still there as it leaves the quarantine.
const RECORDS: usize = quarantine::MAX_BLOCKS + 1024;

/// A block, and its free's return addresses from the innermost, up to a 0.
#[repr(C, align(64))]
pub struct Record(AtomicUsize, [AtomicU64; FRAMES]);

static FREES: [Record; RECORDS] =
    [const { Record(AtomicUsize::new(0), [const { AtomicU64::new(0) }; FRAMES]) }; RECORDS];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static HAS_OWN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

pub fn note_own_allocator() {
    HAS_OWN_ALLOCATOR.store(true, Relaxed);
}

#[inline(always)]
pub fn is_told_late() -> bool {
    process::is_hooked_at(Hook::Malloc) && !HAS_OWN_ALLOCATOR.load(Relaxed)
}

/// Takes the place of the oldest.
#[inline(always)]
pub fn new_record() -> &'static Record {
    let number = COUNT.fetch_add(1, Relaxed);
    let next = std::ptr::from_ref(&FREES[(number + 2) % RECORDS]);
    (0..2).for_each(|line| arch::prefetch_to_write(next.wrapping_byte_add(64 * line)));
    let record = &FREES[number % RECORDS];
    record.set_block(0);
    record
}

impl Record {
    /// Call it once the free has proved right.
    #[inline(always)]
    pub fn set_block(&self, pointer: usize) {
        self.0.store(pointer, Relaxed);
    }

    /// Keeps the stack of the function that this is inlined into.
    #[inline(always)]
    pub fn keep_stack(&self) {
        let (thread, registers) = (tls::thread(), arch::registers());
        let count = workspace::with_kept(thread, |Workspace { walker, line, .. }| {
            // SAFETY: the registers are those of the function that this is inlined into.
            Some(unsafe { walker.innermost(registers, &thread.bounds, line, &self.1) })
        });
        self.1.get(count.unwrap_or(0)).inspect(|end| end.store(0, Relaxed));
        registers.outlive_call();
    }
}

/// Tells the collector of a block's free, if that is still known.
#[cold]
pub fn tell_free(pointer: usize, layout: Option<Layout>) {
    let count = COUNT.load(Relaxed);
    let mut latest_first =
        (count.saturating_sub(RECORDS)..count).rev().map(|number| &FREES[number % RECORDS]);
    let Some(Record(_, stored)) = latest_first.find(|record| record.0.load(Relaxed) == pointer) else {
        return;
    };
    let mut addresses = stored.each_ref().map(|address| address.load(Relaxed));
    let depth = addresses.iter().position(|&address| address == 0).unwrap_or(FRAMES);
    addresses[..depth].reverse();
    let report = GuardReport::Freed { pointer: address(pointer), layout, has_zones: true };
    builtin::report_with_frames(tls::thread(), report, &addresses[..depth]);
}
