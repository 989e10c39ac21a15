//! Tries every rule on every call site, and ranks what is found.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::blocks::{Blocks, Savings, Stack};
use super::enums::Boxing;
use super::route::{self, Routes};
use super::rules::{Found, RULES, Rule};
use super::saving::portion;
use super::{Advice, Advised, Hint, Kind, Saving, SiteAdvice};
use crate::profile::{Counted, Coverage, Frame, Metric, Profile, Site};
use crate::report::select::{CallSite, SiteKey, TestSites};

/// One call site's stacks, each with the position of its test.
type Uses<'t> = Vec<(usize, &'t Site)>;

pub struct Advisor<'a> {
    profile: &'a Profile,
    routes: Routes<'a>,
    /// The saving that ranks the sites. By default it is the one with the largest share of its whole.
    pub ranks_by: Option<Metric>,
}

impl<'a> Advisor<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, routes: Routes::new(&profile.stacks), ranks_by: None }
    }

    /// Whether a test was recorded in enough detail for any advice.
    pub fn can_judge(coverage: Coverage) -> bool {
        Metric::Temporary.is_known(coverage) && Metric::Bytes.is_known(coverage)
    }

    /// The advice for tests that one grouper has grouped by line.
    pub fn advise<'t>(&self, tests: impl IntoIterator<Item: Borrow<TestSites<'t>>>) -> Advised<'t> {
        let (mut sites, mut labels) = (FxHashMap::<_, (Rc<CallSite>, Uses)>::default(), Vec::new());
        for test in tests.into_iter().filter(|it| Self::can_judge(it.borrow().test.coverage)) {
            for parts in test.borrow().sites() {
                let site = &parts[0].site;
                let (_, uses) =
                    sites.entry(Rc::as_ptr(&site.key)).or_insert_with(|| (Rc::clone(site), Vec::new()));
                uses.extend(parts.iter().map(|part| (labels.len(), part.figures)));
            }
            labels.push(&*test.borrow().test.label);
        }
        sites.values_mut().for_each(|(_, uses)| count_one_time_work_once(uses));
        let costs =
            sites.values().flat_map(|(_, uses)| uses).map(|&(test, site)| (test, Saving::all_of(site)));
        let costs = by_test(costs, labels.len());
        let (whole, usual) = (Saving::across(costs.iter().copied()), Saving::without_outliers(&costs));
        let stacks = sites.values().flat_map(|(_, uses)| uses).map(|&(_, site)| site);
        let boxings = Boxing::choose(&self.profile.stacks, stacks);

        let (mut advised, mut savings) = (Vec::new(), Savings::new());
        for (site, uses) in sites.into_values() {
            let (advice, best) =
                self.advise_site(&site.key, &uses, &labels, &|saving| saving.is_worth(usual), &boxings);
            advised.extend(SiteAdvice::by_line(site, advice));
            savings.extend(best);
        }
        let weight = |site: &SiteAdvice| site.saves.weight(whole, self.ranks_by);
        advised.sort_by(|a, b| {
            weight(b).total_cmp(&weight(a)).then((b.saves, &a.site.key).cmp(&(a.saves, &b.site.key)))
        });
        // This leaves out the clones that a fix spares, because their own lines may have advice too.
        let apart = Saving::across(by_test(savings, labels.len()));
        Advised {
            saves: advised.iter().map(|site| site.saves).fold(apart, Saving::or),
            sites: advised,
            whole,
        }
    }

    /// The simplest fix for a line whose calls have risen in one test. `stacks` are those of the line in that test.
    /// The reader asked about this line, so even a single needless copy is worth a word.
    pub fn hint<'t>(&self, site: &SiteKey, stacks: impl Iterator<Item = &'t Site>) -> Option<Hint> {
        let (uses, nothing) = (Vec::from_iter(stacks.map(|it| (0, it))), Saving::default());
        let (advice, _) = self.advise_site(site, &uses, &[""], &|saving| saving != nothing, &[]);
        let is_clear =
            |it: &Advice| it.kind <= Kind::Lazy || it.kind == Kind::Reuse || it.saves.is_worth(nothing);
        advice.into_iter().find(is_clear).map(|advice| advice.hint("block"))
    }

    /// Also returns the most that any of the advice saves in each test.
    fn advise_site<'t>(
        &self,
        site: &SiteKey,
        uses: &Uses,
        labels: &[&'t str],
        is_worth: &dyn Fn(Saving) -> bool,
        boxings: &[Boxing],
    ) -> (Vec<Advice<'t>>, BTreeMap<usize, Saving>) {
        let (mut advice, mut best) = (Vec::new(), BTreeMap::<_, Saving>::new());
        // No fix saves more than the site's blocks cost, here and where they grow.
        let cost = |&(_, site): &(usize, &Site)| {
            let chains = site.patterns().chains;
            let added =
                Saving { calls: chains.steps, bytes: chains.added_bytes, peak_bytes: chains.added_bytes };
            Saving::all_of(site).plus(added)
        };
        if !route::is_editable(site) || !is_worth(uses.iter().map(cost).fold(Saving::default(), Saving::plus))
        {
            return (advice, best);
        }
        let stack = |&(test, figures): &(usize, _)| {
            let figures: &Site = figures;
            Some(Stack { test, figures, route: self.routes.of(figures.stack, site)? })
        };
        let stacks = Vec::from_iter(uses.iter().filter(|(_, site)| site.mapped.is_none()).filter_map(stack));
        let source = || Some(self.profile.excerpts.get(site.file.as_ref()?)?.get(&site.line?)?.as_str());
        let is_inspected = stacks.iter().any(|stack| stack.figures.inspected.is_some());
        for rule in RULES.iter().filter(|rule| is_inspected || !rule.needs_inspection) {
            let mut stacks = Vec::from_iter(stacks.iter().copied().filter(rule.takes));
            let find =
                |stacks: &[Stack]| (rule.find)(&Blocks { boxings, ..Blocks::new(site, source(), stacks) });
            let (mut found, mut callers) = (find(&stacks), Vec::new());
            if found.is_none() && rule.may_hold_by_caller {
                callers = self.keep_callers(&mut stacks, |stacks| find(stacks).is_some());
                found = Some(&stacks).filter(|_| !callers.is_empty()).and_then(|stacks| find(stacks));
            }
            let Some(Found { evidence, seen, of, mut savings }) = found else { continue };
            let saves = Saving::across(savings.iter().map(|&(_, saving)| saving));
            if !is_worth(saves) {
                continue;
            }
            savings.retain(|&(_, saving)| saving != Saving::default());
            savings.sort_by_key(|&(_, saving)| Reverse(saving));
            for &(test, saving) in &savings {
                best.entry(test).and_modify(|most| *most = most.or(saving)).or_insert(saving);
            }
            let tests = savings.iter().map(|&(test, _)| labels[test]).collect();
            let (&Rule { kind, .. }, type_) = (rule, Blocks::type_of(&stacks).cloned());
            let clones = if kind.spares_clones() { clones_of(&stacks, seen, of) } else { Saving::default() };
            let (saves, clones) = (saves.plus(clones), clones.calls);
            advice.push(Advice { kind, type_, evidence, seen, blocks: of, callers, saves, clones, tests });
        }
        // A buffer for a few callers would only stand in front of a fix that does twice as much.
        let most = advice.iter().map(|it| it.saves).fold(Saving::default(), Saving::or);
        let is_minor = |it: &Advice| it.saves.calls < most.calls / 2 && it.saves.bytes < most.bytes / 2;
        advice.retain(|it| !(it.kind == Kind::Reuse && !it.callers.is_empty() && is_minor(it)));
        advice.sort_by_key(|advice| advice.kind);
        (advice, best)
    }

    /// Keeps the stacks of the callers for which a rule `holds`, and returns their lines, heaviest first.
    fn keep_callers(&self, stacks: &mut Vec<Stack>, holds: impl Fn(&[Stack]) -> bool) -> Vec<String> {
        /// A rule can hold for fewer blocks by chance.
        const LEAST_BLOCKS: u64 = 10;
        let line_of = |stack: &Stack| {
            let Frame { file, line, .. } = self.profile.stacks.frame(stack.route.caller?);
            file.as_deref().zip(*line)
        };
        let mut callers = BTreeMap::<_, Vec<Stack>>::new();
        stacks.iter().for_each(|stack| callers.entry(line_of(stack)).or_default().push(*stack));
        let blocks =
            |stacks: &[Stack]| stacks.iter().map(|it| it.figures.allocations).fold(0, u64::saturating_add);
        let has_several = callers.len() > 1;
        callers.retain(|line, stacks| {
            has_several && line.is_some() && blocks(stacks) >= LEAST_BLOCKS && holds(stacks)
        });
        stacks.retain(|stack| callers.contains_key(&line_of(stack)));
        let mut callers = Vec::from_iter(callers);
        callers.sort_by_cached_key(|(_, stacks)| Reverse(blocks(stacks)));
        callers
            .into_iter()
            .filter_map(|(line, _)| line)
            .map(|(file, line)| format!("{file}:{line}"))
            .collect()
    }
}

/// What the clones cost that were made of `seen` out `of` the blocks of these stacks.
fn clones_of(stacks: &[Stack], seen: u64, of: u64) -> Saving {
    let mut all = Counted::default();
    stacks.iter().filter_map(|stack| stack.figures.writes.as_ref()).for_each(|it| all.add(it.copies.clones));
    Saving { calls: portion(all.blocks, seen, of), bytes: portion(all.bytes, seen, of), peak_bytes: 0 }
}

/// Every test that needs a static initialises it again. This keeps that work only in the test that did most
/// of it.
fn count_one_time_work_once(uses: &mut Uses) {
    let work = |uses: &&[(usize, &Site)]| {
        let once = uses.iter().filter(|(_, site)| site.once);
        once.map(|(_, site)| Saving::all_of(site)).fold(Saving::default(), Saving::plus)
    };
    let kept = uses.chunk_by(|a, b| a.0 == b.0).rev().max_by_key(work).map(|uses| uses[0].0);
    uses.retain(|&(test, site)| !site.once || Some(test) == kept);
}

/// Adds up the figures of each of so many `tests`.
fn by_test(figures: impl IntoIterator<Item = (usize, Saving)>, tests: usize) -> Vec<Saving> {
    let mut sums = vec![Saving::default(); tests];
    figures.into_iter().for_each(|(test, more)| sums[test] = sums[test].plus(more));
    sums
}
