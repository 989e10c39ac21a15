//! The transport, with the real shim at its other end and with made-up words.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use proptest::prelude::*;

use super::chunks::Chunks;
use super::cursor::Consumer;
use super::memory::{Memory, best_clock};
use super::merge::Merger;
use super::reader::read_words;
use super::run::record_in;
use super::setup::Setup;
use crate::collect::event::{Address, Notice, Op, Sink, ThreadId, Trace};
use crate::collect::source::wire::entry::{Compact, Entry, StackIndex};
use crate::collect::source::wire::shared::{CHUNKS, Clock, WINDOW};
use crate::support::io::child::Settings;

/// Fails on any event that is out of order for its address.
#[derive(Default)]
struct Heap {
    live: BTreeMap<Address, u64>,
    /// How many blocks of each size were freed.
    freed: BTreeMap<u64, u64>,
}

impl Sink for Heap {
    fn events(&mut self, _: &Trace, _: ThreadId, ops: &[Op]) -> Result<()> {
        for &op in ops {
            match op {
                Op::Alloc { block: Some(block), .. } => {
                    assert_eq!(self.live.insert(block.address, block.size), None)
                }
                Op::Free { address: Some(at), .. } => {
                    *self.freed.entry(self.live.remove(&at).unwrap()).or_default() += 1
                }
                Op::AllocAndFree { block, .. } => {
                    assert!(!self.live.contains_key(&block.address));
                    *self.freed.entry(block.size).or_default() += 1;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn notice(&mut self, _: &Trace, _: ThreadId, notice: Notice) -> Result<()> {
        assert!(matches!(notice, Notice::Footprint(..)), "no mode is on, but there is {notice:?}");
        Ok(())
    }

    fn caught_up(&mut self, _: &Trace, _: std::time::Duration) {}
}

/// Records `fixtures/recorder/load.c`, and returns how many blocks of each size it freed.
fn record_load(memory: &Memory, arguments: &[&str]) -> BTreeMap<u64, u64> {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recorder/load.c"), folder.path().join("load"));
    assert!(Command::new("cc").args(["-pthread", source, "-o"]).arg(&program).status().unwrap().success());
    let (mut command, mut heap) = (Command::new(program), Heap::default());
    command.args(arguments);
    let (trace, ended) =
        record_in(memory, Setup::Exact, command, Settings::Foreground, &mut heap, |_, _| super::Step::Rest)
            .unwrap();
    assert!(ended.exit.success() && !trace.is_damaged && trace.unseen.is_empty());
    heap.freed
}

#[test]
fn the_counts_of_chunks_wrap_around() {
    let (memory, start) = (Memory::new(best_clock()).unwrap(), u32::MAX - WINDOW - 100);
    memory.header().taken.0.store(start, Relaxed);
    assert_eq!(record_load(&memory, &["crowd", "100000", "4"])[&100], 400_000);
    assert!(memory.header().taken.0.load(Relaxed) < start);
}

#[test]
fn either_clock_orders_the_events_of_an_address() {
    for clock in [Clock::Counter, best_clock()] {
        let freed = record_load(&Memory::new(clock).unwrap(), &["relay", "9700", "2"]);
        assert_eq!(freed[&100_000], 9700 + 299 * 100);
    }
}

#[test]
fn the_chunks_of_ended_processes_are_used_again() {
    let memory = Memory::new(best_clock()).unwrap();
    assert_eq!(record_load(&memory, &["forks", "1000"])[&100], 1000);
    let held =
        memory.shared().chunks[..2 * WINDOW as usize].iter().filter(|chunk| chunk.length.load(Relaxed) > 0);
    assert!(held.count() < 500);
}

/// Keeps the pointers of calls.
#[derive(Default)]
struct Pointers(Vec<u64>);

impl Consumer for Pointers {
    type Stream = ();

    fn entry(&mut self, (): &mut (), entry: Entry) -> Result<()> {
        let (Entry::Free { pointer } | Entry::Alloc { pointer, .. }) = entry else { panic!("{entry:?}") };
        self.0.push(pointer);
        Ok(())
    }

    fn damaged(&mut self) {
        panic!("damaged");
    }
}

/// Appends words to the chunk that a stream holds, or to a new one.
fn write(memory: &Memory, stream: u64, held: &mut Option<usize>, words: &[u64]) {
    let index = *held.get_or_insert_with(|| {
        let header = memory.header();
        header.offer(header.taken.0.fetch_add(1, Relaxed)).load(Relaxed) as usize
    });
    let chunk = &memory.shared().chunks[index];
    chunk.stream.store(stream, Relaxed);
    let start = chunk.length.fetch_add(words.len() as u32, Relaxed) as usize;
    chunk.words[start..].iter().zip(words).for_each(|(slot, &word)| slot.store(word, Relaxed));
}

#[test]
fn writers_are_told_when_every_chunk_is_held() {
    let memory = Memory::new(Clock::Counter).unwrap();
    let (mut chunks, mut merger) = (Chunks::new(memory.shared()), Merger::default());
    for _ in 0..CHUNKS / WINDOW as usize {
        assert_eq!(memory.header().is_exhausted.load(Relaxed), 0);
        memory.header().taken.0.fetch_add(WINDOW, Relaxed);
        merger.round(&mut chunks, 0, &mut Pointers::default()).unwrap();
        chunks.offer();
    }
    assert_eq!(memory.header().is_exhausted.load(Relaxed), 1);
}

#[test]
fn waiting_writers_get_half_a_window_while_the_collector_reads() {
    let memory = Memory::new(Clock::Counter).unwrap();
    let (header, mut chunks) = (memory.header(), Chunks::new(memory.shared()));
    let on_offer = || {
        (header.taken.0.load(Relaxed)..header.offered.0.load(Relaxed)).map(|n| header.offer(n).load(Relaxed))
    };
    let mut distinct: BTreeSet<_> = on_offer().collect();
    header.taken.0.fetch_add(WINDOW, Relaxed);
    chunks.tide_over();
    assert_eq!(on_offer().count(), 0);

    header.waiters.0.store(1, Relaxed);
    chunks.tide_over();
    distinct.extend(on_offer());
    assert_eq!((on_offer().count(), distinct.len()), (WINDOW as usize / 2, WINDOW as usize * 3 / 2));
    assert_eq!(chunks.collect_taken().count(), WINDOW as usize);
}

/// What a stream does at one time.
#[derive(Debug)]
struct Step {
    stream: usize,
    /// The encoding of each call. Only a sole writer has several calls under one time.
    forms: Vec<u8>,
    finishes_chunk: bool,
    /// If a round of reading follows, how far behind the present it reads.
    lag: Option<u64>,
}

fn step() -> impl Strategy<Value = Step> {
    let forms = prop_oneof![4 => proptest::collection::vec(0..3_u8, 1), 1 => proptest::collection::vec(0..3_u8, 0..3)];
    (0..5_usize, forms, proptest::bool::weighted(0.1), proptest::option::weighted(0.1, 0..9_u64))
        .prop_map(|(stream, forms, finishes_chunk, lag)| Step { stream, forms, finishes_chunk, lag })
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn merging_restores_the_order_of_time(steps in proptest::collection::vec(step(), 0..100)) {
        let memory = Memory::new(Clock::Counter).unwrap();
        let (mut chunks, mut merger, mut seen) = (Chunks::new(memory.shared()), Merger::default(), Pointers::default());
        let (mut held, mut written, mut read_until) = ([None; 5], Vec::new(), 0);
        for (time, Step { stream, forms, finishes_chunk, lag }) in (10..).zip(steps) {
            let mut write = |words: &[u64]| write(&memory, stream as u64, &mut held[stream], words);
            write(&Compact::time(time).unwrap());
            for form in forms {
                // The pointer looks like a time entry, as any address can.
                let [pointer] = Compact::time(written.len() as u64).unwrap();
                match form {
                    0 => Entry::Free { pointer }.encode(&mut write),
                    1 => write(&Compact::free(pointer).unwrap()),
                    _ => write(&Compact::alloc(pointer, 8, StackIndex(0))),
                }
                written.push((time, pointer));
            }
            if let Some(index) = held[stream].take_if(|_| finishes_chunk) {
                memory.shared().chunks[index].is_finished.store(1, Relaxed);
            }
            if let Some(lag) = lag {
                merger.round(&mut chunks, time - lag, &mut seen).unwrap();
                chunks.offer();
                read_until = read_until.max(time - lag);
                prop_assert_eq!(seen.0.len(), written.iter().filter(|(at, _)| *at <= read_until).count());
            }
        }
        merger.round(&mut chunks, u64::MAX, &mut seen).unwrap();
        prop_assert_eq!(seen.0, Vec::from_iter(written.into_iter().map(|(_, pointer)| pointer)));
    }

    #[test]
    fn an_allocation_without_a_thread_and_stack_is_damage(words in proptest::collection::vec((0..16_u64, 0..7_u64, 0..20_u64), 0..60)) {
        let mut words: Vec<_> = words.into_iter().map(|(tag, length, detail)| tag | length << 8 | detail << 16).collect();
        words.splice(..0, Compact::alloc(8, 8, StackIndex(0)));
        let mut events = Vec::new();
        let trace = read_words(&words, &mut events).unwrap();
        prop_assert!(trace.is_damaged);
        prop_assert!(events.iter().all(|event| (event.thread.0 as usize) < trace.threads.len()));
    }
}

#[test]
fn an_entry_of_an_unknown_kind_is_damage() {
    let is_damaged = |words: &[u64]| read_words(words, &mut Vec::new()).unwrap().is_damaged;
    assert!(!Entry::ForgetStacks.encode(is_damaged));
    assert!(is_damaged(&[200]));
}
