//! The page's advice, which is that of `alloc-flame advise`.

use std::cmp::Reverse;

use super::findings::{Advice, AdviceList, Finding, SourceLine};
use crate::profile::{Metric, Scope};
use crate::report::advice::{SiteAdvice, Words};
use crate::report::render::advice::{find, summary, total, whole};
use crate::report::select::wording::plain;
use crate::report::select::{SelectedTest, View};

const MOST_SITES: usize = 200;

/// The advice for `tests`, which are in `scope`.
pub fn list(view: &View, tests: &[&SelectedTest], scope: Scope) -> AdviceList {
    let (profile, ran) = (view.profile, || tests.iter().copied().filter(|test| test.ran()));
    let advised = find(view, ran(), None);
    let whole = whole(&advised, ran());
    let mut list = Vec::new();
    for SiteAdvice { site, advice, .. } in advised.sites.iter().take(MOST_SITES) {
        let line = site.key.file.as_deref().zip(site.key.line);
        let mut fixes = Vec::from_iter(advice);
        fixes.sort_by_key(|advice| Reverse(advice.saves));
        list.extend(fixes.into_iter().enumerate().map(|(rank, advice)| {
            let Words { message, notes, fix } = advice.words();
            let evidence =
                Vec::from_iter(advice.condition().into_iter().chain(notes).chain([advice.extent()]));
            Advice {
                finding: Finding {
                    sentence: plain(&message),
                    spot: line.map(|(file, line)| SourceLine::new(profile, file, line)),
                    test: advice.tests.first().map(|label| plain(label)),
                    metric: Some(if advice.saves.calls > 0 { Metric::Calls } else { Metric::Peak }.name()),
                    scope,
                    is_fault: false,
                },
                is_best: rank == 0,
                kind: advice.kind.name(),
                fix: plain(&fix),
                evidence: plain(&evidence.join(" · ")),
                saves: advice.saves.phrase(Some(whole)),
                call: site.key.call.as_deref().map(plain),
            }
        }));
    }
    AdviceList { advice: list, savings: total(&advised, whole), summary: summary(&advised, whole) }
}
