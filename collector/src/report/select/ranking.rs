//! Call sites ranked across tests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::View;
use super::frames::crate_of;
use super::lines::{NO_STACK, blame, blame_user};
use crate::profile::{FrameId, Metric, Origin, Test};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// The innermost line of your own code, and the call that it makes
    #[default]
    Line,
    /// The innermost function of your own code
    Function,
    /// The innermost crate other than std, yours or a dependency
    Crate,
}

/// What a grouping leaves out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub call: Option<Arc<str>>,
    pub function: Option<Arc<str>>,
    pub krate: Option<String>,
}

pub struct Ranked<'a> {
    pub site: CallSite,
    /// The sum over the tests; for the peak, which does not add up, the largest.
    pub value: u64,
    /// The labels of the tests that reach it with their figures, heaviest first.
    pub tests: Vec<(&'a str, u64)>,
}

pub struct Ranking<'a> {
    pub view: &'a View<'a>,
    pub metric: Metric,
    pub grouping: Grouping,
    /// Rank the callers of this file and line instead.
    pub callers_of: Option<(&'a str, u32)>,
}

impl Ranking<'_> {
    /// The frames among which the site is looked for, and how many of them may be it.
    fn candidates(&self, frames: &[FrameId]) -> Option<usize> {
        let Some((file, line)) = self.callers_of else { return Some(frames.len()) };
        let is_it = |&id: &FrameId| {
            let frame = self.view.frame(id);
            (frame.file.as_deref(), frame.line) == (Some(file), Some(line))
        };
        // The outermost, so that neither recursion nor a closure on that line is its own caller.
        frames.iter().position(is_it)
    }

    fn site(&self, frames: &[FrameId]) -> Option<CallSite> {
        let (view, candidates) = (self.view, &frames[..self.candidates(frames)?]);
        let blamed = if self.grouping == Grouping::Crate { blame } else { blame_user }(view, candidates);
        let Some(at) = blamed.or(candidates.len().checked_sub(1)) else {
            let name = if self.callers_of.is_some() { "(no caller)" } else { NO_STACK };
            return Some(CallSite { function: Some(name.into()), ..CallSite::default() });
        };
        let frame = view.frame(frames[at]);
        let krate = crate_of(frame);
        let function = Some(view.name(frames[at]));
        let file = frame.file.clone();
        Some(match self.grouping {
            Grouping::Line => {
                let call = frames[at + 1..].iter().find(|&&id| view.frame(id).origin != Origin::Region);
                CallSite { file, line: frame.line, call: call.map(|&id| view.name(id)), function, krate }
            }
            Grouping::Function => CallSite { file, function, krate, ..CallSite::default() },
            Grouping::Crate => CallSite { krate, ..CallSite::default() },
        })
    }

    /// Largest first. A test that does not know the metric adds nothing.
    pub fn of<'t>(&self, tests: impl IntoIterator<Item = (&'t str, &'t Test)>) -> Vec<Ranked<'t>> {
        let mut found: BTreeMap<CallSite, Ranked> = BTreeMap::new();
        for (label, test) in tests.into_iter().filter(|(_, test)| self.metric.is_known(test.coverage)) {
            for figures in test.sites.iter().filter(|site| self.metric.of(site) > 0) {
                let Some(site) = self.site(&self.view.frame_ids(figures.stack)) else { continue };
                // The instances of a generic function differ in name, and share their line.
                let key = match site.line {
                    Some(_) => CallSite { function: None, krate: None, ..site.clone() },
                    None => site.clone(),
                };
                let tests =
                    &mut found.entry(key).or_insert(Ranked { site, value: 0, tests: Vec::new() }).tests;
                let earlier = tests.pop_if(|(last, _)| *last == label).map_or(0, |(_, value)| value);
                tests.push((label, earlier.saturating_add(self.metric.of(figures))));
            }
        }
        let mut sites: Vec<Ranked> = found.into_values().collect();
        for site in &mut sites {
            site.tests.sort_by_key(|&(_, value)| Reverse(value));
            let join = if self.metric == Metric::Peak { u64::max } else { u64::saturating_add };
            site.value = site.tests.iter().map(|&(_, value)| value).fold(0, join);
        }
        sites.sort_by_key(|site| Reverse(site.value));
        sites
    }
}
