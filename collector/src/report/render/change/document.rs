//! Fits sections of text into a number of bytes or lines, by dropping the least important entries.

use crate::support::text::grouped;

/// Every section gets this many entries before any gets more.
const FIRST_ROUND: usize = 3;

/// How a format measures its text, and how it says that entries were left out.
pub struct Medium {
    pub size: fn(&str) -> usize,
    pub more: fn(String) -> String,
    pub cut_notice: &'static str,
}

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
    Other,
}

pub struct Section {
    pub rank: Rank,
    pub opening: String,
    /// The entries, most important first. Each ends in a newline.
    pub entries: Vec<String>,
    pub closing: &'static str,
}

/// Joins `start`, the sections that have entries, and `end`, within `limit`. The limit must leave room for
/// `start`, `end` and the sections' own words.
pub fn fit(medium: &Medium, start: &str, mut sections: Vec<Section>, end: &str, limit: usize) -> String {
    let (size, more) = (medium.size, |count: usize| (medium.more)(grouped(count as u64)));
    sections.retain(|section| !section.entries.is_empty());
    let frame = |it: &Section| size(&it.opening) + size(it.closing) + size(&more(it.entries.len()));
    let fixed = size(start) + size(end) + size(medium.cut_notice) + sections.iter().map(frame).sum::<usize>();
    let mut room = limit.saturating_sub(fixed);
    let mut by_rank: Vec<usize> = (0..sections.len()).collect();
    by_rank.sort_by_key(|&at| sections[at].rank);
    let mut kept = vec![0; sections.len()];
    for most in [1, FIRST_ROUND, usize::MAX] {
        for &at in &by_rank {
            for entry in sections[at].entries.iter().take(most).skip(kept[at]) {
                let Some(left) = room.checked_sub(size(entry)) else { break };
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
            text.push_str(&more(dropped));
            is_cut = true;
        }
        text.push_str(section.closing);
    }
    text + if is_cut { medium.cut_notice } else { "" } + end
}
