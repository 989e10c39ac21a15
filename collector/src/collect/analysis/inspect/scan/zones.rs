//! Which thread a stretch of memory belongs to, and whether that thread still uses it.
//!
//! ```text
//!   guard | left by returned calls | frames | thread-locals | descriptor |
//!                        stack pointer^     ^stack top
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use super::Program;
use crate::collect::analysis::inspect::heap::ThreadMemory;
use crate::support::procfs::{Mapping, Pid};

/// An upper bound on libc's record of a thread, and on the thread-locals of the main thread's libraries.
const DESCRIPTOR_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Zone {
    /// The memory is no longer in use, so a pointer there holds nothing.
    Stale,
    Stack(Pid),
    ThreadLocals,
    /// libc keeps an ended thread's descriptor with its stack, for the next thread.
    ThreadCache,
}

/// Ranges that do not overlap. Each start is mapped to its end and a value.
type Ranges<T> = BTreeMap<u64, (u64, T)>;

fn find<T: Copy>(ranges: &Ranges<T>, address: u64) -> Option<T> {
    ranges.range(..=address).next_back().filter(|(_, (end, _))| address < *end).map(|(_, &(_, it))| it)
}

#[derive(Default)]
pub struct Zones {
    zones: Ranges<Zone>,
    shim_tls: Ranges<()>,
    /// Where each running thread has the executable's thread-locals.
    program_tls: Ranges<u64>,
}

impl Zones {
    pub fn new(program: &Program, mappings: &[Mapping]) -> Self {
        let mut zones = Self::default();
        for (&descriptor, thread) in &program.heap.threads {
            zones.add_thread(program, mappings, descriptor, thread);
        }
        zones
    }

    fn add(&mut self, range: Range<u64>, zone: Zone) {
        self.zones.extend((!range.is_empty()).then_some((range.start, (range.end, zone))));
    }

    fn add_thread(
        &mut self,
        program: &Program,
        mappings: &[Mapping],
        descriptor: u64,
        thread: &ThreadMemory,
    ) -> Option<()> {
        let around = |address: u64| {
            let at = mappings.partition_point(|mapping| mapping.addresses.end <= address);
            mappings.get(at).filter(|it| it.addresses.contains(&address)).map(|it| (at, &it.addresses))
        };
        let ((at, stack), (_, own)) = (around(thread.stack_top)?, around(descriptor)?);
        let tid = program.trace.thread(thread.id).tid?;
        let is_main = tid == program.heap.identity.pid;
        // Without a guard below it, the mapping may be more than a stack, or no longer one.
        let is_guarded = at
            .checked_sub(1)
            .map(|below| &mappings[below])
            .is_some_and(|below| below.addresses.end == stack.start && below.access.starts_with("---"));
        let is_all_stack = is_main || is_guarded || mappings[at].has_flag("gu");
        let descriptor_end = own.end.min(descriptor.saturating_add(DESCRIPTOR_BYTES));
        let Some(registers) = program.frozen.threads.get(&tid) else {
            (is_all_stack && !is_main).then_some(())?;
            self.add(stack.start..descriptor, Zone::Stale);
            self.add(descriptor..descriptor_end, Zone::ThreadCache);
            return Some(());
        };

        let top = if is_main { stack.end } else { thread.stack_top };
        let bottom = match registers.stack_bottom {
            _ if program.finished == Some(tid) => top,
            bottom if stack.contains(&bottom) => bottom.min(top),
            // The thread runs on a signal's or a coroutine's stack, so all of its own stack may be in use.
            _ if is_all_stack => stack.start,
            _ => top,
        };
        self.add(if is_all_stack { stack.start } else { bottom }..bottom, Zone::Stale);
        self.add(bottom..top, Zone::Stack(tid));
        let lowest = [thread.shim_tls.start, descriptor].into_iter().min().filter(|_| is_main).unwrap_or(top);
        self.add(lowest..descriptor_end, Zone::ThreadLocals);
        self.shim_tls.insert(thread.shim_tls.start, (thread.shim_tls.end, ()));
        self.program_tls.extend(thread.program_tls.map(|start| (start.get(), (own.end, start.get()))));
        Some(())
    }

    pub fn at(&self, address: u64) -> Option<Zone> {
        find(&self.shim_tls, address).map(|()| Zone::Stale).or_else(|| find(&self.zones, address))
    }

    /// The offset from the start of the nearest block of the executable's thread-locals.
    pub fn offset_in_program_tls(&self, address: u64) -> Option<u64> {
        find(&self.program_tls, address).map(|start| address - start)
    }
}
