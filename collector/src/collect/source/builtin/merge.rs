//! Merging the streams by their times.
//!
//! A round reads the clock, and then passes on what has been written with a time up to then. It never
//! waits for a writer. An entry that is still unwritten belongs to a call that has not returned, so
//! nothing can have followed from it, and it is in order whenever it comes.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::mem::swap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::chunks::{ChunkId, Chunks};
use super::cursor::{Consumer, Cursor, Stop};

#[derive(Default)]
pub struct Merger<'a, S> {
    streams: FxHashMap<u64, Cursor<'a, S>>,
    /// Chunks that a writer has taken and not yet written to, so that their stream is unknown.
    blank: Vec<ChunkId>,
}

impl<'a, S: Default> Merger<'a, S> {
    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    pub fn states(&self) -> impl Iterator<Item = &S> {
        self.streams.values().map(|cursor| &cursor.state)
    }

    /// Forgets streams that nobody will write again, once they are read to their end.
    pub fn remove(&mut self, chunks: &mut Chunks, has_ended: impl Fn(&S) -> bool) {
        for (_, cursor) in self
            .streams
            .extract_if(|_, cursor| has_ended(&cursor.state) && !cursor.has_unread(chunks))
            .collect::<Vec<_>>()
        {
            cursor.chunks.into_iter().for_each(|id| chunks.release(id));
        }
    }

    /// Passes on all entries with a time up to `now`, which must have been read from the clock just before.
    #[inline]
    pub fn round(
        &mut self,
        chunks: &mut Chunks<'a>,
        now: u64,
        consumer: &mut impl Consumer<Stream = S>,
    ) -> Result<()> {
        self.blank.extend(chunks.collect_taken());
        self.blank.retain(|&id| {
            let is_blank = chunks.get(id).length.load(Acquire) == 0;
            if !is_blank {
                self.streams.entry(chunks.get(id).stream.load(Relaxed)).or_default().chunks.push_back(id);
            }
            is_blank
        });

        let cursors =
            self.streams.values_mut().filter(|cursor| cursor.time <= now && cursor.has_unread(chunks));
        let mut waiting: BinaryHeap<_> = cursors.map(OldestFirst).collect();
        while let Some(mut oldest) = waiting.pop() {
            if oldest.0.has_compact_next()
                && let Some(next) = waiting.pop()
            {
                oldest = interleave(oldest, next, &mut waiting, now, consumer)?;
            }
            let limit = waiting.peek().map_or(now, |next| next.0.time);
            if matches!(oldest.0.read(chunks, limit, consumer)?, Stop::Later(time) if time <= now) {
                waiting.push(oldest);
            }
        }
        Ok(())
    }
}

/// A fast path for threads that run at once, whose calls alternate. It reads for as long as the oldest stream
/// has a timed call next, and returns that stream. The two oldest streams stay out of the heap meanwhile.
#[inline(never)]
fn interleave<'c, 'a, S>(
    mut oldest: OldestFirst<'c, 'a, S>,
    mut next: OldestFirst<'c, 'a, S>,
    waiting: &mut BinaryHeap<OldestFirst<'c, 'a, S>>,
    now: u64,
    consumer: &mut impl Consumer<Stream = S>,
) -> Result<OldestFirst<'c, 'a, S>> {
    let mut third_time = waiting.peek().map_or(now, |third| third.0.time);
    while oldest.0.read_timed_call(now, consumer)? {
        if oldest.0.time > next.0.time {
            swap(&mut oldest, &mut next);
            if next.0.time > third_time {
                waiting.peek_mut().into_iter().for_each(|mut third| swap(&mut *third, &mut next));
                third_time = waiting.peek().map_or(now, |third| third.0.time);
            }
        }
    }
    waiting.push(next);
    Ok(oldest)
}

/// Orders streams for the max-heap, so that the one with the oldest time is the greatest.
struct OldestFirst<'c, 'a, S>(&'c mut Cursor<'a, S>);

impl<S> Ord for OldestFirst<'_, '_, S> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.time.cmp(&self.0.time)
    }
}

impl<S> PartialOrd for OldestFirst<'_, '_, S> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<S> PartialEq for OldestFirst<'_, '_, S> {
    fn eq(&self, other: &Self) -> bool {
        self.0.time == other.0.time
    }
}

impl<S> Eq for OldestFirst<'_, '_, S> {}
