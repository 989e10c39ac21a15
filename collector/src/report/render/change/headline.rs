//! The first line of a report.

use rustc_hash::FxHashSet;

use super::DiffReport;
use super::phrases::{magnitude, tests};
use crate::profile::Scope;
use crate::report::diff::{Change, Diff, Sum, TestDiff, Total};
use crate::report::select::wording::unit;
use crate::support::text::{counted, grouped};

/// ` (−4.1%)`, or nothing where the base is 0.
fn percentage(by: i128, base: i128) -> String {
    let sign = if by < 0 { '−' } else { '+' };
    match magnitude(by) as f64 * 100.0 / base as f64 {
        _ if base == 0 => String::new(),
        ..0.05 => " (under 0.1%)".to_owned(),
        // A share just under 100% must not be rounded up, or it would say that nothing is left.
        share @ ..100.0 => format!(" ({sign}{:.1}%)", share.min(99.9)),
        share => format!(" ({sign}{}%)", grouped(share.round() as u64)),
    }
}

/// `937 fewer calls (−4.1%)`.
fn phrase(Sum { metric, by, base }: Sum) -> String {
    let unit = unit(metric, magnitude(by));
    match by {
        0 => format!("as many {unit}"),
        _ => {
            let direction = if by > 0 { "more" } else { "fewer" };
            format!("{} {direction} {unit}{}", grouped(magnitude(by)), percentage(by, base))
        }
    }
}

/// `937 fewer calls (−4.1%), 120 more bytes (+0.2%), as many bytes at peak, in 44 tests`.
fn sentence(total: Total) -> String {
    let place = if total.tests == 0 { "one-time work".to_owned() } else { tests(total.tests) };
    format!("{}, in {place}", Vec::from_iter(total.sums.into_iter().map(phrase)).join(", "))
}

/// Counts the tests that `is_wanted` accepts. A test and the binaries that it spawned count as one.
fn count(diff: &Diff, is_wanted: impl Fn(&TestDiff) -> bool) -> usize {
    FxHashSet::from_iter(
        diff.tests.iter().filter(|test| !test.is_one_time_work() && is_wanted(test)).map(TestDiff::owner),
    )
    .len()
}

/// The totals as sentences, the library's first. Each is followed by `gap`.
pub fn totals(diff: &Diff, gap: char) -> String {
    let (library, all) = (diff.total(Scope::Library), diff.total(Scope::All));
    let compared = || diff.tests.iter().filter(|test| test.change.is_comparable());
    let is_known = |test: &TestDiff| test.base.iter().chain(&test.head).all(|side| side.knows_library);
    if !compared().any(is_known) {
        return all.map(|all| format!("{}.{gap}", sentence(all))).unwrap_or_default();
    }
    if library.is_none() && all.is_none() {
        return String::new();
    }
    let [library, all] = [library, all].map(|total| total.map_or_else(|| "no change".to_owned(), sentence));
    let unknown = match count(diff, |test| test.change.is_comparable() && !is_known(test)) {
        0 => String::new(),
        unknown => format!(", unknown in {}", tests(unknown)),
    };
    // Noise in all calls can hide a change that is certain in the library's. Unless such tests are mentioned,
    // the library would seem to have grown by more than all calls did.
    let is_hidden = |test: &TestDiff| {
        let [library, all] = [Scope::Library, Scope::All].map(|scope| test.shifts_in(scope)[0]);
        library.is_some_and(|it| it.certain() != 0) && all.is_some_and(|it| it.varies() && it.certain() == 0)
    };
    let unstable = match count(diff, is_hidden) {
        0 => String::new(),
        unstable => format!(", unstable in {}", tests(unstable)),
    };
    format!("Library: {library}{unknown}.{gap}Overall: {all}{unstable}.{gap}")
}

pub fn headline(report: DiffReport, gap: char) -> String {
    totals(report.diff, gap) + &counts(report)
}

/// `3 of 40 tests changed`. The second number counts only the tests that could be compared.
pub fn changed(diff: &Diff) -> String {
    let compared = count(diff, |test| test.change.is_comparable());
    match count(diff, |test| test.change == Change::Changed) {
        _ if compared == 0 => "No test could be compared".to_owned(),
        0 if diff.total(Scope::Library).or(diff.total(Scope::All)).is_none() => {
            format!("No change in {}", tests(compared))
        }
        0 if diff.with(Change::Changed).next().is_some() => {
            format!("Only one-time work changed in {}", tests(compared))
        }
        0 => format!("No change in the compared calls of {}", tests(compared)),
        changed => format!("{} of {} changed", grouped(changed as u64), tests(compared)),
    }
}

/// A clause about the tests that changed while the library did not.
pub fn inputs(diff: &Diff) -> Option<String> {
    let changed = count(diff, |test| test.change == Change::Changed);
    match count(diff, |test| test.only_inputs) {
        0 => None,
        all if all < changed => Some(format!("in {} only the inputs changed", tests(all))),
        _ if diff.total(Scope::Library).is_some() => Some("only the tests' inputs changed".to_owned()),
        _ => Some("only the tests changed".to_owned()),
    }
}

/// How many tests changed, and the verdict.
pub fn counts(report: DiffReport) -> String {
    let diff = report.diff;
    let mut parts = vec![changed(diff)];
    for change in [Change::Unstable, Change::Failed, Change::Incomplete, Change::Added, Change::Removed] {
        if let number @ 1.. = count(diff, |test| test.change == change) {
            parts.push(format!("{} {}", grouped(number as u64), change.name()));
        }
    }
    if let errors @ 1.. = diff.errors().len() as u64 {
        parts.push(counted(errors, "heap error"));
    }
    let clauses = [Some(parts.join(", ")), inputs(diff), report.verdict.map(|verdict| verdict.summary())];
    clauses.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
