//! From findings to the errors of a profile's entries.

use super::checker::Checker;
use super::findings::{Finding, Provisos};
use crate::collect::analysis::Entry;
use crate::collect::attribute::Books;
use crate::collect::event::guard::{Layouts, SiteKey};
use crate::collect::event::{Code, ProcessId, RawStack, Trace};
use crate::collect::ledger::AccountId;
use crate::collect::symbolize::Resolver;
use crate::profile::{ErrorKind, HeapError, Hook, NoteKind, Origin, ProtectKey, Site};

const NO_ZONES: &str =
    "blocks of its own allocator have no red zones, so writes around them and after their free go unseen";
const NO_LAYOUTS: &str = "not every call to Rust's allocator was seen, so wrong layouts and wrong allocators may be missed; use an unoptimised build";
const NOT_FINISHED: &str =
    "its live blocks were not checked at its end, as it was killed or ran another program";

const NOT_GUARDED: &str = "--guard is limited: it checks nothing in an executable that is static or has a malloc of its own; build one that is not.";

/// A recording's proven errors, each with the account and the process that it belongs to.
pub struct HeapErrors {
    checker: Checker,
    errors: Vec<(AccountId, ProcessId, HeapError)>,
}

impl Checker {
    /// Whether the shim saw every call to Rust's global allocator.
    fn sees_all_layouts(&self, trace: &Trace, resolver: &mut Resolver, process: ProcessId) -> bool {
        match self.heap_of(trace, process).map(|heap| heap.layouts) {
            Some(Layouts::OfDefault) => true,
            Some(Layouts::OfCustom) => resolver
                .program(trace, process)
                .is_some_and(|binary| binary.elf.allocator().is_inlined == Some(false)),
            Some(Layouts::Unseen) | None => false,
        }
    }

    /// Whether all of the finding's provisos hold, so that it is an error for certain.
    pub(super) fn is_proven(&self, trace: &Trace, resolver: &mut Resolver, finding: &Finding) -> bool {
        let Provisos { all_layouts_seen, is_of_c, all_calls_seen } = finding.provisos;
        let process = trace.thread(finding.thread).process;
        (!all_layouts_seen || self.sees_all_layouts(trace, resolver, process))
            && is_of_c.is_none_or(|stack| !ends_in_rusts_allocator(trace, resolver, stack))
            && (!all_calls_seen || sees_all_calls(trace, process))
    }

    /// An error goes to the owner of its block, or else to the owner of the call that was at fault.
    pub fn finish(mut self, trace: &Trace, books: &mut Books) -> HeapErrors {
        let Books { resolver, attribution, ledger, .. } = books;
        self.add_second_frees(ledger);
        let mut errors = Vec::new();
        for finding in &self.findings.all {
            if finding.count > 0 && self.is_proven(trace, resolver, finding) {
                let (thread, culprit) = (finding.thread, finding.culprit);
                let mut account_for = |thread, stack| attribution.account_for(trace, resolver, thread, stack);
                let owner = finding
                    .made
                    .map(|made| made.account.unwrap_or_else(|| account_for(made.thread, made.stack)));
                let owner = owner.filter(|&account| account != AccountId::NOBODY);
                let account =
                    owner.or_else(|| Some(account_for(thread, culprit?))).unwrap_or(AccountId::NOBODY);
                errors.push((account, trace.thread(finding.thread).process, error(trace, resolver, finding)));
            }
        }
        HeapErrors { checker: self, errors }
    }
}

fn ends_in_rusts_allocator(trace: &Trace, resolver: &mut Resolver, stack: RawStack) -> bool {
    let stack = resolver.stack(trace, stack, &[]).id;
    resolver.stacks.outwards(stack).next().map(|id| resolver.stacks.frame(id)).is_some_and(|frame| {
        frame.origin == Origin::Allocator || frame.origin == Origin::Std && frame.function.contains("alloc")
    })
}

/// Whether every allocation of the process was recorded. An allocator inside the executable may make
/// some for itself that the shim does not see.
fn sees_all_calls(trace: &Trace, id: ProcessId) -> bool {
    let process = trace.process(id);
    let is_plain = !process.is_hidden
        && !process.has_escaping_calls
        && !process.watched.c_allocator
        && !process.watched.new_keeps_calls
        && !process.watched.rust_calls
        && !process.watched.rust_sizes;
    trace.sees_whole_processes
        && trace.lost_events == Some(0)
        && !trace.is_damaged
        && (process.hook == Some(Hook::Allocator) || is_plain)
}

fn error(trace: &Trace, resolver: &mut Resolver, finding: &Finding) -> HeapError {
    let &Finding { kind, count, made, freed, culprit, freed_as, offsets, .. } = finding;
    let mut site = |stack, is_typed: bool| Site {
        stack: resolver.stack(trace, stack, &[]).id,
        type_: is_typed.then(|| resolver.type_of(trace, stack)).flatten(),
        ..Site::default()
    };
    HeapError {
        kind,
        count,
        block: made.and_then(|made| made.layout),
        freed_as,
        offsets,
        allocated: made.map(|made| site(made.stack, true)),
        freed: freed.map(|stack| site(stack, false)),
        culprit: culprit.map(|stack| site(stack, false)),
        protect: made.filter(|_| kind.is_write()).map(|made| protect_key(trace, made.stack, kind)),
    }
}

fn protect_key(trace: &Trace, stack: RawStack, kind: ErrorKind) -> ProtectKey {
    let outwards = std::iter::successors(trace.stacks.split(stack), |it| trace.stacks.split(it.0));
    let is_shims = |code: &&Code| code.module.is_some_and(|id| trace.stacks.modules[id.0 as usize].is_shim());
    let codes = outwards.map(|(_, code)| &trace.stacks.codes[code.0 as usize]).skip_while(is_shims);
    let addresses = codes.map(|code| code.address.unwrap_or(0));
    ProtectKey(SiteKey::new(addresses, kind == ErrorKind::Underrun).0)
}

impl HeapErrors {
    /// Gives each entry its errors, and says what `--guard` could not check in it.
    pub fn add_to(self, entries: &mut [Entry], trace: &Trace, resolver: &mut Resolver) {
        let Self { checker, errors } = self;
        for (account, process, error) in errors {
            // An error in nobody's account must not be lost, so it goes to another entry of its process.
            let of_process = || entries.iter().position(|entry| entry.process == process);
            let at = entries.iter().position(|entry| entry.account == account).or_else(of_process);
            if let Some(entry) = entries.get_mut(at.unwrap_or(0)) {
                entry.test.errors.push(error);
            }
        }
        for &mut Entry { ref mut test, process, .. } in entries {
            let (heap, is_fork) = (checker.heap_of(trace, process), trace.process(process).is_fork);
            // A forked copy that does no harm and runs another program reports nothing.
            test.is_guarded = heap.is_some() || checker.is_guarding() && (is_fork || !test.errors.is_empty());
            if checker.is_asked_for && !test.is_guarded {
                test.notes.push(NoteKind::NotGuarded.saying(NOT_GUARDED));
            }
            let Some(heap) = heap else { continue };
            let is_rust =
                resolver.program(trace, process).is_some_and(|binary| binary.elf.has_symbol_with("rust_"));
            let gaps = [
                (NO_ZONES, heap.has_blocks_without_zones || trace.process(process).watched.c_allocator),
                (NO_LAYOUTS, is_rust && !checker.sees_all_layouts(trace, resolver, process)),
                (NOT_FINISHED, !heap.is_finished && !is_fork),
            ];
            for (gap, _) in gaps.into_iter().filter(|&(_, applies)| applies) {
                test.notes.push(NoteKind::PartlyGuarded.saying(format!("--guard is limited: {gap}.")));
            }
        }
    }
}
