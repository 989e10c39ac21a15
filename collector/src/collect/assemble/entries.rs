//! Makes a profile's entry out of each account of the ledger.

use rustc_hash::FxHashMap;

use super::libraries;
use super::visibility::{self, Visibility};
use crate::collect::analysis::Entry;
use crate::collect::attribute::{Attribution, Named, knows_mappings, name_accounts};
use crate::collect::event::{Process, ThreadId, Trace};
use crate::collect::ledger::{AccountId, Statement, Statements};
use crate::collect::symbolize::{Resolver, cached_by_libc};
use crate::profile::{Hook, Mapped, Note, NoteKind, Quality, Site, Test};
use crate::support::text::counted;

const RUNS_ELSEWHERE: &str = "Its start was never seen, because libtest ran it in another process. Build the tests \
    without `-Zpanic-abort-tests`.";
const COUNTS_BY_TOUCH: &str = "Its mappings with MAP_NORESERVE count by the pages that were found to be touched, \
    when it gave mapped memory back and when it ended. That can be too little at its peak, or if it was killed.";
const MAPPINGS_NEED_NAMES: &str = "Memory that it maps for itself is not counted, because without the program's \
    symbols that cannot be told from what its allocator maps.";

/// The entries, in the order of their first events. Their stacks are added to the resolver's.
pub fn entries(
    statements: Statements,
    trace: &Trace,
    attribution: &Attribution,
    resolver: &mut Resolver,
) -> Vec<Entry> {
    let Statements { mut by_account, allocations, mut older_freed } = statements;
    let qualities = qualities(trace, attribution);
    let mut entries = Vec::new();
    for named in name_accounts(attribution, trace, resolver) {
        let statement = by_account.get_mut(named.account.0 as usize).map(std::mem::take).unwrap_or_default();
        let quality = qualities.get(&named.account).copied().unwrap_or_else(|| quality_without_losses(trace));
        let is_elsewhere = named.runs_elsewhere;
        let mut entry = entry(trace, resolver, named, statement, quality);
        let allocations = allocations.get(entry.process.0 as usize).copied().unwrap_or(0);
        match visibility_of(trace, resolver, &entry, allocations) {
            _ if is_elsewhere => entry.test.make_unknown([Note::remark(RUNS_ELSEWHERE)]),
            Visibility::Whole(caveat) => entry.test.notes.extend(caveat.map(Note::remark)),
            Visibility::Incomplete(cause) => {
                entry.test.quality.complete = Some(false);
                entry.test.notes.push(NoteKind::UnseenCalls.saying(cause));
            }
            Visibility::Partial(cause) => entry.test.make_unknown([Note::remark(cause)]),
        }
        if let Some(bytes @ 1..) = older_freed.remove(&entry.process) {
            entry.test.notes.push(Note::remark(format!(
                "It freed {} from before the attach. Where a site has made blocks of those sizes since, its leaked bytes and growth are net of them.",
                counted(bytes, "byte")
            )));
        }
        entries.push(entry);
    }
    entries
}

/// The quality of an entry whose own threads are not known to have lost events. A loss anywhere in the
/// recording still makes it incomplete, since that may be the free of one of its blocks.
fn quality_without_losses(trace: &Trace) -> Quality {
    let complete = trace.is_complete();
    Quality { complete, lost_events: (complete == Some(true)).then_some(0), ..Quality::default() }
}

/// Charges each thread's lost and duplicate events to the account that it worked for.
fn qualities(trace: &Trace, attribution: &Attribution) -> FxHashMap<AccountId, Quality> {
    let mut qualities = FxHashMap::default();
    for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
        let Some(account) = attribution.account_of(trace, id) else { continue };
        let quality = qualities.entry(account).or_insert_with(|| quality_without_losses(trace));
        quality.duplicate_events += thread.duplicate_events;
        if thread.lost_events > 0 && quality.complete != Some(true) {
            *quality.lost_events.get_or_insert(0) += thread.lost_events;
        }
    }
    qualities
}

fn entry(
    trace: &Trace,
    resolver: &mut Resolver,
    named: Named,
    statement: Statement,
    quality: Quality,
) -> Entry {
    let Named { account, role, process, key, notes, .. } = named;
    let (mut test, places) = statement.into_figures(trace, process);
    (test.key, test.role, test.notes) = (key, role, notes);
    (test.hook, test.quality) = (trace.process(process).hook, quality);
    test.coverage.mappings = knows_mappings(trace, resolver, process);
    if trace.process(process).outlives_recording {
        test.quality.complete = Some(false);
        test.notes.push(Note::remark("It was still running when the command ended."));
    }
    for (site, place) in test.sites.iter_mut().zip(&places) {
        site.type_ = if site.mapped.is_some() {
            Some(Mapped::TYPE.into())
        } else {
            resolver.type_of(trace, place.stack)
        };
        let stack = resolver.stack(trace, place.stack, &place.regions);
        site.stack = stack.id;
        if stack.is_cut {
            test.quality.cut_stacks += site.blocks().saturating_add(site.reallocations);
        }
    }
    test.notes.extend(about_mappings(&test, trace.process(process)).map(Note::remark));
    let live = Vec::from_iter(test.sites.iter().filter(|site| site.leaked_blocks > 0).map(|site| site.stack));
    let cached = cached_by_libc(&resolver.stacks, &live);
    for site in test.sites.iter_mut().filter(|site| cached.contains(&site.stack)) {
        (site.leaked, site.leaked_blocks) = (0, 0);
    }
    let tallies = places.iter().map(|place| place.tally).collect();
    Entry { test, account, process, tallies, peak_allocation: None }
}

/// What the reader must know about the entry's mappings, or about their absence.
fn about_mappings(test: &Test, process: &Process) -> Option<&'static str> {
    match test.coverage.mappings {
        true => test.sites.iter().any(Site::is_sparse).then_some(COUNTS_BY_TOUCH),
        false => (process.watches_mappings && !process.has_stackless_mappings).then_some(MAPPINGS_NEED_NAMES),
    }
}

/// `allocations` is how many the entry's whole process was seen to make.
fn visibility_of(trace: &Trace, resolver: &mut Resolver, entry: &Entry, allocations: u64) -> Visibility {
    let process = trace.process(entry.process);
    let binary = resolver.program(trace, entry.process).filter(|_| process.hook == Some(Hook::Malloc));
    let is_from_start = !process.is_fork && !process.is_attached;
    let allocations = Some(allocations).filter(|_| is_from_start && trace.sample_bytes.is_none());
    let elf = binary.as_ref().filter(|_| trace.sees_whole_processes || process.is_attached).map(|it| &it.elf);
    match visibility::of(process, elf, allocations) {
        Visibility::Whole(caveat) => match libraries::visibility(process, |path| resolver.library(path)) {
            Visibility::Whole(None) => Visibility::Whole(caveat),
            of_libraries => of_libraries,
        },
        of_program => of_program,
    }
}
