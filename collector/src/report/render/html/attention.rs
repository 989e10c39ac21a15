//! What most deserves a reader's attention, in a few sentences, each with its line.

use std::collections::BTreeSet;

use super::findings::{Finding, SourceLine};
use super::sites::GroupedTest;
use crate::profile::{History, Metric, Scope, Status};
use crate::report::advice::idle_bytes;
use crate::report::select::estimates::with_doubt;
use crate::report::select::wording::plain;
use crate::report::select::{
    At, Detail, Link, Part, Ranked, TestSites, View, errors, growth, holders, rank, remarks, scans, snapshot,
};
use crate::support::text::{counted, grouped, size};

const MOST_FINDINGS: usize = 6;
/// Fewer bytes are not worth a finding: the buffer of stdout alone leaks 1 KiB.
const MIN_BYTES: u64 = 4096;
const MIN_CALLS: u64 = 10;
/// A line is named for a peak only if it holds at least one part in this many.
const PARTS_OF_PEAK: u64 = 4;

/// The tests that ran, in one scope.
struct Suite<'a, 'v> {
    view: &'v View<'v>,
    tests: Vec<&'v TestSites<'a>>,
    scope: Scope,
}

/// Formats the site's figure, or its part in one test. Only the whole figure has a margin.
fn amount(site: &Ranked, value: u64) -> String {
    with_doubt(
        grouped(value),
        site.is_estimated,
        site.margin().filter(|_| value == site.value),
        Metric::Bytes,
    )
}

/// `~1,200 bytes of Vec<u8>`.
fn bytes_of(site: &Ranked, bytes: u64) -> String {
    let type_ = match site.types.shares()[..] {
        [(Some(only), _)] => format!(" of {only}"),
        _ => String::new(),
    };
    format!("{} byte{}{type_}", amount(site, bytes), if bytes == 1 { "" } else { "s" })
}

/// A defect that belongs to no metric, and so links to the test's calls.
fn fault(sentence: &str, label: &str) -> Finding {
    let (test, metric) = (Some(plain(label)), Some(Metric::Calls.name()));
    Finding { sentence: plain(sentence), is_fault: true, test, metric, ..Finding::default() }
}

impl<'a, 'v> Suite<'a, 'v> {
    fn new(view: &'v View<'v>, tests: &'v [GroupedTest<'a>], scope: Scope) -> Self {
        let ran = tests.iter().map(|it| &it.by_line).filter(|it| it.test.ran());
        Self { view, tests: ran.collect(), scope }
    }

    fn rank(&self, metric: Metric) -> Vec<Ranked<'a>> {
        rank(self.tests.iter().copied(), metric)
    }

    /// The test in which the site is heaviest, and the site's figure there.
    fn heaviest(&self, site: &Ranked) -> Option<(&TestSites<'a>, u64)> {
        let &(label, value) = site.tests.first()?;
        Some((self.tests.iter().find(|it| *it.test.label == *label)?, value))
    }

    /// The site that is heaviest in any one test. Each test initialises statics anew, so a sum over the tests
    /// would overstate them.
    fn worst(&self, metric: Metric, is_wanted: impl Fn(&Ranked) -> bool) -> Option<Ranked<'a>> {
        let wanted = self.rank(metric).into_iter().filter(is_wanted);
        wanted.rev().max_by_key(|site| site.tests.first().map(|&(_, value)| value))
    }

    /// The subject of a sentence about the site: `One line`, or the region's name under `--regions-only`.
    fn subject<'s>(&self, site: &'s Ranked) -> &'s str {
        site.site.function.as_deref().filter(|_| self.view.detail() == Detail::Regions).unwrap_or("One line")
    }

    /// Names the site's heaviest test, as in `, in parse`. This is empty if the suite has only one test.
    fn within(&self, site: &Ranked) -> String {
        let heaviest = site.tests.first().filter(|_| self.tests.len() > 1);
        heaviest.map(|(label, _)| format!(", in {label}")).unwrap_or_default()
    }

    fn spot(&self, file: Option<&str>, line: Option<u32>) -> Option<SourceLine> {
        Some(SourceLine::new(self.view.profile, file?, line?))
    }

    fn finding(&self, site: &Ranked<'a>, metric: Metric, sentence: String) -> Option<Finding> {
        let spot = self.spot(site.site.key.file.as_deref(), site.site.key.line);
        let (test, metric) = (Some(plain(site.tests.first()?.0)), Some(metric.name()));
        Some(Finding { sentence: plain(&sentence), is_fault: false, spot, test, metric, scope: self.scope })
    }

    fn errors(&self) -> Option<Finding> {
        let found = errors::across(self.view, self.tests.iter().map(|it| (&*it.test.label, &**it.test)));
        let kinds = Vec::from_iter(BTreeSet::from_iter(found.iter().map(|it| it.0.example.kind.phrase())));
        let (first, labels) = found.first()?;
        let spot = first.stacks().find_map(|stack| SourceLine::of_frame(self.view.profile, stack.place?));
        let sentence = format!("{}: {}.", counted(found.len() as u64, "heap error"), kinds.join(", "));
        Some(Finding { spot, ..fault(&sentence, labels.first()?) })
    }

    fn failures(&self) -> Option<Finding> {
        let mut failed = self.tests.iter().filter(|it| it.test.status.is_some_and(Status::is_failure));
        let test = failed.next()?.test;
        let label = &*test.label;
        let sentence = match failed.count() as u64 {
            0 => format!("{label} {}; its figures cover what ran.", test.status?.name()),
            more => {
                format!("{label} and {} failed; their figures cover what ran.", counted(more, "more test"))
            }
        };
        Some(fault(&sentence, label))
    }

    fn flaky(&self) -> Option<Finding> {
        let mut flaky = self.tests.iter().filter(|it| it.test.flaky && it.test.parent.is_none());
        let label = &*flaky.next()?.test.label;
        let others = match flaky.count() as u64 {
            0 => String::new(),
            more => format!(" and {}", counted(more, "more test")),
        };
        Some(fault(&format!("{label}{others} passed in one run and failed in another."), label))
    }

    fn unexplained(&self) -> Option<Finding> {
        let found = self.tests.iter().filter_map(|it| Some((it.test.unexplained?.bytes, &*it.test.label)));
        let (bytes, label) = found.max().filter(|&(bytes, _)| bytes > 0)?;
        let sentence =
            format!("{label} has {} of resident memory that no recorded block explains.", size(bytes));
        Some(fault(&sentence, label))
    }

    fn unreachable(&self) -> Option<Finding> {
        let site = self.worst(Metric::Unreachable, |_| true)?;
        let &(_, bytes) = site.tests.first()?;
        let sentence = format!("Nothing leads to {} any more{}.", bytes_of(&site, bytes), self.within(&site));
        Some(Finding { is_fault: true, ..self.finding(&site, Metric::Unreachable, sentence)? })
    }

    fn leaked(&self) -> Option<Finding> {
        let site = self.worst(Metric::Leaked, |_| true)?;
        let (TestSites { test, .. }, bytes) =
            self.heaviest(&site).filter(|&(_, bytes)| bytes >= MIN_BYTES)?;
        let held = snapshot(test, Some(At::End)).map(|scan| holders(self.view, scan)).unwrap_or_default();
        let is_site = |link: &Link| (&link.file, link.line) == (&site.site.key.file, site.site.key.line);
        let holder = held.iter().find(|holder| holder.path.last().is_some_and(is_site));
        let holder = holder.map(|it| format!(" Their largest holder: {}.", scans::root_name(it.root, test)));
        let (amount, holder) = (bytes_of(&site, bytes), holder.unwrap_or_default());
        self.finding(
            &site,
            Metric::Leaked,
            format!("{amount} are never freed{}.{holder}", self.within(&site)),
        )
    }

    fn calls(&self) -> Option<Finding> {
        let site = self.rank(Metric::Calls).into_iter().next().filter(|site| site.value >= MIN_CALLS)?;
        let (test, _) = self.heaviest(&site)?;
        let totals = || self.tests.iter().map(|it| it.test.value(Metric::Calls));
        let noun = if totals().all(|total| total.is_some()) { "call" } else { "measured call" };
        let total = counted(totals().flatten().fold(0, u64::saturating_add), noun);
        let whose = if self.scope == Scope::Library { "the library's" } else { "the" };
        let about = if self.tests.iter().any(|it| it.test.is_estimated(Metric::Calls)) { "~" } else { "" };
        let what = site.types.phrase().map(|types| format!(" ({types})")).unwrap_or_default();
        let tests = match site.tests.len() as u64 {
            1 => self.within(&site),
            count => format!(", in {}", counted(count, "test")),
        };
        let chain =
            remarks::chain(&Part::sum(test.parts(&site.site.key))).map(|it| format!(" A block {it}."));
        let (count, chain) = (amount(&site, site.value), chain.unwrap_or_default());
        let who = self.subject(&site);
        let sentence = format!("{who} makes {count} of {whose} {about}{total}{what}{tests}.{chain}");
        self.finding(&site, Metric::Calls, sentence)
    }

    fn peak(&self) -> Option<Finding> {
        let site = self.worst(Metric::Peak, |_| true)?;
        let (TestSites { test, .. }, bytes) =
            self.heaviest(&site).filter(|&(_, bytes)| bytes >= MIN_BYTES)?;
        let peak =
            test.whole_peak().or(test.value(Metric::Peak)).filter(|peak| peak / PARTS_OF_PEAK <= bytes)?;
        let (amount, peak) = (bytes_of(&site, bytes), grouped(peak));
        let about = if test.is_estimated(Metric::Peak) { "~" } else { "" };
        let (who, within) = (self.subject(&site), self.within(&site));
        let sentence = format!("{who} holds {amount} at a peak of {about}{peak}{within}.");
        self.finding(&site, Metric::Peak, sentence)
    }

    /// A finding on the heaviest site by `metric` whose history `is_wanted` accepts. `lead` words its figure.
    fn over_time(
        &self,
        metric: Metric,
        is_wanted: impl Fn(&Ranked, &History) -> bool,
        lead: impl Fn(&Ranked) -> String,
    ) -> Option<Finding> {
        self.rank(metric).iter().find_map(|site| {
            let (TestSites { test, .. }, _) = self.heaviest(site)?;
            let history = test.history.as_ref().filter(|history| is_wanted(site, history))?;
            let (when, remarks) = (growth::when(history, metric)?, growth::remarks(&site.series, history));
            let (who, within) = (self.subject(site), self.within(site));
            let sentence = format!("{who} {} {when}{within}: {}.", lead(site), remarks.join("; "));
            self.finding(site, metric, sentence)
        })
    }

    fn growing(&self) -> Option<Finding> {
        let is_leak = |Ranked { series, .. }: &Ranked, history: &History| {
            series.gain() >= MIN_BYTES.into()
                && growth::trend(series, &history.times) == Some(growth::Trend::Growth)
        };
        let lead = |site: &Ranked| format!("gains {} a second", bytes_of(site, site.value));
        Some(Finding { is_fault: true, ..self.over_time(Metric::Growth, is_leak, lead)? })
    }

    fn holding(&self, is_wanted: impl Fn(&Ranked, &History) -> bool) -> Option<Finding> {
        self.over_time(Metric::Live, is_wanted, |site| format!("holds {}", bytes_of(site, site.value)))
    }

    /// The largest waste for which there is advice, with its bytes.
    fn waste(&self, metric: Metric, what: &str) -> Option<(u64, Finding)> {
        // The bytes are those of one test, so the remark must be too.
        let remark = |site: &Ranked| {
            let (test, _) = self.heaviest(site)?;
            idle_bytes(&Part::sum(test.parts(&site.site.key)).inspected(), metric)
        };
        let site = self.worst(metric, |site| remark(site).is_some())?;
        let &(_, bytes) = site.tests.first().filter(|&&(_, bytes)| bytes >= MIN_BYTES)?;
        let (amount, advice) = (bytes_of(&site, bytes), remark(&site)?);
        let sentence = format!("{amount} {what}{}. Per block: {advice}.", self.within(&site));
        Some((bytes, self.finding(&site, metric, sentence)?))
    }
}

/// Returns faults first, then costs. The costs are those of `own`, which holds the same tests as `all`, in `scope`.
pub fn findings<'a>(
    view: &View,
    all: &[GroupedTest<'a>],
    own: &[GroupedTest<'a>],
    scope: Scope,
) -> Vec<Finding> {
    let (all, own) = (Suite::new(view, all, Scope::All), Suite::new(view, own, scope));

    let pinning = all.holding(|site, history| growth::pinned(&site.series, history).is_some());
    // What a long-running program holds at its end may be no leak, so its history is preferred.
    let kept = all.holding(|site, _| site.value >= MIN_BYTES).or_else(|| all.leaked());
    // These findings are all about memory that is held, so only the first for each line is kept.
    let mut places = BTreeSet::new();
    let [growing, unreachable, pinning, kept, peak] =
        [all.growing(), all.unreachable(), pinning, kept, own.peak()].map(|found| {
            found.filter(|it| places.insert(it.spot.as_ref().map(|spot| spot.location.clone())))
        });
    let unused = own.waste(Metric::Unused, "are never written").map(|it| it.1);
    let idle = [Metric::Lag, Metric::Drag, Metric::Void].map(|it| own.waste(it, "lie idle on average"));
    let idle = idle.into_iter().flatten().max_by_key(|it| it.0).map(|it| it.1);
    let faults = [all.errors(), all.failures(), all.flaky(), all.unexplained(), growing, unreachable];
    let costs = [pinning, kept, own.calls(), unused, idle, peak];
    faults.into_iter().chain(costs).flatten().take(MOST_FINDINGS).collect()
}
