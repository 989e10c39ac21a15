//! Reading one stream's entries, chunk after chunk, up to a time.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;

use super::chunks::{ChunkId, Chunks};
use super::compact::starts_compact;
use crate::collect::source::wire::entry::{Compact, Entry, MAX_FIELDS};
use crate::support::arch::prefetch;

/// Takes the streams' entries in their merged order, without the entries that only give a time.
pub trait Consumer {
    /// The state that the consumer keeps for each stream.
    type Stream: Default;

    fn entry(&mut self, stream: &mut Self::Stream, entry: Entry) -> Result<()>;
    fn damaged(&mut self);

    /// Like [`Self::entry`], for an entry that is likely to be followed by one of another stream.
    fn interleaved_entry(&mut self, stream: &mut Self::Stream, entry: Entry) -> Result<()> {
        self.entry(stream, entry)
    }

    /// Lets the consumer take entries off the front of `words` in bulk. It must stop at a time later than
    /// `limit`.
    fn take_in_bulk(&mut self, _stream: &Self::Stream, _words: &mut &[AtomicU64], _limit: u64) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Cursor<'a, S> {
    /// The stream's chunks that are not yet read to their end, in order.
    pub chunks: VecDeque<ChunkId>,
    /// How many words the first of those chunks had when it was last looked at.
    length: usize,
    /// Those of its words that are not yet read.
    unread: &'a [AtomicU64],
    /// The latest time that was read. No entry that is still to come is older.
    pub time: u64,
    pub state: S,
}

/// Why reading stopped.
pub enum Stop {
    /// The next entries have this time.
    Later(u64),
    End,
}

impl<'a, S> Cursor<'a, S> {
    fn position(&self) -> usize {
        self.length - self.unread.len()
    }

    pub fn has_unread(&self, chunks: &Chunks) -> bool {
        self.chunks.len() > 1
            || self
                .chunks
                .front()
                .is_some_and(|&id| chunks.get(id).length.load(Acquire) as usize != self.position())
    }

    /// Reads up to and including the first time that is later than `limit`.
    #[inline(always)]
    pub fn read(
        &mut self,
        chunks: &mut Chunks<'a>,
        limit: u64,
        consumer: &mut impl Consumer<Stream = S>,
    ) -> Result<Stop> {
        while let Some(&id) = self.chunks.front() {
            let (chunk, position) = (chunks.get(id), self.position());
            let is_finished = chunk.is_finished.load(Acquire) != 0;
            self.length = chunk.length.load(Acquire) as usize;
            self.unread = chunk.words.get(position..self.length).unwrap_or_else(|| {
                consumer.damaged();
                &[]
            });
            if let Some(&next) = self.chunks.get(1).filter(|_| position == 0) {
                // The writer's core last held these lines.
                chunks.get(next).first_lines().for_each(|line| prefetch(line));
            }
            if let Stop::Later(time) = read_entries(&mut self.unread, limit, &mut self.state, consumer)? {
                self.time = time;
                return Ok(Stop::Later(time));
            }
            if !is_finished {
                break;
            }
            self.chunks.pop_front();
            self.length = 0;
            chunks.release(id);
        }
        Ok(Stop::End)
    }

    pub fn has_compact_next(&self) -> bool {
        starts_compact(self.unread)
    }

    /// Reads a compact call and the time after it, if those are next and that is no later than `now`.
    #[inline(always)]
    pub fn read_timed_call(&mut self, now: u64, consumer: &mut impl Consumer<Stream = S>) -> Result<bool> {
        let [first, second, third, ..] = self.unread else { return Ok(false) };
        let time_of = |word: &AtomicU64| match Compact::decode(word.load(Relaxed)) {
            Some(Compact::Time(time)) if time <= now => Some(time),
            _ => None,
        };
        match Compact::decode(first.load(Relaxed)) {
            Some(Compact::Alloc { size, stack }) => {
                let Some(time) = time_of(third) else { return Ok(false) };
                (self.unread, self.time) = (&self.unread[3..], time);
                let pointer = second.load(Relaxed);
                consumer.interleaved_entry(&mut self.state, Entry::Alloc { pointer, size, stack })?;
            }
            Some(Compact::Free { pointer }) => {
                let Some(time) = time_of(second) else { return Ok(false) };
                (self.unread, self.time) = (&self.unread[2..], time);
                consumer.interleaved_entry(&mut self.state, Entry::Free { pointer })?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Reads `words` up to and including the first time that is later than `limit`.
#[inline(always)]
pub fn read_entries<C: Consumer>(
    words: &mut &[AtomicU64],
    limit: u64,
    stream: &mut C::Stream,
    consumer: &mut C,
) -> Result<Stop> {
    loop {
        consumer.take_in_bulk(stream, words, limit)?;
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

/// Reads an entry in the general form. It returns a time, and passes any other entry to `consumer`.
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
