//! Small pieces of wording that several formats share.

use crate::profile::Metric;
use crate::support::text::{grouped, printable};

/// How many items of a list a sentence names before it only counts the rest.
const MOST_NAMED: usize = 3;

/// A name or path for a format without markup. Control characters are escaped.
pub fn plain(text: &str) -> String {
    printable(text).into_owned()
}

/// `a, b, c and 7 more`.
pub fn first_few<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    let named = Vec::from_iter(items.iter().take(MOST_NAMED).map(name)).join(", ");
    match items.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {} more", grouped(more as u64)),
    }
}

/// What a metric measures, for a reader of its figures. The help of `--metric` also says how to record it.
pub fn meaning(metric: Metric) -> &'static str {
    match metric {
        Metric::Calls => "Allocations and reallocations",
        Metric::Bytes => "Bytes requested; a reallocation adds its growth",
        Metric::Reallocs => "Reallocations alone",
        Metric::Frees => "Frees, each charged to the stack that allocated the block",
        Metric::Peak => "Bytes live when the test's live total was highest",
        Metric::Leaked => "Bytes not freed when the test's thread had ended",
        Metric::Temporary => "Blocks freed by their own thread before its next allocation",
        Metric::Unused => "Bytes never written, of each block at its final size",
        Metric::Unreachable => "Leaked bytes that no static, thread-local or stack leads to",
        Metric::Lag => "Bytes held before their first use, on average over the run",
        Metric::Drag => "Bytes held after their last use, on average over the run",
        Metric::Void => "Bytes held and never used, on average over the run",
        Metric::Live => "Bytes held at --at, or else at the last moment",
        Metric::Growth => "Net live bytes per second between --from and --to, or else in the second half",
    }
}

/// What follows a figure of `count`, such as `bytes at peak`.
pub fn unit(metric: Metric, count: u64) -> String {
    let (noun, rest) = match metric {
        Metric::Calls => ("call", ""),
        Metric::Reallocs => ("reallocation", ""),
        Metric::Frees => ("free", ""),
        Metric::Temporary => ("temporary block", ""),
        Metric::Bytes => ("byte", ""),
        Metric::Peak => ("byte", " at peak"),
        Metric::Leaked => ("byte", " leaked"),
        Metric::Unused => ("byte", " unused"),
        Metric::Unreachable => ("byte", " unreachable"),
        Metric::Lag => ("byte", " of lag"),
        Metric::Drag => ("byte", " of drag"),
        Metric::Void => ("byte", " of void"),
        Metric::Live => ("byte", " live"),
        Metric::Growth => ("byte", " per second"),
    };
    format!("{noun}{}{rest}", if count == 1 { "" } else { "s" })
}

/// The same for a graph, which has less room.
pub fn short_unit(metric: Metric, count: u64) -> String {
    match metric {
        Metric::Reallocs => format!("realloc{}", if count == 1 { "" } else { "s" }),
        _ => unit(metric, count),
    }
}
