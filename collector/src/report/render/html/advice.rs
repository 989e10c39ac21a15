//! The page's advice, which is that of `alloc-flame advise`.

use super::findings::{Advice, Finding, SourceLine};
use super::sites::GroupedTest;
use crate::profile::{Metric, Profile, Scope};
use crate::report::advice::{Advisor, SiteAdvice};
use crate::report::select::wording::plain;

const MOST_SITES: usize = 200;

/// `library` holds the same tests as `all`, in the library scope. The advice is for that if it makes any call.
pub fn list<'t>(profile: &Profile, all: &[GroupedTest<'t>], library: &[GroupedTest<'t>]) -> Vec<Advice> {
    let has_library =
        library.iter().any(|it| it.by_line.test.knows_library && !it.by_line.test.sites.is_empty());
    let (tests, scope) = if has_library { (library, Scope::Library) } else { (all, Scope::All) };
    let advised = Advisor::new(profile).advise(tests.iter().map(|it| &it.by_line).filter(|it| it.test.ran()));
    let mut list = Vec::new();
    for SiteAdvice { site, advice, .. } in advised.sites.iter().take(MOST_SITES) {
        list.extend(advice.iter().map(|advice| {
            Advice {
                finding: Finding {
                    sentence: plain(&format!("{}; {}.", advice.sentence(), advice.extent())),
                    spot: site
                        .key
                        .file
                        .as_deref()
                        .zip(site.key.line)
                        .map(|(file, line)| SourceLine::new(profile, file, line)),
                    test: advice.tests.first().map(|label| plain(label)),
                    metric: Some(if advice.saves.calls > 0 { Metric::Calls } else { Metric::Peak }.name()),
                    scope,
                    ..Finding::default()
                },
                call: site.key.call.as_deref().map(plain),
            }
        }));
    }
    list
}
