//! From findings to the errors of a profile's entries.

use super::checker::Checker;
use super::findings::{Finding, Provisos};
use crate::collect::attribute::Attribution;
use crate::collect::event::guard::{Layouts, SiteKey};
use crate::collect::event::{Code, ProcessId, RawStack, Trace};
use crate::collect::ledger::AccountId;
use crate::collect::symbolize::Resolver;
use crate::profile::{ErrorKind, HeapError, Hook, NoteKind, Origin, ProtectKey, Site, Test};

const NO_ZONES: &str =
    "blocks of its own allocator have no red zones, so writes around them and after their free go unseen";
const NO_LAYOUTS: &str = "not every call to Rust's allocator was seen, so wrong layouts and wrong allocators may be missed; use an unoptimised build";
const NOT_FINISHED: &str =
    "its live blocks were not checked at its end, as it was killed or ran another program";

/// A recording's errors, each with the account and the process that it belongs to.
pub struct Outcome {
    checker: Checker,
    errors: Vec<(AccountId, ProcessId, HeapError)>,
}

impl Checker {
    fn sees_all_layouts(&self, trace: &Trace, resolver: &mut Resolver, process: ProcessId) -> bool {
        match self.heap_of(process).map(|heap| self.heaps[heap].layouts) {
            Some(Layouts::OfDefault) => true,
            Some(Layouts::OfCustom) => resolver
                .program(trace, process)
                .is_some_and(|binary| binary.elf.allocator().is_inlined == Some(false)),
            Some(Layouts::Unseen) | None => false,
        }
    }

    /// Whether nothing but symbols is needed to tell that the finding is an error.
    pub fn is_proven(&self, trace: &Trace, resolver: &mut Resolver, finding: &Finding) -> bool {
        let Provisos { all_layouts_seen, is_of_c, all_calls_seen } = finding.provisos;
        let process = trace.thread(finding.thread).process;
        (!all_layouts_seen || self.sees_all_layouts(trace, resolver, process))
            && is_of_c.is_none_or(|stack| !ends_in_rusts_allocator(trace, resolver, stack))
            && (!all_calls_seen || sees_all_calls(trace, process))
    }

    pub fn finish(self, trace: &Trace, resolver: &mut Resolver, attribution: &mut Attribution) -> Outcome {
        let mut errors = Vec::new();
        for finding in self.found() {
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
        Outcome { checker: self, errors }
    }
}

fn ends_in_rusts_allocator(trace: &Trace, resolver: &mut Resolver, stack: RawStack) -> bool {
    let stack = resolver.stack(trace, stack, &[]).id;
    resolver.stacks.outwards(stack).next().map(|id| resolver.stacks.frame(id)).is_some_and(|frame| {
        frame.origin == Origin::Allocator || frame.origin == Origin::Std && frame.function.contains("alloc")
    })
}

/// An allocator inside the executable may allocate for itself, out of sight.
fn sees_all_calls(trace: &Trace, id: ProcessId) -> bool {
    let process = trace.process(id);
    let is_plain = !process.is_hidden
        && !process.has_escaping_calls
        && !process.watched.c_allocator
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

impl Outcome {
    /// `owners` has each test's account and process. An error of nobody's goes to an entry of its process.
    pub fn add_to(
        self,
        tests: &mut [Test],
        owners: &[(AccountId, ProcessId)],
        trace: &Trace,
        resolver: &mut Resolver,
    ) {
        let Self { checker, errors } = self;
        for (test, &(_, process)) in tests.iter_mut().zip(owners) {
            let heap = checker.heap_of(process).map(|heap| &checker.heaps[heap]);
            // A forked copy that does no harm and runs another program reports nothing.
            test.is_guarded = heap.is_some() || trace.process(process).is_fork && checker.is_guarding();
            let Some(heap) = heap else { continue };
            let is_rust =
                resolver.program(trace, process).is_some_and(|binary| binary.elf.has_symbol_with("rust_"));
            let gaps = [
                (NO_ZONES, heap.has_blocks_without_zones || trace.process(process).watched.c_allocator),
                (NO_LAYOUTS, is_rust && !checker.sees_all_layouts(trace, resolver, process)),
                (NOT_FINISHED, !heap.is_finished && !trace.process(process).is_fork),
            ];
            let gaps = gaps.into_iter().filter(|(_, holds)| *holds);
            test.notes.extend(
                gaps.map(|(gap, _)| NoteKind::PartlyGuarded.saying(format!("--guard is limited: {gap}."))),
            );
        }
        for (account, process, error) in errors {
            let of_process = || owners.iter().position(|owner| owner.1 == process);
            let at = owners.iter().position(|owner| owner.0 == account).or_else(of_process).unwrap_or(0);
            if let Some(test) = tests.get_mut(at) {
                test.is_guarded |= checker.is_guarding();
                test.errors.push(error);
            }
        }
    }
}
