//! One writer's entries, and the times that let the collector merge them with other writers'.
//!
//! The merged order must put an event after every event that happened before it, on any thread.
//! Reading the clock within each allocator call gives that, but costs as much as the rest of the
//! call. So one stream of a process at a time may be its *sole writer*, and leave the times out:
//!
//! - To become it, a stream sets `sole_writer`, and then writes the time. Its events all carry that.
//! - Any other stream reads the clock, and then clears `sole_writer`.
//!
//! So an event that happens after one of another stream finds `sole_writer` cleared, or set again at a later
//! time. Streams that keep displacing each other try ever less often. One that takes two chunks in a row is
//! probably running alone, and tries at once.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::{chunks, connection};
use crate::recorder::arch;
use crate::recorder::describe::Output;
use crate::recorder::process::{Process, Token};
use crate::recorder::wire::description::Description;
use crate::recorder::wire::entry::{Compact, Entry, Key};
use crate::recorder::wire::shared::{CHUNK_WORDS, Chunk, Clock, Header};

/// The bounds on how many timed events lie between two attempts to become the sole writer.
const MIN_INTERVAL: u32 = 8;
const MAX_INTERVAL: u32 = 1 << 14;
const NOBODY: u64 = 0;

/// All zeros is a stream that has not begun.
pub struct Stream {
    chunk: Option<&'static Chunk>,
    /// How many words of `chunk` are written.
    length: usize,
    /// How many chunks all writers had taken before this one.
    chunk_number: u32,
    key: u64,
    /// The process's `sole_writer`, while this stream has claimed it.
    claim: Option<&'static AtomicU64>,
    /// The process's token when the stream began, or `None` if it must begin anew.
    token: Option<Token>,
    /// The thread that the stream has last named as the source of its entries.
    pub thread: Option<Key>,
    /// Chunks that it has filled since its latest claim.
    chunks_since_claim: u32,
    interval: u32,
    until_claim: u32,
}

impl Stream {
    /// Whether it may write an event without [`Self::stamp`].
    #[inline(always)]
    pub fn is_sole_writer(&self) -> bool {
        self.claim.is_some_and(|claim| claim.load(Relaxed) == self.key)
    }

    #[inline(always)]
    pub fn belongs_to(&self, token: Token) -> bool {
        self.token == Some(token)
    }

    pub fn has_ever_begun(&self) -> bool {
        self.key != NOBODY
    }

    /// Detaches the stream from its thread. Call it before another thread can use the stream.
    pub fn leave_thread(&mut self) {
        (self.claim, self.thread) = (None, None);
    }

    /// Starts a new stream: the first, or one for a forked child or another hook, or after a loss.
    pub fn begin(&mut self, process: &'static Process, token: Token) -> Option<()> {
        let shared = connection::current()?;
        // A chunk from before a fork is still the parent's.
        if let Some(chunk) = self.chunk.filter(|_| self.token.map(Token::image) == Some(token.image())) {
            chunk.is_finished.store(1, Release);
        }
        let origin = connection::origin(shared, process)?;
        *self = Self {
            chunk: None,
            length: 0,
            chunk_number: 0,
            key: connection::new_key(&shared.header).0.get(),
            claim: None,
            token: Some(token),
            thread: None,
            chunks_since_claim: 0,
            interval: 0,
            until_claim: 0,
        };
        self.stamp(&shared.header, process)?;
        self.write(Entry::Process(origin))
    }

    /// Writes the time, which gives the entries that follow their place in the merged order.
    #[inline(always)]
    pub fn stamp(&mut self, header: &Header, process: &'static Process) -> Option<()> {
        let is_claiming = self.until_claim == 0;
        if is_claiming {
            self.claim(process);
        }
        self.until_claim -= 1;
        let (time, sole_writer) = now_then_load(header, &process.sole_writer);
        if sole_writer != NOBODY && !is_claiming {
            process.sole_writer.store(NOBODY, SeqCst);
        }
        match Compact::time(time) {
            Some(words) => self.write_words(&words),
            None => self.write(Entry::Time(time)),
        }
    }

    #[cold]
    fn claim(&mut self, process: &'static Process) {
        // The last claim has lasted if the stream filled clearly more chunks than its timed events account
        // for.
        let has_lasted = self.chunks_since_claim > 4 + self.interval / 32;
        self.interval =
            if has_lasted { MIN_INTERVAL } else { (self.interval * 2).clamp(MIN_INTERVAL, MAX_INTERVAL) };
        (self.until_claim, self.chunks_since_claim, self.claim) =
            (self.interval, 0, Some(&process.sole_writer));
        process.sole_writer.swap(self.key, SeqCst);
    }

    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.chunk.is_some() && self.length <= CHUNK_WORDS - words
    }

    /// Appends an entry if the current chunk has room for it.
    #[inline(always)]
    pub fn try_write(&mut self, words: &[u64]) -> Option<()> {
        let chunk = self.chunk.filter(|_| self.has_room(words.len()))?;
        for (slot, &word) in chunk.words[self.length..].iter().zip(words) {
            slot.store(word, Relaxed);
        }
        // The collector's core last held the line, and waiting for it later would stall the program's own
        // stores.
        arch::prefetch_to_write(chunk.line_ahead(self.length));
        self.length += words.len();
        chunk.length.store(self.length as u32, Release);
        Some(())
    }

    /// Appends an entry, in a new chunk if need be. Returns `None` if it was dropped, and counts that.
    #[inline(always)]
    pub fn write_words(&mut self, words: &[u64]) -> Option<()> {
        if !self.has_room(words.len()) {
            self.take_chunk()?;
        }
        self.try_write(words)
    }

    #[inline(always)]
    pub fn write(&mut self, entry: Entry) -> Option<()> {
        entry.encode(|words| self.write_words(words))
    }

    #[cold]
    #[inline(never)]
    fn take_chunk(&mut self) -> Option<()> {
        if let Some(full) = self.chunk.take() {
            full.is_finished.store(1, Release);
        }
        let shared = connection::current();
        let Some((chunk, number)) = shared.and_then(chunks::take) else {
            shared.inspect(|shared| _ = shared.header.drops.fetch_add(1, Relaxed));
            // Later entries could refer to the one that is lost, so the stream must begin anew.
            (self.token, self.claim) = (None, None);
            return None;
        };
        // The collector's core last held these lines.
        chunk.first_lines().for_each(|line| arch::prefetch_to_write(line));
        chunk.stream.store(self.key, Relaxed);
        if number == self.chunk_number.wrapping_add(1) {
            self.until_claim = 0;
        }
        (self.chunk, self.length, self.chunk_number) = (Some(chunk), 0, number);
        self.chunks_since_claim = self.chunks_since_claim.saturating_add(1);
        Some(())
    }
}

impl Output for Stream {
    fn send(&mut self, description: Description) -> Option<()> {
        self.write(Entry::Description(description))
    }
}

#[inline(always)]
fn now_then_load(header: &Header, word: &AtomicU64) -> (u64, u64) {
    if arch::HAS_CYCLES && header.clock.load(Relaxed) == Clock::Cycles as u32 {
        arch::cycles_then_load(word)
    } else {
        (header.counter.0.fetch_add(1, SeqCst) + 1, word.load(SeqCst))
    }
}
