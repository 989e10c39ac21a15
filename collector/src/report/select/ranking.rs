//! Call sites ranked across tests.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::frames::crate_of;
use super::growth::is_active;
use super::lines::{blame, blame_user};
use super::{Types, View, advice};
use crate::profile::{Coverage, FrameId, Inspected, Metric, Origin, Series, Site, Test, Uncertainty};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// The innermost line of your own code, and the call that it makes
    #[default]
    Line,
    /// The innermost function of your own code
    Function,
    /// What is allocated, such as `Vec<Token>`, wherever that happens
    Type,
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
    /// For the peak, those of the heaviest test.
    pub types: Types,
    /// The part of `value` in each innermost region.
    pub regions: BTreeMap<Arc<str>, u64>,
    pub is_estimated: bool,
    /// `None` unless it is sampled.
    pub uncertainty: Option<Uncertainty>,
    /// Sentences that name a fix.
    pub advice: Vec<String>,
    /// For `live` and `growth`. A site that shrinks has a `value` of 0.
    pub series: Series,
    inspected: Inspected,
}

impl Ranked<'_> {
    pub fn margin(&self) -> Option<u64> {
        self.uncertainty.map(Uncertainty::margin)
    }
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
        if self.grouping == Grouping::Type {
            return Some(CallSite::default());
        }
        let blamed = if self.grouping == Grouping::Crate { blame } else { blame_user }(view, candidates);
        let Some(at) = blamed.or(candidates.len().checked_sub(1)) else {
            let name = if self.callers_of.is_some() { "(no caller)" } else { view.nothing() };
            return Some(CallSite { function: Some(name.into()), ..CallSite::default() });
        };
        let frame = view.frame(frames[at]);
        let krate = crate_of(frame).filter(|_| frame.origin != Origin::Region);
        let function = Some(view.name(frames[at]));
        let file = frame.file.clone();
        Some(match self.grouping {
            Grouping::Line => {
                let call = frames[at + 1..].iter().find(|&&id| view.frame(id).origin != Origin::Region);
                CallSite { file, line: frame.line, call: call.map(|&id| view.name(id)), function, krate }
            }
            Grouping::Function => CallSite { file, function, krate, ..CallSite::default() },
            Grouping::Crate | Grouping::Type => CallSite { krate, ..CallSite::default() },
        })
    }

    /// Largest first. A test that does not know the metric adds nothing.
    pub fn of<'t>(&self, tests: impl IntoIterator<Item = (&'t str, &'t Test)>) -> Vec<Ranked<'t>> {
        let mut found: BTreeMap<_, Ranked> = BTreeMap::new();
        for (label, test) in tests.into_iter().filter(|(_, test)| self.metric.is_known(test.coverage)) {
            let mut in_test: BTreeMap<_, (CallSite, u64, Vec<&Site>)> = BTreeMap::new();
            // Advice must also know of a line's blocks that waste nothing, and a trend of those that are gone.
            let takes_all = self.metric.needs_inspection() || self.metric.needs_history();
            for figures in test.sites.iter().filter(|it| takes_all || self.metric.of(it) > 0) {
                let Some(site) = self.site(&self.view.frame_ids(figures.stack)) else { continue };
                // The instances of a generic function differ in name, and share their line.
                let place = match site.line {
                    Some(_) => CallSite { function: None, krate: None, ..site.clone() },
                    None => site.clone(),
                };
                let type_ = figures.type_.as_deref().filter(|_| self.grouping == Grouping::Type);
                let (_, value, parts) = in_test.entry((place, type_)).or_insert((site, 0, Vec::new()));
                *value = value.saturating_add(self.metric.of(figures));
                parts.push(figures);
            }
            for (key, (site, value, parts)) in in_test {
                let empty = Ranked {
                    site,
                    value: 0,
                    tests: Vec::new(),
                    types: Types::default(),
                    regions: BTreeMap::new(),
                    is_estimated: false,
                    uncertainty: None,
                    advice: Vec::new(),
                    series: Series::default(),
                    inspected: Inspected::default(),
                };
                let ranked = found.entry(key).or_insert(empty);
                let mut series = Series::default();
                if self.metric.needs_history() {
                    parts.iter().filter_map(|part| part.series.as_deref()).for_each(|it| series.absorb(it));
                    ranked.series.absorb(&series);
                }
                let is_growth = self.metric == Metric::Growth;
                let value = if is_growth { series.rate().max(0) as u64 } else { value };
                ranked.tests.extend((value > 0 || is_growth && is_active(&series)).then_some((label, value)));
                ranked.is_estimated |= parts.iter().any(|part| self.metric.is_estimated(part));
                parts.iter().for_each(|part| ranked.inspected.absorb(&part.inspected()));
                if self.metric == Metric::Peak {
                    if value <= ranked.value {
                        continue;
                    }
                    (ranked.value, ranked.types, ranked.regions, ranked.uncertainty) = Default::default();
                }
                ranked.value = ranked.value.saturating_add(value);
                let of_parts = parts.iter().filter_map(|part| self.metric.uncertainty(part));
                ranked.uncertainty = of_parts.chain(ranked.uncertainty).reduce(Uncertainty::and);
                for part in parts.iter().filter(|part| self.metric.of(part) > 0) {
                    if let Some(share) =
                        self.view.region(part.stack).map(|it| ranked.regions.entry(it).or_default())
                    {
                        *share = share.saturating_add(self.metric.of(part));
                    }
                }
                parts.into_iter().for_each(|part| ranked.types.add(part, self.metric));
            }
        }
        let mut sites: Vec<Ranked> = found.into_values().filter(|site| !site.tests.is_empty()).collect();
        for site in &mut sites {
            if self.metric == Metric::Growth {
                site.value = site.series.rate().max(0) as u64;
            }
            site.tests.sort_by_key(|&(_, value)| Reverse(value));
            if self.grouping == Grouping::Line && self.metric.needs_inspection() {
                site.advice = advice(
                    &site.inspected,
                    Coverage { contents: true, uses: true, ..Coverage::FULL },
                    self.metric,
                );
            }
        }
        sites.sort_by_cached_key(|site| {
            Reverse((
                site.series.least_rate().filter(|_| self.metric == Metric::Growth),
                site.value,
                site.series.rate(),
                site.series.live(),
            ))
        });
        sites
    }
}
