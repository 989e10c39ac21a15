//! The blocks that a rule is asked about: those of one call site, or of some of its callers.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Saving;
use super::enums::Boxing;
use super::route::Route;
use crate::profile::Site;
use crate::report::select::SiteKey;

/// What one test did at one stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The test's position among those that are searched.
    pub test: usize,
    pub figures: &'a Site,
    pub route: Route,
}

impl Stack<'_> {
    pub fn type_(&self) -> Option<&str> {
        self.figures.type_.as_deref()
    }
}

pub struct Blocks<'a> {
    pub site: &'a SiteKey,
    /// The text of the site's line, if the profile has it.
    pub source: Option<&'a str>,
    /// In the order of their tests.
    pub stacks: &'a [Stack<'a>],
    /// The sum of the stacks. Its peak means nothing, since the peaks of different tests do not add up.
    pub sum: Site,
    /// The enums that are worth changing, by their values at all call sites.
    pub boxings: &'a [Boxing],
}

/// What a fix saves in each test, by the test's position.
pub type Savings = Vec<(usize, Saving)>;

impl<'a> Blocks<'a> {
    pub fn new(site: &'a SiteKey, source: Option<&'a str>, stacks: &'a [Stack<'a>]) -> Self {
        let mut sum = Site::default();
        stacks.iter().for_each(|stack| sum.absorb(stack.figures));
        Self { site, source, stacks, sum, boxings: &[] }
    }

    pub fn total(&self, of: impl Fn(&Stack) -> u64) -> u64 {
        self.stacks.iter().map(of).fold(0, u64::saturating_add)
    }

    /// The savings, given what a fix saves at the stacks of one test.
    pub fn savings_by_test(&self, of: impl Fn(&[Stack]) -> Saving) -> Savings {
        self.stacks.chunk_by(|a, b| a.test == b.test).map(|stacks| (stacks[0].test, of(stacks))).collect()
    }

    /// The savings, given what a fix saves at one stack.
    pub fn savings(&self, of: impl Fn(&Stack) -> Saving) -> Savings {
        self.savings_by_test(|stacks| stacks.iter().map(&of).fold(Saving::default(), Saving::plus))
    }

    /// The type that makes the most calls.
    pub fn type_of(stacks: &[Stack<'a>]) -> Option<&'a Arc<str>> {
        let mut calls = BTreeMap::<_, u64>::new();
        for Stack { figures, .. } in stacks {
            let sum = calls.entry(figures.type_.as_ref()).or_default();
            *sum = sum.saturating_add(figures.calls());
        }
        calls.into_iter().max_by_key(|&(_, calls)| calls)?.0
    }
}
