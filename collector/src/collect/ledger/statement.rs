//! An account's final figures.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::account::Account;
use super::regions::Regions;
use super::tally::{AccountId, Tally, TallyId};
use crate::collect::event::{RawStack, RegionLabel, ThreadId};
use crate::profile::{Site, Timeline};
use crate::support::spare;

#[derive(Debug, Default)]
pub struct Statement {
    /// Their stacks are not filled in.
    pub sites: Vec<Site>,
    /// For each site, its stack and the regions around it, outermost first.
    pub places: Vec<(RawStack, Rc<[RegionLabel]>)>,
    /// Some call came without a pointer and size.
    pub lacks_sizes: bool,
    pub timeline: Timeline,
}

/// By account id.
pub(super) fn all(
    mut accounts: Vec<Account>,
    mut tallies: Vec<Tally>,
    regions: &Regions,
    account_of: impl Fn(ThreadId) -> Option<AccountId>,
) -> Vec<Statement> {
    let moments: Vec<u64> = accounts.iter().map(|account| account.level.operations).collect();
    let start = |account: &mut Account| {
        account.close(&tallies);
        let count = std::mem::take(&mut account.tallies).len();
        let (sites, places) = (Vec::with_capacity(count), Vec::with_capacity(count));
        Statement { sites, places, lacks_sizes: account.lacks_sizes, timeline: account.take_timeline() }
    };
    let mut statements: Vec<Statement> = accounts.iter_mut().map(start).collect();

    let mut repeats = FxHashMap::default();
    for (thread, path, count) in regions.repeats() {
        *repeats.entry((account_of(thread), path)).or_default() += count;
    }
    let (mut names, mut resident) = (FxHashMap::default(), tallies.len());
    while let Some(tally) = tallies.pop() {
        let (id, index, path) = (TallyId(tallies.len() as u32), tally.account.0 as usize, tally.regions);
        let (account, statement) = (&accounts[index], &mut statements[index]);
        let leak = account.leaks.as_ref().and_then(|leaks| leaks.get(&id).copied()).unwrap_or_default();
        let region_repeats = repeats.get(&(Some(tally.account), path)).copied().unwrap_or(0);
        statement
            .places
            .push((tally.stack, Rc::clone(names.entry(path).or_insert_with(|| regions.names(path).into()))));
        let site = tally.into_site(account.level.peak_number);
        let estimates = account.samples.tallies.get(&id);
        statement.sites.push(Site {
            sampled: estimates.map(|sums| Box::new(sums.variances(site.peak, moments[index]))),
            leaked: leak.bytes,
            leaked_blocks: leak.blocks,
            region_repeats,
            ..site
        });
        // So that a million tallies and their sites are never in memory together.
        if tallies.len() < resident / 8 * 7 {
            spare::release(&mut tallies);
            resident = tallies.len();
        }
    }
    for Statement { sites, places, .. } in &mut statements {
        sites.reverse();
        places.reverse();
    }
    statements
}
