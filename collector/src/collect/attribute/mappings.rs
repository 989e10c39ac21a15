//! Tells the memory that a program maps for itself from what its allocator maps. The allocator's is already
//! counted, block by block.
//!
//! The shim reports nothing from within a function that it has patched. But it cannot tell when a thread is
//! inside a `LockedAllocator` or a preloaded `malloc`, nor when an allocator works on its own, as in its
//! constructor. The stack shows all of those.

use std::ops::Range;

use crate::collect::event::mapping::{Change, Mapping};
use crate::collect::event::{ProcessId, RawStack, ThreadId, Trace};
use crate::collect::symbolize::Resolver;
use crate::profile::Hook;
use crate::support::procfs::{self, AddressSpace, Pid};

/// The anonymous memory that a process had mapped before an attach.
pub struct OlderMappings {
    /// The id that the process has in its own namespace, and so reports.
    pub pid: Pid,
    /// What the process makes writable of these counts as new.
    pub reservations: Vec<Mapping>,
    /// The ranges that would have counted in full, had they been recorded. Unmapping them offsets new mappings.
    pub writable: Vec<Range<u64>>,
}

impl OlderMappings {
    pub fn of(pid: Pid) -> Option<Self> {
        let mut older = Self {
            pid: procfs::innermost_pid(pid).unwrap_or(pid),
            reservations: Vec::new(),
            writable: Vec::new(),
        };
        let all = AddressSpace::open(pid).ok()?.mappings(u64::MAX).ok()?;
        // The kernel gives shared anonymous memory the name of this file.
        for mapping in all.into_iter().filter(|it| it.name.is_empty() || it.name.starts_with("/dev/zero")) {
            // `MAP_NORESERVE` shows as `nr`, and `MAP_STACK` as `nh`.
            let (is_sparse, is_stack) = (mapping.has_flag("nr"), mapping.has_flag("nh"));
            if mapping.access.starts_with("---") {
                let change = if is_sparse { Change::ReservedSparse } else { Change::Reserved };
                older.reservations.push(Mapping::new(change, mapping.addresses));
            } else if mapping.access.starts_with("rw") && !is_sparse && !is_stack {
                older.writable.push(mapping.addresses);
            }
        }
        Some(older)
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
