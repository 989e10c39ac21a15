//! The wording that text, Markdown and annotations share. `Quote` marks up a name or a path.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::{Metric, Scope, Status};
use crate::report::budget::{Breach, Excess, Verdict};
use crate::report::diff::{Cause, Change, Delta, Diff, METRICS, Place, Range, SharedCause, Shift, TestDiff};
use crate::report::select::wording::{first_few, unit};
use crate::report::select::{Caveat, SelectedTest};
use crate::support::text::{counted, grouped};

pub type Quote = fn(&str) -> String;

/// Cuts the middle out of a text that is longer than `most` characters.
pub fn clipped(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    text.chars().take(most / 2).chain(['…']).chain(text.chars().skip(length - most / 2)).collect()
}

pub fn tests(count: usize) -> String {
    counted(count as u64, "test")
}

pub fn magnitude(value: i128) -> u64 {
    value.unsigned_abs().try_into().unwrap_or(u64::MAX)
}

/// `+1,200`, `-3` or `0`.
pub fn signed(value: i128) -> String {
    let sign = ["-", "", "+"][(value.signum() + 1) as usize];
    format!("{sign}{}", grouped(magnitude(value)))
}

/// `+1,200 calls`.
pub fn amount(metric: Metric, by: i128) -> String {
    format!("{} {}", signed(by), unit(metric, magnitude(by)))
}

/// `+1,200 calls, +9,600 bytes`.
pub fn amounts(delta: Delta) -> String {
    delta.moved().map(|(metric, by)| amount(metric, by)).collect::<Vec<_>>().join(", ")
}

/// `100`, or `100..120` for a figure that varies.
fn range(range: Range) -> String {
    if range.width() == 0 {
        grouped(range.low)
    } else {
        format!("{}..{}", grouped(range.low), grouped(range.high))
    }
}

/// `100 → 1,300 (+1,200)`, or one figure if it stayed the same.
pub fn before_and_after(shift: Option<Shift>) -> String {
    let Some(shift) = shift else { return "unknown".to_owned() };
    let (base, head) = (range(shift.base), range(shift.head));
    match shift.certain() {
        0 if base == head => head,
        0 => format!("{base} → {head}"),
        by if by == shift.on_steady_lines => format!("{base} → {head} ({} on steady lines)", signed(by)),
        by if shift.varies() => format!("{base} → {head} ({} or more)", signed(by)),
        by => format!("{base} → {head} ({})", signed(by)),
    }
}

/// Short remarks on a compared test: its former name, its instability, and whether only its inputs changed.
pub fn remarks(test: &TestDiff, quote: Quote) -> impl Iterator<Item = String> + use<> {
    let inputs = test.only_inputs.then(|| "the library is as it was".to_owned());
    [test.former_name().map(|name| format!("was {}", quote(name))), instability(test), inputs]
        .into_iter()
        .flatten()
}

/// The test's calls in the scope that it is not compared in, if they are known and differ from the compared
/// ones.
pub fn other_scope(test: &TestDiff) -> Option<(Scope, String)> {
    let other = if test.scope() == Scope::All { Scope::Library } else { Scope::All };
    let shift = test.shifts_in(other)[0]?;
    (Some((shift.base, shift.head)) != test.shift(METRICS[0]).map(|it| (it.base, it.head)))
        .then(|| (other, before_and_after(Some(shift))))
}

/// `unstable, 5 runs` for a test that varies.
pub fn instability(test: &TestDiff) -> Option<String> {
    let shift = test.shift(Metric::Calls).filter(|_| test.varies())?;
    Some(format!("unstable, {}", counted(shift.base.runs.max(shift.head.runs) as u64, "run")))
}

/// `src/a.rs:7`, `src/a.rs:7 via src/b.rs:3`, each marked if it is a line of the base.
pub fn route(place: &Place, via: Option<&Place>, quote: Quote) -> String {
    let one = |place: &Place| {
        let side = if place.in_base && place.line.is_some() { " of the base" } else { "" };
        format!("{}{side}", quote(&place.location()))
    };
    via.map_or_else(|| one(place), |via| format!("{} via {}", one(place), one(via)))
}

/// `demo::parse > Vec::push; Vec<Token>`.
fn call(cause: &Cause, quote: Quote) -> String {
    let call = cause.call.as_ref().map(|call| format!(" > {}", quote(call)));
    let type_ = cause.type_.as_ref().map(|type_| format!("; {}", quote(type_)));
    [Some(quote(&cause.place.function)), call, type_].into_iter().flatten().collect()
}

/// `parse_large: +1,200 calls at src/parser.rs:88`, or `200 tests: ..`.
pub fn sentence(shared: &SharedCause, quote: Quote) -> String {
    let who = match shared.tests[..] {
        _ if shared.cause.is_once => "One-time work".to_owned(),
        [(only, _)] => quote(&only.label),
        _ => tests(shared.tests.len()),
    };
    let route = route(shared.route().0, shared.route().1, quote);
    let edited = match shared.cause.is_edited() {
        true => " (edited)",
        false if shared.only_inputs() => " (from other inputs)",
        false => "",
    };
    format!("{who}: {} at {route}{edited}", amounts(shared.total))
}

/// The lines that follow a cause's [`sentence`].
pub fn details(shared: &SharedCause, quote: Quote) -> impl Iterator<Item = String> + use<> {
    let call = match shared.lines {
        0 | 1 => call(shared.cause, quote),
        lines => format!("on {lines} lines of dependencies, most in {}", call(shared.cause, quote)),
    };
    [Some(call), hardest_hit(shared, quote), shared.cause.hint(quote)].into_iter().flatten()
}

/// `in a (+3), b (+2) and 198 more`, for a cause that hit several tests.
fn hardest_hit(shared: &SharedCause, quote: Quote) -> Option<String> {
    let (metric, _) = shared.total.moved().next().filter(|_| shared.tests.len() > 1)?;
    let part = |(test, delta): &(&TestDiff, Delta)| {
        format!("{} ({})", quote(&test.label), signed(delta.get(metric).unwrap_or(0)))
    };
    Some(format!("in {}", first_few(&shared.tests, part)))
}

/// The kinds of test that are listed apart, most important first, with their headings.
pub const NOT_COMPARED: [(Change, &str); 5] = [
    (Change::Failed, "Failed, so not compared"),
    (Change::Incomplete, "Incomplete, so no verdict"),
    (Change::Added, "Added"),
    (Change::Removed, "Removed"),
    (Change::Ignored, "Ignored"),
];

/// The tests to list under one of those headings. A test that both sides ignore is no news.
pub fn not_compared<'d, 'a>(diff: &'d Diff<'a>, change: Change) -> impl Iterator<Item = &'d TestDiff<'a>> {
    let is_ignored = |side: Option<&SelectedTest>| side.is_some_and(|it| it.status == Some(Status::Ignored));
    diff.with(change).filter(move |test| !(is_ignored(test.base) && is_ignored(test.head)))
}

/// Why a test was not compared, or the figures of its one side.
pub fn why_not_compared(test: &TestDiff) -> String {
    test.reason.as_ref().map(ToString::to_string).unwrap_or_else(|| {
        let Some(only) = test.head.or(test.base) else { return String::new() };
        let figure =
            |metric| Range::of(only, metric).map(|all| format!("{} {}", range(all), unit(metric, all.high)));
        let figures = METRICS[..2].iter().filter(|_| only.status != Some(Status::Ignored)).copied();
        figures.filter_map(figure).chain(Caveat::phrases(&only.caveats())).collect::<Vec<_>>().join(", ")
    })
}

/// The notes of either side's recording, such as a rerun that failed.
pub fn notes<'a>(test: &TestDiff<'a>) -> Vec<&'a str> {
    let mut notes: Vec<_> = test
        .base
        .iter()
        .chain(&test.head)
        .flat_map(|side| &side.notes)
        .map(|note| note.text.as_str())
        .collect();
    notes.sort_unstable();
    notes.dedup();
    notes
}

/// The budgets that one line breaks.
pub struct Offence<'a> {
    pub place: Option<&'a Place>,
    pub via: Option<&'a Place>,
    /// The breaches grouped by test, with the worst test first.
    pub tests: Vec<Vec<&'a Breach>>,
}

/// By how much a budget was exceeded.
pub fn overshoot(breach: &Breach) -> u64 {
    match breach.excess {
        Excess::Max { value, max } => value.judged() - max,
        Excess::Growth { shift, allowed } => magnitude(shift.certain()) - allowed.allows(shift.base.high),
    }
}

/// The verdict's breaches grouped by line, worst first.
pub fn offences(verdict: &Verdict) -> Vec<Offence<'_>> {
    let mut by_line: BTreeMap<_, Vec<&Breach>> = BTreeMap::new();
    for breach in &verdict.breaches {
        by_line.entry(breach.own_line().map(Place::location)).or_default().push(breach);
    }
    let badness = |test: &Vec<&Breach>| (test[0].metric, Reverse(overshoot(test[0])));
    let mut offences = Vec::new();
    for breaches in by_line.into_values() {
        let mut tests: Vec<_> = breaches.chunk_by(|a, b| a.label == b.label).map(<[_]>::to_vec).collect();
        tests.sort_by_key(badness);
        let first = tests[0][0];
        let is_one_route =
            tests.iter().flatten().all(|it| (&it.place, &it.via) == (&first.place, &first.via));
        let (place, via) =
            if is_one_route { (first.place.as_ref(), first.via.as_ref()) } else { (first.own_line(), None) };
        offences.push(Offence { place, via, tests });
    }
    offences.sort_by_key(|offence| badness(&offence.tests[0]));
    offences
}

impl Offence<'_> {
    pub fn heading(&self, quote: Quote) -> String {
        self.place.map_or_else(
            || "At no known line".to_owned(),
            |place| format!("At {}", route(place, self.via, quote)),
        )
    }

    /// `parse_large: +1,200 calls (allowed growth 0)` for the `most` worst tests, then a count.
    pub fn lines(&self, most: usize, quote: Quote) -> Vec<String> {
        let excess = |breach: &&Breach| match breach.excess {
            Excess::Max { value, max } => {
                let (unit, over) = (unit(breach.metric, value.high), grouped(overshoot(breach)));
                format!("{} {unit} ({over} over the limit of {})", range(value), grouped(max))
            }
            Excess::Growth { shift, allowed } => {
                let here = breach.rise.filter(|&rise| rise < shift.certain());
                let here = here.map(|rise| format!("{} here; ", signed(rise))).unwrap_or_default();
                format!("{} ({here}allowed growth {allowed})", amount(breach.metric, shift.certain()))
            }
        };
        let line = |test: &Vec<&Breach>| {
            format!("{}: {}", quote(&test[0].label), test.iter().map(excess).collect::<Vec<_>>().join(", "))
        };
        let rest = self.tests.len().checked_sub(most).filter(|&rest| rest > 0);
        let rest = rest.map(|rest| format!("and {}", counted(rest as u64, "more test")));
        self.tests.iter().take(most).map(line).chain(rest).collect()
    }
}

/// The label and reason of each test whose budgets could not be checked. Tests that `listed` already gives a
/// reason for are left out.
pub fn unjudged<'a>(verdict: &'a Verdict, listed: &[TestDiff]) -> Vec<(&'a str, &'a str)> {
    let listed: rustc_hash::FxHashSet<&str> =
        listed.iter().filter(|test| test.reason.is_some()).map(|test| test.label.as_str()).collect();
    let failed = verdict.failed.iter().map(|label| (label.as_str(), "failed"));
    let unknown = verdict.unjudged.iter().map(|it| (it.label.as_str(), it.reason.as_str()));
    failed.chain(unknown).filter(|(label, _)| !listed.contains(label)).collect()
}

/// One sentence for all the tests that vary and have not changed.
pub fn unstable(diff: &Diff, quote: Quote) -> Option<String> {
    let unstable = Vec::from_iter(diff.with(Change::Unstable));
    (!unstable.is_empty()).then(|| {
        format!("Unstable, and within their own spread: {}", first_few(&unstable, |test| quote(&test.label)))
    })
}

/// The verdict, its cause and the next step, as the last lines of a report. `how_to_accept` is a sentence.
pub fn conclusion(verdict: &Verdict, how_to_accept: Option<&str>, quote: Quote) -> Vec<String> {
    let mut lines = vec![format!("Verdict: {}.", verdict.summary())];
    if let Some(worst) = offences(verdict).first() {
        let (place, example) = (worst.place.map(|it| route(it, worst.via, quote)), &worst.lines(1, quote)[0]);
        lines.push(format!("Cause: {example}, at {}.", place.as_deref().unwrap_or("no known line")));
        let otherwise = how_to_accept.unwrap_or("If it has to, raise the budget.");
        lines.push(format!("Next: allocate less there. {otherwise}"));
    } else if let Some(label) = verdict.failed.first() {
        lines.push(format!("Next: make {} pass, since a test that fails keeps no budget.", quote(label)));
    } else if let Some(first) = verdict.unjudged.first() {
        lines.push(format!("Cause: {}: {}.", quote(&first.label), quote(&first.reason)));
        lines.push(
            "Next: remove that cause, or lift the budget with \"unlimited\" in a [[test]] entry.".to_owned(),
        );
    }
    lines
}
