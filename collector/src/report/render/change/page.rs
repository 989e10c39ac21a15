//! The words of a diff's HTML page, which are those of the other formats.

use super::DiffReport;
use super::headline::{changed, inputs, totals};
use super::phrases::{self, Offence};
use crate::profile::Scope;
use crate::report::budget::{Outcome, Verdict};
use crate::report::diff::{Diff, Place, SharedCause, TestDiff};
use crate::report::render::html::{Budgets, Finding, Review, SourceLine};
use crate::report::select::wording::plain;

const CAUSES_TOLD: usize = 2;

fn spot(diff: &Diff, place: &Place) -> Option<SourceLine> {
    let side = if place.in_base { diff.base } else { diff.head };
    Some(SourceLine::new(side.stored, place.file.as_deref()?, place.line?))
}

fn cause(diff: &Diff, shared: &SharedCause) -> Finding {
    let hint = shared.cause.hint(plain).map(|hint| format!(" {hint}."));
    Finding {
        sentence: format!("{}.{}", phrases::sentence(shared, plain), hint.unwrap_or_default()),
        spot: spot(diff, shared.route().0),
        test: shared.tests.first().map(|(test, _)| plain(&test.label)),
        ..Finding::default()
    }
}

fn breaches(diff: &Diff, offence: &Offence) -> Vec<Finding> {
    let lines = offence.lines(usize::MAX, plain).into_iter().zip(&offence.tests);
    let route = offence.place.map(|place| format!(", at {}", phrases::route(place, offence.via, plain)));
    let findings = lines.map(|(line, breaches)| Finding {
        sentence: format!("{line}{}.", route.as_deref().unwrap_or_default()),
        is_fault: true,
        spot: offence.place.and_then(|place| spot(diff, place)),
        test: Some(plain(&breaches[0].label)),
        metric: Some(breaches[0].metric.name()),
        ..Finding::default()
    });
    findings.collect()
}

fn budgets(diff: &Diff, verdict: &Verdict) -> Budgets {
    let unjudged = phrases::unjudged(verdict, &[]).into_iter().map(|(label, reason)| Finding {
        sentence: plain(&format!("{label}: not judged: {reason}.")),
        test: Some(plain(label)),
        ..Finding::default()
    });
    let offences = phrases::offences(verdict);
    Budgets {
        summary: verdict.summary(),
        outcome: match verdict.outcome() {
            Outcome::Kept => "kept",
            Outcome::NoVerdict => "no_verdict",
            Outcome::Broken => "broken",
        },
        findings: offences.iter().flat_map(|offence| breaches(diff, offence)).chain(unjudged).collect(),
    }
}

fn remarks(test: &TestDiff) -> Vec<String> {
    let other = phrases::other_scope(test).map(|(scope, calls)| match scope {
        Scope::Library => format!("library: calls {calls}"),
        Scope::All => format!("all: calls {calls}"),
    });
    other.into_iter().chain(phrases::remarks(test, plain)).collect()
}

pub fn review(report: DiffReport) -> Review {
    let diff = report.diff;
    let inputs = inputs(diff).map(|clause| format!("Note that {clause}."));
    let sentence = (totals(diff, ' ') + &inputs.unwrap_or_default()).trim_end().to_owned();
    let overall = (!sentence.is_empty()).then(|| Finding { sentence, ..Finding::default() });
    let causes = diff.shared_causes();
    Review {
        headline: changed(diff),
        findings: overall
            .into_iter()
            .chain(causes.iter().take(CAUSES_TOLD).map(|it| cause(diff, it)))
            .collect(),
        warnings: report.warnings().chain(&diff.selection()).map(|warning| plain(warning)).collect(),
        budgets: report.verdict.map(|verdict| budgets(diff, verdict)),
        remarks: diff.tests.iter().map(remarks).collect(),
    }
}
