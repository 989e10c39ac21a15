//! Fitting sections of Markdown into a number of bytes, by dropping the least important entries.

use crate::support::text::grouped;

/// Every section gets this many entries before any gets more.
const FIRST_ROUND: usize = 5;
/// Room for a section's count of the entries left out.
const COUNT_BYTES: usize = 64;
const CUT_NOTICE: &str = "\n_This report was cut to fit GitHub's size limit, by leaving out the least important \
                          entries. `diff.json` or `alloc-flame diff --format json` has all of them._\n";

/// The order in which sections are given room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    OverBudget,
    CausesAndWarnings,
    ChangedTests,
    CallTrees,
    MoreOverBudget,
    NoVerdict,
    MoreCauses,
    MoreChangedTests,
    Unstable,
    Other,
}

pub struct Section {
    pub rank: Rank,
    pub opening: String,
    /// The entries, most important first. Each ends in a newline.
    pub entries: Vec<String>,
    pub closing: &'static str,
}

/// Joins `start`, the sections that have entries, and `end`, in at most `limit` bytes. The limit must leave
/// room for `start`, `end` and the sections' openings and closings.
pub fn fit(start: &str, mut sections: Vec<Section>, end: &str, limit: usize) -> String {
    sections.retain(|section| !section.entries.is_empty());
    let frames: usize = sections.iter().map(|it| it.opening.len() + it.closing.len() + COUNT_BYTES).sum();
    let mut room = limit.saturating_sub(start.len() + end.len() + frames + CUT_NOTICE.len());
    let mut by_rank: Vec<usize> = (0..sections.len()).collect();
    by_rank.sort_by_key(|&at| sections[at].rank);
    let mut kept = vec![0; sections.len()];
    for most in [FIRST_ROUND, usize::MAX] {
        for &at in &by_rank {
            for entry in sections[at].entries.iter().take(most).skip(kept[at]) {
                let Some(left) = room.checked_sub(entry.len()) else { break };
                room = left;
                kept[at] += 1;
            }
        }
    }

    let (mut text, mut is_cut) = (start.to_owned(), false);
    for (section, kept) in sections.iter().zip(kept) {
        text.push_str(&section.opening);
        text.extend(section.entries[..kept].iter().map(String::as_str));
        if let dropped @ 1.. = section.entries.len() - kept {
            text.push_str(&format!("\n_{} more not shown._\n", grouped(dropped as u64)));
            is_cut = true;
        }
        text.push_str(section.closing);
    }
    text + if is_cut { CUT_NOTICE } else { "" } + end
}
