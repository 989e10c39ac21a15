//! The ring's layout, and reading its slots in order. All threads share it: a writer claims a slot
//! with a compare-and-swap, and then fills it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::collect::source::builtin::memory::Memory;
use crate::collect::source::wire::shared::{MISMATCH_OFFSET, Padded, SHARED_OFFSET};
use crate::support::procfs::{ThreadState, thread_state};

const MAGIC: u64 = u64::from_le_bytes(*b"aflame01");
const SLOTS: u64 = 1 << 17;
/// The kind of a slot that is taken and not yet filled.
const CLAIMED: u8 = 0;
/// How long a running writer may hold a slot. One that jumped out of a signal handler never fills it.
const ABANDONED: Duration = Duration::from_secs(20);

#[repr(C)]
struct Layout {
    magic: AtomicU64,
    mismatch: AtomicU64,
    /// Set when either side knows, or a writer wrongly believes, that nobody reads any more.
    closed: AtomicU64,
    lost: AtomicU64,
    head: Padded<AtomicU64>,
    /// The first position that has not been read.
    tail: Padded<AtomicU64>,
    slots: [[AtomicU64; 4]; SLOTS as usize],
}

const _: () = assert!(
    size_of::<Layout>() <= SHARED_OFFSET && std::mem::offset_of!(Layout, mismatch) == MISMATCH_OFFSET
);

/// A slot whose first word is its lap (32 bits), thread id (24) and kind (8).
pub struct Slot {
    pub tid: u32,
    pub kind: u8,
    pub words: [u64; 3],
}

pub struct Ring<'a> {
    layout: &'a Layout,
    tail: u64,
    /// The position that was found claimed, and since when.
    stuck: Option<(u64, Instant)>,
}

impl<'a> Ring<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        // SAFETY: the mapping starts with room for this, and any bytes are valid atomics.
        let layout: &Layout = unsafe { &*memory.start().cast() };
        layout.magic.store(MAGIC, Release);
        Self { layout, tail: 0, stuck: None }
    }

    pub fn lost(&self) -> u64 {
        self.layout.lost.load(Relaxed)
    }

    pub fn was_given_up(&self) -> bool {
        self.layout.closed.load(Relaxed) != 0
    }

    /// Whether a program found no layout that it knows.
    pub fn saw_mismatch(&self) -> bool {
        self.layout.mismatch.load(Relaxed) != 0
    }

    /// `None` if nobody has claimed it yet.
    fn slot_at_tail(&self) -> Option<Slot> {
        let [control, words @ ..] = &self.layout.slots[(self.tail % SLOTS) as usize];
        let control = control.load(Acquire);
        let is_of_this_lap = (control >> 32) as u32 == (self.tail / SLOTS + 1) as u32;
        is_of_this_lap.then(|| Slot {
            tid: control as u32 >> 8,
            kind: control as u8,
            words: words.each_ref().map(|word| word.load(Relaxed)),
        })
    }

    /// Passes on up to one lap of slots, and says whether there were any. When `is_last`, a slot that
    /// is still claimed is stepped over: its operation never returned to the program.
    pub fn drain(&mut self, is_last: bool, mut take: impl FnMut(Slot) -> Result<()>) -> Result<bool> {
        let start = self.tail;
        while let Some(slot) = self.slot_at_tail().filter(|_| self.tail - start < SLOTS) {
            if slot.kind != CLAIMED {
                take(slot)?;
            } else if !is_last && !self.is_abandoned(slot.tid) {
                break;
            }
            self.tail += 1;
        }
        self.layout.tail.0.store(self.tail, Release);
        Ok(self.tail > start)
    }

    fn is_abandoned(&mut self, tid: u32) -> bool {
        let since = match self.stuck {
            Some((position, since)) if position == self.tail => since,
            _ => {
                self.stuck = Some((self.tail, Instant::now()));
                return false;
            }
        };
        let is_abandoned = match thread_state(tid) {
            ThreadState::Ended => true,
            ThreadState::Stopped => {
                self.stuck = None;
                false
            }
            ThreadState::Active if since.elapsed() > ABANDONED => {
                self.layout.lost.fetch_add(1, Relaxed);
                true
            }
            ThreadState::Active => false,
        };
        // The writer may have filled the slot just before it ended.
        is_abandoned && self.slot_at_tail().is_some_and(|slot| slot.kind == CLAIMED)
    }
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        self.layout.closed.store(1, Release);
    }
}
