//! From the ledger's statements to a recording's entries.

use rustc_hash::FxHashMap;

use super::collected::Collected;
use super::visibility::{self, Visibility};
use super::{Collector, estimated};
use crate::collect::attribute::{Attribution, Named, name_accounts};
use crate::collect::event::{ThreadId, Trace};
use crate::collect::guard::Outcome;
use crate::collect::history::Reading;
use crate::collect::ledger::{AccountId, Statement};
use crate::collect::symbolize::Resolver;
use crate::profile::{Coverage, Hook, Metric, Note, Quality, Recording, Source, StackId, Test};

pub(super) const NO_STACKS: &str = "the recording has no stacks; record them with `perf record --call-graph dwarf`, and keep `ip` in `perf script -F`";

impl Collector<'_> {
    pub fn finish(self, trace: &Trace, source: Source) -> Collected {
        self.finish_with(trace, source, |_, _, _| {})
    }

    /// `add` may add to each entry, whose sites are still in the order of its account's tallies.
    pub(super) fn finish_with(
        self,
        trace: &Trace,
        source: Source,
        add: impl FnMut(&mut Test, AccountId, &mut Resolver),
    ) -> Collected {
        let Self { mut resolver, mut attribution, ledger, mut checker, chronicle, .. } = self;
        checker.add_second_frees(&ledger);
        let errors = checker.finish(trace, &mut resolver, &mut attribution);
        let (allocations, histories) = (ledger.allocations_by_process(), chronicle.read(&ledger));
        attribution.add_silent_programs(trace, &mut resolver);
        let statements = ledger.finish(|thread| attribution.account_of(trace, thread));
        let books = Books { statements, allocations, histories, errors: Some(errors) };
        let mut collected = books.assemble(trace, source, &attribution, &mut resolver, add);
        (collected.profile.stacks, collected.source_paths) = (resolver.stacks, resolver.source_paths);
        collected
    }

    /// The profile until now. Heap errors are judged only at the end.
    pub(super) fn so_far(
        &mut self,
        trace: &Trace,
        source: Source,
        add: impl FnMut(&mut Test, AccountId, &mut Resolver),
    ) -> Collected {
        let Self { resolver, attribution, ledger, chronicle, .. } = self;
        let (allocations, histories) = (ledger.allocations_by_process(), chronicle.read(ledger));
        let statements = ledger.so_far(|thread| attribution.account_of(trace, thread));
        let books = Books { statements, allocations, histories, errors: None };
        let mut collected = books.assemble(trace, source, attribution, resolver, add);
        (collected.profile.stacks, collected.source_paths) =
            (resolver.stacks.clone(), resolver.source_paths.clone());
        collected
    }
}

/// All that was counted.
struct Books<'a> {
    statements: Vec<Statement>,
    /// By process.
    allocations: Vec<u64>,
    histories: Option<Reading<'a>>,
    errors: Option<Outcome>,
}

impl Books<'_> {
    /// The stacks and source paths stay with the resolver.
    fn assemble(
        self,
        trace: &Trace,
        source: Source,
        attribution: &Attribution,
        resolver: &mut Resolver,
        mut add: impl FnMut(&mut Test, AccountId, &mut Resolver),
    ) -> Collected {
        let Self { mut statements, allocations, mut histories, errors } = self;
        let is_complete = trace
            .lost_events
            .map(|lost| lost == 0)
            .filter(|_| !trace.is_damaged)
            .or(trace.is_damaged.then_some(false));
        let lost_events = trace.lost_events.filter(|&lost| lost > 0 || !trace.is_damaged);
        let mut quality = Quality { complete: is_complete, lost_events, ..Quality::default() };

        // Lost and duplicate events, by account.
        let mut flaws: FxHashMap<AccountId, (u64, u64)> = FxHashMap::default();
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
            quality.duplicate_events += thread.duplicate_events;
            if let Some(flaws) =
                attribution.account_of(trace, id).map(|account| flaws.entry(account).or_default())
            {
                *flaws = (flaws.0 + thread.lost_events, flaws.1 + thread.duplicate_events);
            }
        }

        let saw_a_process = trace.processes.iter().any(|process| process.hook.is_some());
        let mut collected = Collected { saw_a_process, unseen: trace.unseen.clone(), ..Collected::default() };
        let mut warnings = trace.warnings.clone();
        let mut owners = Vec::new();
        for named in name_accounts(attribution, trace, resolver) {
            owners.push((named.account, named.process));
            let statement =
                statements.get_mut(named.account.0 as usize).map(std::mem::take).unwrap_or_default();
            let (lost, duplicate_events) = flaws.get(&named.account).copied().unwrap_or_default();
            // Any loss may be a free of this test's, or one of its last events.
            let lost_events =
                if is_complete == Some(true) { Some(0) } else { Some(lost).filter(|&lost| lost > 0) };
            let own_quality = Quality { complete: is_complete, lost_events, duplicate_events, cut_stacks: 0 };
            collected.pids.push(trace.process(named.process).pid);
            let seen = allocations.get(named.process.0 as usize).copied().unwrap_or(0);
            let (account, process) = (named.account, named.process);
            let mut test = entry(trace, resolver, named, statement, own_quality, seen);
            histories.iter_mut().for_each(|histories| histories.add_to(&mut test, account, process));
            estimated::mark(&mut test, trace);
            add(&mut test, account, resolver);
            if trace.process(process).watched.c_allocator && !trace.process(process).is_fork {
                // The allocator frees its own records as a thread ends, and their allocation was not the test's.
                test.sites.retain(|site| site.stack != StackId::EMPTY || Metric::Calls.of(site) > 0);
            }

            quality.cut_stacks += test.quality.cut_stacks;
            collected.profile.tests.push(test);
        }

        if let Some(errors) = errors {
            errors.add_to(&mut collected.profile.tests, &owners, trace, resolver);
        }

        let sites = || {
            collected
                .profile
                .tests
                .iter()
                .flat_map(|test| &test.sites)
                .filter(|site| Metric::Calls.of(site) > 0)
        };
        if sites().next().is_some() && sites().all(|site| resolver.stacks.split(site.stack).is_none()) {
            warnings.insert(NO_STACKS.into());
        }
        warnings.extend(resolver.warnings());
        warnings.extend(estimated::has_losses(trace).then(|| estimated::MAY_LACK_FREES.into()));
        collected.profile.recording = Recording {
            source,
            probes: trace.probes.clone(),
            quality,
            warnings,
            sample_bytes: trace.sample_bytes,
            ..Recording::default()
        };
        let programs = trace.processes.iter().filter_map(|process| process.program.as_ref());
        collected.built = programs.filter_map(|path| path.metadata().ok()?.modified().ok()).max();
        collected
    }
}

/// `allocations` are those of its whole process.
fn entry(
    trace: &Trace,
    resolver: &mut Resolver,
    named: Named,
    statement: Statement,
    quality: Quality,
    allocations: u64,
) -> Test {
    let process = trace.process(named.process);
    let mut test = Test {
        key: named.key,
        role: named.role,
        hook: process.hook,
        notes: named.notes,
        quality,
        sites: statement.sites.into(),
        ..Test::default()
    };
    let sizes = trace.has_sizes && !statement.lacks_sizes;
    test.coverage = Coverage { sizes, frees: trace.records_frees, ..Coverage::FULL };

    if process.outlives_recording {
        test.quality.complete = Some(false);
        test.notes.push(Note::remark("It was still running when the command ended."));
    }

    for (site, (stack, regions)) in test.sites.iter_mut().zip(statement.places) {
        if !sizes {
            (site.sizes, site.growth) = (None, None);
        }
        site.type_ = resolver.type_of(trace, stack);
        let stack = resolver.stack(trace, stack, &regions);
        site.stack = stack.id;
        if stack.is_cut {
            test.quality.cut_stacks += Metric::Calls.of(site);
        }
    }
    test.timeline = Some(statement.timeline)
        .filter(|timeline| Metric::Peak.is_known(test.coverage) && timeline.operations > 0);

    let binary = resolver.program(trace, named.process).filter(|_| process.hook == Some(Hook::Malloc));
    let allocations = Some(allocations).filter(|_| !process.is_fork && trace.sample_bytes.is_none());
    let elf = binary.as_ref().filter(|_| trace.sees_whole_processes).map(|binary| &binary.elf);
    match visibility::of(process, elf, allocations) {
        Visibility::Whole(note) => test.notes.extend(note.map(Note::remark)),
        Visibility::Partial(cause) => test.make_unknown([Note::remark(cause)]),
    }
    test
}
