//! Merging the streams by their times.
//!
//! A round reads the clock, and then passes on what has been written with a time up to then. It never
//! waits for a writer. An entry that is still unwritten belongs to a call that has not returned, so
//! nothing can have followed from it, and it is in order whenever it comes.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::chunks::{ChunkId, Chunks};
use crate::collect::source::wire::entry::{Compact, Entry, MAX_FIELDS};
use crate::support::arch::prefetch;

/// Takes the merged entries, times aside.
pub trait Consumer {
    /// What it keeps for each stream.
    type Stream: Default;

    fn entry(&mut self, stream: &mut Self::Stream, entry: Entry) -> Result<()>;
    fn damaged(&mut self);

    /// May take entries off the front of `words` in a quicker way, but no time later than `limit`.
    fn take_some(&mut self, _stream: &Self::Stream, _words: &mut &[AtomicU64], _limit: u64) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Cursor<S> {
    /// Those that are not yet read to their end, in order.
    chunks: VecDeque<ChunkId>,
    /// In the first of them.
    position: usize,
    /// No entry that is still to come is older.
    time: u64,
    state: S,
}

#[derive(Default)]
pub struct Merger<S> {
    streams: FxHashMap<u64, Cursor<S>>,
    /// Chunks that were taken, and do not say yet by whom.
    blank: Vec<ChunkId>,
}

/// Why reading stopped.
pub enum Stop {
    /// The next entries have this time.
    Later(u64),
    End,
}

impl<S: Default> Merger<S> {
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

    /// `now` must have been read just before.
    #[inline]
    pub fn round(
        &mut self,
        chunks: &mut Chunks,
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

        let mut cursors: Vec<_> =
            self.streams.values_mut().filter(|cursor| cursor.has_unread(chunks)).collect();
        let mut waiting: BinaryHeap<_> =
            cursors.iter().enumerate().map(|(index, cursor)| Reverse((cursor.time, index))).collect();
        let mut oldest = waiting.pop();
        while let Some(Reverse((_, index))) = oldest.filter(|&Reverse((time, _))| time <= now) {
            let limit = waiting.peek().map_or(now, |&Reverse((time, _))| time.min(now));
            oldest = match cursors[index].read(chunks, limit, consumer)? {
                Stop::End => waiting.pop(),
                Stop::Later(time) => {
                    let this = Reverse((time, index));
                    Some(
                        waiting
                            .peek_mut()
                            .filter(|top| **top > this)
                            .map_or(this, |mut top| std::mem::replace(&mut *top, this)),
                    )
                }
            };
        }
        Ok(())
    }
}

impl<S> Cursor<S> {
    fn has_unread(&self, chunks: &Chunks) -> bool {
        self.chunks.len() > 1
            || self
                .chunks
                .front()
                .is_some_and(|&id| chunks.get(id).length.load(Acquire) as usize != self.position)
    }

    #[inline(always)]
    fn read(
        &mut self,
        chunks: &mut Chunks,
        limit: u64,
        consumer: &mut impl Consumer<Stream = S>,
    ) -> Result<Stop> {
        while let Some(&id) = self.chunks.front() {
            let chunk = chunks.get(id);
            let is_finished = chunk.is_finished.load(Acquire) != 0;
            let length = chunk.length.load(Acquire) as usize;
            let mut words = chunk.words.get(self.position..length).unwrap_or_else(|| {
                consumer.damaged();
                &[]
            });
            if let Some(&next) = self.chunks.get(1).filter(|_| self.position == 0) {
                // The writer's core last held these lines.
                chunks.get(next).first_lines().for_each(|line| prefetch(line));
            }
            let stop = read_entries(&mut words, limit, &mut self.state, consumer)?;
            self.position = length - words.len();
            if let Stop::Later(time) = stop {
                self.time = time;
                return Ok(stop);
            }
            if !is_finished {
                break;
            }
            self.chunks.pop_front();
            self.position = 0;
            chunks.release(id);
        }
        Ok(Stop::End)
    }
}

/// Reads up to and including the first time that is later than `limit`.
#[inline(always)]
pub fn read_entries<C: Consumer>(
    words: &mut &[AtomicU64],
    limit: u64,
    stream: &mut C::Stream,
    consumer: &mut C,
) -> Result<Stop> {
    loop {
        consumer.take_some(stream, words, limit)?;
        let Some(first) = words.split_off_first() else { return Ok(Stop::End) };
        let first = first.load(Relaxed);
        let time = match Compact::decode(first) {
            Some(Compact::Alloc { size, stack }) => {
                match words.split_off_first() {
                    Some(pointer) => consumer
                        .entry(stream, Entry::Alloc { pointer: pointer.load(Relaxed), size, stack })?,
                    None => consumer.damaged(),
                }
                continue;
            }
            Some(Compact::Free { pointer }) => {
                consumer.entry(stream, Entry::Free { pointer })?;
                continue;
            }
            Some(Compact::Time(time)) => time,
            None => {
                let fields = words.split_off(..Entry::length(first).min(words.len())).unwrap_or_default();
                let Some(time) = read_general(first, fields, stream, consumer)? else { continue };
                time
            }
        };
        if time > limit {
            return Ok(Stop::Later(time));
        }
    }
}

/// Returns the entry if it is a time, and else passes it on.
#[inline(never)]
fn read_general<C: Consumer>(
    first: u64,
    fields: &[AtomicU64],
    stream: &mut C::Stream,
    consumer: &mut C,
) -> Result<Option<u64>> {
    let mut known = [0; MAX_FIELDS];
    let count = known.iter_mut().zip(fields).map(|(word, field)| *word = field.load(Relaxed)).count();
    match Entry::decode(first, &known[..count]).filter(|_| fields.len() == Entry::length(first)) {
        Some(Entry::Time(time)) => return Ok(Some(time)),
        Some(entry) => consumer.entry(stream, entry)?,
        None => consumer.damaged(),
    }
    Ok(None)
}
