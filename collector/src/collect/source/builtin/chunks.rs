//! Which chunks are on offer, taken or free.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustix::thread::futex;

use crate::collect::source::wire::shared::{CHUNKS, Chunk, Shared, WINDOW};

#[derive(Clone, Copy)]
pub struct ChunkId(u32);

pub struct Chunks<'a> {
    shared: &'a Shared,
    /// The chunks on offer, in the order in which writers take them. The header's copy could be overwritten.
    on_offer: VecDeque<ChunkId>,
    /// The header's `taken`, when it was last read.
    taken: u32,
    /// The latest to be freed is the first to be offered again, so that few pages are ever touched.
    free: Vec<ChunkId>,
    never_used: std::ops::Range<u32>,
}

impl<'a> Chunks<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let taken = shared.header.taken.0.load(Relaxed);
        let mut chunks =
            Self { shared, on_offer: VecDeque::new(), taken, free: Vec::new(), never_used: 0..CHUNKS as u32 };
        chunks.offer();
        chunks
    }

    #[inline(always)]
    pub fn get(&self, id: ChunkId) -> &'a Chunk {
        &self.shared.chunks[id.0 as usize]
    }

    fn newly_taken(&self) -> usize {
        self.on_offer.len().min(self.shared.header.taken.0.load(SeqCst).wrapping_sub(self.taken) as usize)
    }

    /// The chunks that writers have taken since the last call, in order.
    pub fn collect_taken(&mut self) -> impl Iterator<Item = ChunkId> {
        let count = self.newly_taken();
        self.taken = self.taken.wrapping_add(count as u32);
        self.on_offer.drain(..count)
    }

    /// Whether writers have taken so many chunks that their wake-up call may already have come and gone.
    pub fn is_behind(&self) -> bool {
        self.newly_taken() >= WINDOW as usize / 2
    }

    /// How many chunks have ever been collected. It wraps around.
    pub fn taken(&self) -> u32 {
        self.taken
    }

    pub fn spare(&self) -> usize {
        self.free.len() + self.never_used.len()
    }

    pub fn release(&mut self, id: ChunkId) {
        let chunk = self.get(id);
        chunk.length.store(0, Relaxed);
        chunk.is_finished.store(0, Relaxed);
        self.free.push(id);
    }

    /// Offers chunks until `WINDOW` are on offer, and wakes one waiting writer, which wakes the next.
    pub fn offer(&mut self) {
        self.offer_up_to(WINDOW as usize);
        let is_exhausted = self.on_offer.is_empty();
        self.shared.header.is_exhausted.store(is_exhausted.into(), SeqCst);
        self.wake(if is_exhausted { i32::MAX as u32 } else { 1 });
    }

    /// If writers are waiting, lets one go on while the collector reads, so that neither idles a core.
    /// With more, they would crowd the collector out, only to run out of chunks again.
    pub fn tide_over(&mut self) {
        if self.shared.header.waiters.0.load(SeqCst) > 0 {
            self.offer_up_to(self.newly_taken() + WINDOW as usize / 2);
            self.wake(1);
        }
    }

    /// Offers chunks until there are `count`, including those that were taken and are not yet collected.
    fn offer_up_to(&mut self, count: usize) {
        let header = &self.shared.header;
        let offered = |chunks: &Self| chunks.taken.wrapping_add(chunks.on_offer.len() as u32);
        while self.on_offer.len() < count
            && let Some(id) = self.free.pop().or_else(|| self.never_used.next().map(ChunkId))
        {
            header.offer(offered(self)).store(id.0, Relaxed);
            self.on_offer.push_back(id);
        }
        header.offered.0.store(offered(self), SeqCst);
    }

    fn wake(&self, writers: u32) {
        let header = &self.shared.header;
        if header.waiters.0.load(SeqCst) > 0 {
            let _ = futex::wake(&header.offered.0, futex::Flags::empty(), writers);
        }
    }
}
