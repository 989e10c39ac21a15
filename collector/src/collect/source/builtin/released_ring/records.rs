//! From the ring's slots to events.

use std::num::NonZeroU64;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::slots::Slot;
use crate::collect::event::{Address, Block, Event, Op, Process, ProcessId, RawStack, Sink, ThreadId, Trace};
use crate::collect::source::builtin::reader::mark_damaged;
use crate::collect::source::descriptions::ByThread;
use crate::collect::source::process_under;
use crate::collect::source::wire::description::{Description, Introduction};

/// The kinds that are no description. Their words are a pointer, a size and a stack's id.
const ALLOC: u8 = 1;
const FREE: u8 = 2;
const REALLOC_START: u8 = 3;
const REALLOC_END: u8 = 4;

/// Signal handlers can nest reallocations, but not this deep.
const MAX_NESTING: usize = 64;

#[derive(Default)]
pub struct Records {
    descriptions: ByThread,
    threads: FxHashMap<u32, ThreadId>,
    by_image: FxHashMap<u64, ProcessId>,
    /// The old address and size of each reallocation under way.
    reallocations: FxHashMap<ThreadId, Vec<(Address, Option<NonZeroU64>)>>,
}

impl Records {
    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.by_image.values().copied()
    }

    pub fn read(
        &mut self,
        trace: &mut Trace,
        sink: &mut impl Sink,
        Slot { tid, kind, words }: Slot,
    ) -> Result<()> {
        let event = match (Description::decode(kind, words), self.threads.get(&tid).copied()) {
            (Some(Description::Thread(introduction)), _) => {
                self.introduce(trace, tid, introduction);
                return Ok(());
            }
            (Some(description), Some(thread)) => match self.descriptions.decode(trace, thread, description) {
                Some(op) => Some(Event { thread, op }),
                None => return Ok(()),
            },
            (None, Some(thread)) => self.operation(trace, thread, kind, words).map(|op| Event { thread, op }),
            (_, None) => None,
        };
        match event {
            Some(event) => sink.event(trace, event),
            None => {
                mark_damaged(trace);
                Ok(())
            }
        }
    }

    fn operation(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        kind: u8,
        [pointer, size, stack]: [u64; 3],
    ) -> Option<Op> {
        let stack = self.descriptions.stack(trace.thread(thread).process, stack).unwrap_or(RawStack::CUT);
        let under_way = self.reallocations.entry(thread).or_default();
        match kind {
            ALLOC => Some(Op::Alloc { stack, block: Some(Block::at(pointer, size)?) }),
            FREE => Some(Op::Free { stack: RawStack::NONE, address: Some(Address::new(pointer)?) }),
            REALLOC_START if under_way.len() < MAX_NESTING => {
                let old = Address::new(pointer)?;
                under_way.push((old, NonZeroU64::new(size)));
                Some(Op::ReallocStart { old })
            }
            REALLOC_END => under_way
                .pop()
                .map(|(old, old_size)| Op::realloc_end(stack, Block::at(pointer, size), old, old_size)),
            _ => None,
        }
    }

    fn introduce(&mut self, trace: &mut Trace, tid: u32, introduction: Introduction) {
        let Introduction { pid, parent_tid, image, hook, is_repeated, .. } = introduction;
        let parent = parent_tid.and_then(|tid| self.threads.get(&tid.get()).copied());
        let add = || trace.add_process(Process { is_fork: parent.is_some(), ..process_under(hook, pid) });
        let process = *self.by_image.entry(image).or_insert_with(add);
        let is_known = self.threads.get(&tid).is_some_and(|&thread| trace.thread(thread).process == process);
        if !is_known || !is_repeated {
            self.threads.insert(tid, trace.add_thread(Some(tid), process, parent));
        }
    }
}
