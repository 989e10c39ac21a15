//! From the ring's records to events.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::collect::event::{Event, Op, Process, ProcessId, RawStack, Sink, ThreadId, Trace};
use crate::collect::source::records::Decoder;
use crate::collect::source::wire::{REPEATED, hook, kind};
use crate::profile::Hook;

/// Signal handlers can nest reallocations, but not this deep.
const MAX_RELEASES: usize = 64;

#[derive(Default)]
pub struct Reader {
    pub trace: Trace,
    decoder: Decoder,
    threads: FxHashMap<u32, ThreadId>,
    /// The previous record's thread, which is nearly always the next one's too.
    latest: Option<(u32, ThreadId)>,
    /// By process image: its hook and its entry.
    images: FxHashMap<u64, (u8, ProcessId)>,
    /// By thread: the pointer and size of each reallocation under way.
    releases: Vec<Vec<(u64, u64)>>,
}

impl Reader {
    /// The two common kinds each get a copy of the sink's code, with all tests of the kind folded away.
    #[inline(always)]
    pub fn record(&mut self, sink: &mut impl Sink, tid: u32, kind: u8, words: [u64; 3]) -> Result<()> {
        let [pointer, size, stack] = words;
        match self.latest {
            Some((latest, thread)) if latest == tid && kind == kind::ALLOC => {
                let stack = self.stack(thread, stack);
                sink.event(&self.trace, Event { pointer, size, stack, ..Event::new(Op::Alloc, thread) })
            }
            Some((latest, thread)) if latest == tid && kind == kind::FREE => {
                sink.event(&self.trace, Event { pointer, ..Event::new(Op::Free, thread) })
            }
            _ => self.any_record(sink, tid, kind, pointer, size, stack),
        }
    }

    #[inline(always)]
    fn stack(&mut self, thread: ThreadId, id: u64) -> RawStack {
        self.decoder.stack(&self.trace, thread, id).unwrap_or(RawStack::CUT)
    }

    /// The words come apart, so that they stay in registers.
    #[inline(never)]
    fn any_record(
        &mut self,
        sink: &mut impl Sink,
        tid: u32,
        kind: u8,
        pointer: u64,
        size: u64,
        stack: u64,
    ) -> Result<()> {
        let words = [pointer, size, stack];
        if kind == kind::THREAD {
            self.introduce(tid, words);
            return Ok(());
        }
        let Some(&thread) = self.threads.get(&tid) else { return self.damaged() };
        self.latest = Some((tid, thread));
        let event = match kind {
            kind::ALLOC => {
                Event { pointer, size, stack: self.stack(thread, stack), ..Event::new(Op::Alloc, thread) }
            }
            kind::FREE => Event { pointer, ..Event::new(Op::Free, thread) },
            kind::RELEASE if self.releases[thread.0 as usize].len() < MAX_RELEASES => {
                self.releases[thread.0 as usize].push((pointer, size));
                Event { pointer, ..Event::new(Op::Release, thread) }
            }
            kind::REALLOC => {
                let stack = self.stack(thread, stack);
                let Some((old_pointer, old_size)) = self.releases[thread.0 as usize].pop() else {
                    return self.damaged();
                };
                let op = if pointer == 0 { Op::ReallocFailed } else { Op::Realloc };
                Event { op, thread, stack, pointer, size, old_pointer, old_size }
            }
            _ => match self.decoder.record(&mut self.trace, thread, kind, words) {
                Some(event) => event,
                None => return Ok(()),
            },
        };
        sink.event(&self.trace, event)
    }

    #[cold]
    fn damaged(&mut self) -> Result<()> {
        self.trace.is_damaged = true;
        self.trace.warnings.insert(
            "the recorder's memory held records that make no sense; the program may have overwritten it"
                .into(),
        );
        Ok(())
    }

    #[cold]
    fn introduce(&mut self, tid: u32, [ids, image, flags]: [u64; 3]) {
        let (pid, parent, hook) = (ids as u32, self.threads.get(&((ids >> 32) as u32)).copied(), flags as u8);
        let process = match self.images.get(&image).copied() {
            Some((known_hook, process)) if known_hook == hook => process,
            earlier => {
                if let Some((_, superseded)) = earlier {
                    self.trace.process_mut(superseded).is_superseded = true;
                }
                let process = self.trace.add_process(Process {
                    pid: Some(pid),
                    hook: Some(if hook == hook::ALLOCATOR { Hook::Allocator } else { Hook::Malloc }),
                    is_fork: parent.is_some(),
                    is_hidden: hook == hook::NONE,
                    ..Process::default()
                });
                self.images.insert(image, (hook, process));
                process
            }
        };
        let is_known =
            self.threads.get(&tid).is_some_and(|&thread| self.trace.thread(thread).process == process);
        if !is_known || flags & REPEATED == 0 {
            self.threads.insert(tid, self.trace.add_thread(Some(tid), process, parent));
            self.releases.push(Vec::new());
            self.latest = None;
        }
    }
}
