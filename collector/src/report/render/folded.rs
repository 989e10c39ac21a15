//! Stacks summed by the names on them, and the folded text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use super::Request;
use crate::profile::Origin;
use crate::support::text::printable;

/// A frame's name and origin. The first of each stack is the test's label, as a marker.
pub type Named = (Arc<str>, Origin);

/// The requested metric by stack. Stacks whose value is zero or unknown are left out.
pub fn fold(request: &Request) -> BTreeMap<Vec<Named>, u64> {
    let view = &request.view;
    let mut sums: BTreeMap<Vec<Named>, u64> = BTreeMap::new();
    for entry in request.tests.iter().filter(|entry| request.metric.is_known(entry.test.coverage)) {
        let root: Named = (entry.label.as_str().into(), Origin::Marker);
        for site in entry.test.sites.iter().filter(|site| request.metric.of(site) > 0) {
            let frames =
                view.frame_ids(site.stack).into_iter().map(|id| (view.name(id), view.frame(id).origin));
            let sum = sums.entry([root.clone()].into_iter().chain(frames).collect()).or_default();
            *sum = sum.saturating_add(request.metric.of(site));
        }
    }
    sums
}

/// The format has no escapes, so the two things that readers would misread get look-alikes: a
/// full-width `;`, and a no-break space before digits at the end of a stack.
pub fn text(request: &Request) -> String {
    let mut text = String::new();
    for (stack, value) in fold(request) {
        let names: Vec<String> =
            stack.iter().map(|(name, _)| printable(name).replace(';', "\u{ff1b}")).collect();
        let mut line = names.join(";");
        if let Some((start, last_word)) = line.rsplit_once(' ')
            && last_word.chars().all(|c| c.is_ascii_digit() || c == '.')
        {
            line = format!("{start}\u{a0}{last_word}");
        }
        let _ = writeln!(text, "{line} {value}");
    }
    text
}
