//! Tells the memory that a program maps for itself from what its allocator maps. The allocator's is already
//! counted, block by block.
//!
//! The shim reports nothing from within a function that it has patched. But it cannot tell when a thread is
//! inside a `LockedAllocator` or a preloaded `malloc`, nor when an allocator works on its own, as in its
//! constructor. The stack shows all of those.

use crate::collect::event::mapping::{Change, Mapping};
use crate::collect::event::{ProcessId, RawStack, ThreadId, Trace};
use crate::collect::symbolize::Resolver;
use crate::profile::Hook;
use crate::support::procfs::{self, AddressSpace, Pid};

/// The address space that a process had reserved before an attach. What it makes writable of that counts.
pub struct OlderReservations {
    /// The id that the process has in its own namespace, and so reports.
    pub pid: Pid,
    pub reservations: Vec<Mapping>,
}

impl OlderReservations {
    pub fn of(pid: Pid) -> Option<Self> {
        let all = AddressSpace::open(pid).ok()?.mappings(u64::MAX).ok()?;
        let reserved = all.into_iter().filter(|it| it.name.is_empty() && it.access.starts_with("---"));
        let as_change = |it: procfs::Mapping| {
            Mapping::new(
                if it.has_flag("nr") { Change::ReservedSparse } else { Change::Reserved },
                it.addresses,
            )
        };
        Some(Self {
            pid: procfs::innermost_pid(pid).unwrap_or(pid),
            reservations: reserved.map(as_change).collect(),
        })
    }
}

/// Whether the process's mappings are recorded, and can be told from those of its allocator.
pub fn knows_mappings(trace: &Trace, resolver: &mut Resolver, id: ProcessId) -> bool {
    let process = trace.process(id);
    let mut has_names = || resolver.program(trace, id).is_some_and(|binary| binary.elf.has_symbols());
    process.watches_mappings
        && !process.has_stackless_mappings
        && (process.hook != Some(Hook::Allocator) || has_names())
}

/// What the change means for the program's own mappings, if anything.
pub fn of_program(
    trace: &Trace,
    resolver: &mut Resolver,
    process: ProcessId,
    stack: RawStack,
    mapping: Mapping,
) -> Option<Mapping> {
    let is_new = matches!(mapping.change, Change::Mapped | Change::MappedSparse);
    if !is_new && mapping.change != Change::Opened {
        // These add nothing, or add only to memory that is already known to be the program's.
        return Some(mapping);
    }
    if knows_mappings(trace, resolver, process) && !resolver.is_in_allocator(trace, process, stack) {
        return Some(mapping);
    }
    is_new.then_some(Mapping { change: Change::Unmapped, ..mapping })
}

/// The process whose address space that of `thread` began as: the parent of a fork, or the same program
/// before a `LockedAllocator` took over.
pub fn original(trace: &Trace, thread: ThreadId) -> Option<ProcessId> {
    let own = trace.thread(thread).process;
    let ancestors = std::iter::successors(Some(thread), |&it| trace.thread(it).parent);
    let mut processes = ancestors.map(|it| trace.thread(it).process).filter(|_| trace.process(own).is_fork);
    trace.process(own).first_entry.or_else(|| processes.find(|&process| process != own))
}
