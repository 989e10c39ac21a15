//! Keeps the stacks of recent frees, so that they need be sent only once there is an error.
//!
//! Where the recorder sees every call to `malloc`, the collector already has each block's stack. A free then
//! only stores its innermost frames here, for as long as its block can be in quarantine. That is much quicker
//! than sending the whole stack, which is new far more often than an allocation's.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::quarantine;
use super::report::address;
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::guard::{GuardReport, Layout};
use crate::recorder::workspace::{self, Workspace};
use crate::recorder::{arch, builtin, process};
use crate::tls;

/// The frames that are kept, including up to three of the shim's own. A record then fills two cache lines.
const FRAMES: usize = 15;
/// There are enough records for a block's to be still there as the block leaves the quarantine.
const RECORDS: usize = quarantine::MAX_BLOCKS + 1024;

/// A freed block's address, and the return addresses of its free: innermost first, up to a 0.
#[repr(C, align(64))]
pub struct Record(AtomicUsize, [AtomicU64; FRAMES]);

static FREES: [Record; RECORDS] =
    [const { Record(AtomicUsize::new(0), [const { AtomicU64::new(0) }; FRAMES]) }; RECORDS];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static HAS_OWN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

pub fn note_own_allocator() {
    HAS_OWN_ALLOCATOR.store(true, Relaxed);
}

/// Whether a block's allocation and free are reported only once there is an error in it.
#[inline(always)]
pub fn is_deferred() -> bool {
    process::is_hooked_at(Hook::Malloc) && !HAS_OWN_ALLOCATOR.load(Relaxed)
}

/// Returns a blank record, in the place of the oldest.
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
    /// Ties the record to its block. Call it once the free has proved valid.
    #[inline(always)]
    pub fn set_block(&self, pointer: usize) {
        self.0.store(pointer, Relaxed);
    }

    /// Keeps the stack of the function that this is inlined into.
    #[inline(always)]
    pub fn keep_stack(&self) {
        let (thread, registers) = (tls::thread(), arch::registers());
        let count = workspace::with_kept(thread, |Workspace { walker, line, .. }| {
            // SAFETY: `registers` describe the function that this is inlined into, which runs on `thread`.
            Some(unsafe { walker.innermost(registers, &thread.bounds, line, &self.1) })
        });
        self.1.get(count.unwrap_or(0)).inspect(|end| end.store(0, Relaxed));
        registers.outlive_call();
    }
}

/// Tells the collector of a block's free, if that is still known.
#[cold]
pub fn report_free(pointer: usize, layout: Option<Layout>) {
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
