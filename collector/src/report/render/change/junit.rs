//! A verdict as JUnit XML, which most CI systems show. Each test that has a budget is a case.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::phrases;
use crate::report::budget::{Unjudged, Verdict};
use crate::report::select::Caveat;
use crate::report::select::wording::plain;
use crate::support::text::escape_xml;

const FAILURE: &str = "failure";
/// The element for a test that gets no verdict.
const ERROR: &str = "error";

/// `advice` is added to the failure of each test that broke a growth budget.
pub fn junit(verdict: &Verdict, advice: Option<&str>) -> String {
    // For each label, the name of its failure or error element and the lines in that, or `None` if it passed.
    let mut cases: BTreeMap<&str, Option<(&str, Vec<String>)>> =
        verdict.held.iter().map(|label| (label.as_str(), None)).collect();
    let mut add = |label, element, line| {
        cases.entry(label).or_default().get_or_insert((element, Vec::new())).1.push(line);
    };
    for offence in phrases::offences(verdict) {
        for (breaches, line) in offence.tests.iter().zip(offence.lines(usize::MAX, plain)) {
            add(&breaches[0].label, FAILURE, format!("{line}. {}", offence.heading(plain)));
        }
    }
    for label in &verdict.failed {
        add(label, FAILURE, "the test failed".to_owned());
    }
    for Unjudged { label, reason, .. } in &verdict.unjudged {
        add(label, ERROR, format!("no verdict: {reason}"));
    }

    let count = |wanted| cases.values().flatten().filter(|(element, _)| *element == wanted).count();
    let counts =
        format!(r#"tests="{}" failures="{}" errors="{}""#, cases.len(), count(FAILURE), count(ERROR));
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"alloc-flame\" {counts}>\n"
    );
    for (label, finding) in &cases {
        let _ = write!(xml, r#"    <testcase classname="alloc-flame" name="{}">"#, escape_xml(label));
        if let Some((element, lines)) = finding {
            let advice =
                advice.filter(|_| verdict.breaches.iter().any(|it| it.label == *label && it.is_growth()));
            let lines: Vec<_> = lines.iter().map(String::as_str).chain(advice).map(escape_xml).collect();
            let _ = write!(xml, r#"<{element} message="{}">{}</{element}>"#, lines[0], lines.join("\n"));
        }
        if verdict.flaky.iter().any(|flaky| flaky == label) {
            let _ = write!(xml, "<system-out>{}</system-out>", Caveat::Flaky);
        }
        xml.push_str("</testcase>\n");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_unknown_does_not_pass_and_names_stay_text() {
        let verdict = Verdict {
            held: vec!["a".into()],
            unjudged: vec![Unjudged {
                subject: crate::report::budget::Subject::Test,
                label: "b<\"&\u{1}".into(),
                reason: "lost ]]> events".into(),
            }],
            failed: vec!["c".into()],
            ..Verdict::default()
        };
        let xml = junit(&verdict, None);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
        let cases: Vec<_> = cases
            .map(|it| {
                (it.attribute("name").unwrap(), it.first_element_child().map(|it| it.tag_name().name()))
            })
            .collect();
        assert_eq!(cases, [("a", None), ("b<\"&\\u{1}", Some(ERROR)), ("c", Some(FAILURE))]);
        assert!(xml.contains(r#"tests="3" failures="1" errors="1""#));
    }
}
