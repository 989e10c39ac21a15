//! A scan of the heap and its holders, in words.

use super::Held;
use crate::profile::{Metric, Moment, Root, RootKind, Snapshot, Test};
use crate::support::text::grouped;

/// The kernel keeps this much of a thread's name.
const SHORT_NAME_BYTES: usize = 15;

/// `peak`, `end` or `3.0s`.
pub fn moment_label(snapshot: &Snapshot) -> String {
    match snapshot.at {
        Moment::Peak => "peak".to_owned(),
        Moment::End => "end".to_owned(),
        Moment::Milliseconds(time) => format!("{:.1}s", time as f64 / 1000.0),
    }
}

/// The words that follow "at": `its peak`, `its end` or `3.0s`.
pub fn moment(snapshot: &Snapshot) -> String {
    let owner = if matches!(snapshot.at, Moment::Milliseconds(_)) { "" } else { "its " };
    format!("{owner}{}", moment_label(snapshot))
}

/// If the scan's total differs from the test's own figure, a phrase that gives that figure and the cause.
pub fn mismatch(test: &Test, snapshot: &Snapshot) -> Option<String> {
    let (metric, cause) = match snapshot.at {
        Moment::Peak => (Metric::Peak, "it did not repeat itself when it was run again"),
        Moment::End => (Metric::Leaked, "other threads ran on until the scan"),
        Moment::Milliseconds(_) => return None,
    };
    let figure = test.value(metric).filter(|&figure| figure != snapshot.bytes())?;
    Some(format!("{} is {}, but {cause}", metric.name(), grouped(figure)))
}

pub fn root_name(root: &Root, test: &Test) -> String {
    match root.kind {
        RootKind::Stack if root.name.len() == SHORT_NAME_BYTES && test.key.name.starts_with(&root.name) => {
            format!("stack of {}", test.key.name)
        }
        RootKind::Static => format!("static {}", root.name),
        RootKind::ThreadLocal => format!("thread-local {}", root.name),
        RootKind::Stack => format!("stack of {}", root.name),
        RootKind::Several => format!("shared by {}", root.name),
        RootKind::Unreachable => format!("unreachable, {}", root.name),
    }
}

/// `1,900 blocks`, or nothing for one.
pub fn blocks(holder: &Held) -> Option<String> {
    let linked = if holder.is_recursive { "linked " } else { "" };
    (holder.blocks != 1).then(|| format!("{} {linked}blocks", grouped(holder.blocks)))
}

pub fn hint(holders: &[Held]) -> Option<&'static str> {
    let is_counted = |type_: &str| type_.starts_with("Rc<") || type_.starts_with("Arc<");
    let is_counted_cycle = |it: &Held| {
        it.root.is_cycle && it.path.iter().filter_map(|link| link.type_.as_deref()).any(is_counted)
    };
    holders
        .iter()
        .any(is_counted_cycle)
        .then_some("a cycle of counted references is never freed; make one of them a `Weak`")
}
