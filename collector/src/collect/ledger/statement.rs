//! The final figures of each account.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::account::{Account, Amount};
use super::blocks::Blocks;
use super::older_blocks::OlderBlocks;
use super::own_peaks::OwnPeaks;
use super::regions::Regions;
use super::tally::{AccountId, Tally, TallyId};
use crate::collect::event::{ProcessId, RawStack, RegionLabel, ThreadId, Trace};
use crate::profile::{Coverage, Metric, Series, Site, Test, Timeline};
use crate::support::spare;

/// The memory of fewer tallies than this is not worth a system call.
const TALLIES_PER_RELEASE: usize = 4096;

pub struct Statements {
    pub by_account: Vec<Statement>,
    /// How many allocations each process made, in any account.
    pub allocations: Vec<u64>,
    /// How many bytes from before an attach each process has freed.
    pub older_freed: BTreeMap<ProcessId, u64>,
}

/// Where a site's calls were made.
#[derive(Debug)]
pub struct Place {
    pub tally: TallyId,
    pub stack: RawStack,
    /// The regions around the calls, outermost first.
    pub regions: Rc<[RegionLabel]>,
}

#[derive(Debug, Default)]
pub struct Statement {
    /// The sites have no stacks yet. Each has the place of the same index.
    pub(super) sites: Vec<Site>,
    pub(super) places: Vec<Place>,
    pub(super) timeline: Timeline,
    /// Some call came without a pointer and size.
    lacks_sizes: bool,
    has_own_peaks: bool,
}

impl Statement {
    /// An entry with those figures that this kind of recording can know, and the place of each of its sites.
    pub fn into_figures(self, trace: &Trace, process: ProcessId) -> (Test, Vec<Place>) {
        let Self { mut sites, mut places, timeline, lacks_sizes, has_own_peaks } = self;
        if trace.process(process).watched.c_allocator && !trace.process(process).is_fork {
            // Such an allocator frees its own records as a thread ends, and the test did not allocate those.
            let is_own =
                |(site, place): &(Site, Place)| place.stack != RawStack::NONE || Metric::Calls.of(site) > 0;
            (sites, places) = sites.into_iter().zip(places).filter(is_own).unzip();
        }
        let (sizes, sample_bytes) = (trace.has_sizes && !lacks_sizes, trace.sample_bytes);
        for site in &mut sites {
            if !sizes {
                (site.sizes, site.growth, site.patterns) = (None, None, None);
            }
            // Every mapping is reported, so its figures are no estimates.
            if sample_bytes.is_some() && site.mapped.is_none() {
                site.sampled.get_or_insert_default().may_lack_frees = trace.has_lost_samples();
            }
        }
        let own_peaks = has_own_peaks || sites.is_empty();
        let coverage =
            Coverage { sizes, frees: trace.records_frees, own_peaks, sample_bytes, ..Coverage::FULL };
        // Under `--sample` the timeline's clock would count samples, and not operations.
        let has_timeline =
            Metric::Peak.is_known(coverage) && timeline.operations > 0 && sample_bytes.is_none();
        let timeline = has_timeline.then_some(timeline);
        (Test { coverage, timeline, sites: sites.into(), ..Test::default() }, places)
    }
}

/// All that the statements need from the live blocks. Those can be dropped before the statements are made.
pub(super) struct Closing<'a> {
    regions: &'a Regions,
    replaced: FxHashMap<TallyId, Amount>,
    allocations: Vec<u64>,
    older_freed: BTreeMap<ProcessId, u64>,
}

impl<'a> Closing<'a> {
    /// This also adds to `tallies` the blocks that are still live after their regions have ended.
    pub fn new(tallies: &mut [Tally], blocks: &[Blocks], regions: &'a Regions, older: &OlderBlocks) -> Self {
        let mapped = blocks.iter().flat_map(Blocks::mapped).map(|(_, block)| block);
        let live = blocks.iter().flat_map(Blocks::iter).copied().chain(mapped);
        for block in live.filter(|block| regions.has_ended(block.repeat)) {
            tallies[block.tally.0 as usize].count_outlived(block.bytes);
        }
        let allocations = blocks.iter().map(|blocks| blocks.allocations).collect();
        Self { regions, replaced: older.replaced(blocks, tallies), allocations, older_freed: older.freed() }
    }

    pub fn statements(
        self,
        mut accounts: Vec<Account>,
        mut tallies: Vec<Tally>,
        own_peaks: Option<&OwnPeaks>,
        account_of: impl Fn(ThreadId) -> Option<AccountId>,
    ) -> Statements {
        let Self { regions, replaced, allocations, older_freed } = self;
        let start = |account: &mut Account| {
            account.close(&tallies);
            let count = std::mem::take(&mut account.tallies).len();
            let (sites, places) = (Vec::with_capacity(count), Vec::with_capacity(count));
            Statement {
                sites,
                places,
                lacks_sizes: account.lacks_sizes,
                has_own_peaks: own_peaks.is_some(),
                timeline: account.take_timeline(),
            }
        };
        let mut by_account: Vec<Statement> = accounts.iter_mut().map(start).collect();

        let mut repeats = FxHashMap::default();
        for (thread, path, count) in regions.repeats() {
            *repeats.entry((account_of(thread), path)).or_default() += count;
        }
        let (mut names, mut resident) = (FxHashMap::default(), tallies.len());
        while let Some(tally) = tallies.pop() {
            let (id, index, path) = (TallyId(tallies.len() as u32), tally.account.0 as usize, tally.regions);
            let regions = Rc::clone(names.entry(path).or_insert_with(|| regions.names(path).into()));
            by_account[index].places.push(Place { tally: id, stack: tally.stack, regions });
            let region_repeats = repeats.get(&(Some(tally.account), path)).copied().unwrap_or(0);
            let site = site(id, tally, &accounts[index], replaced.get(&id).copied().unwrap_or_default());
            let (own_peaks, library) =
                own_peaks.map(|it| (it.of(id), it.kind(id).is_library)).unwrap_or_default();
            by_account[index].sites.push(Site { region_repeats, own_peaks, library, ..site });
            // Giving the memory back on the way keeps a million tallies and their sites from being resident together.
            if tallies.len() + TALLIES_PER_RELEASE.max(resident / 8) < resident {
                spare::release(&mut tallies);
                resident = tallies.len();
            }
        }
        for Statement { sites, places, .. } in &mut by_account {
            sites.reverse();
            places.reverse();
        }
        Statements { by_account, allocations, older_freed }
    }
}

/// What has only `replaced` blocks from before an attach is no leak.
fn site(id: TallyId, tally: Tally, account: &Account, replaced: Amount) -> Site {
    let leak = account.leaks.as_ref().and_then(|leaks| leaks.get(&id).copied()).unwrap_or_default();
    let site = tally.into_site(account.level.peak_number);
    let estimates = account.samples.tallies.get(&id);
    let series =
        || Series { replaced: replaced.bytes, replaced_blocks: replaced.blocks, ..Series::default() };
    Site {
        sampled: estimates.map(|sums| Box::new(sums.variances(site.peak, account.level.operations))),
        mapped: account.mapped.get(&id).copied(),
        leaked: leak.bytes.saturating_sub(replaced.bytes),
        leaked_blocks: leak.blocks.saturating_sub(replaced.blocks),
        series: (replaced.bytes > 0).then(|| Box::new(series())),
        ..site
    }
}
