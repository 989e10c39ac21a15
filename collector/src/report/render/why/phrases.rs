//! Holders in words.

use crate::profile::{Root, RootKind, Test};
use crate::report::select::{Held, Link, UNKNOWN_TYPE};
use crate::support::text::{grouped, printable};

/// `980 B`, `20.5 MB`.
pub fn size(bytes: u64) -> String {
    let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    let unit = units.into_iter().find(|&(_, scale)| bytes as f64 >= scale);
    unit.map_or_else(|| format!("{bytes} B"), |(name, scale)| format!("{:.1} {name}", bytes as f64 / scale))
}

/// The kernel keeps this much of a thread's name.
const SHORT_NAME_BYTES: usize = 15;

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

pub fn link_name(link: &Link) -> String {
    let type_ = link.type_.as_deref().unwrap_or(UNKNOWN_TYPE);
    match (&link.file, link.line, &link.function) {
        (Some(file), Some(line), _) => format!("{type_} {file}:{line}"),
        (_, _, Some(function)) => format!("{type_} in {function}"),
        _ => type_.to_owned(),
    }
}

pub fn row(holder: &Held, test: &Test) -> String {
    let links: Vec<String> = holder.path.iter().map(link_name).collect();
    let separator = if holder.root.kind == RootKind::Unreachable { ": " } else { " > " };
    let path = if links.is_empty() {
        " (smaller holders)".to_owned()
    } else {
        format!("{separator}{}", links.join(" > "))
    };
    let blocks = match holder.blocks {
        1 => String::new(),
        count if holder.is_recursive => format!("; {} linked blocks", grouped(count)),
        count => format!("; {} blocks", grouped(count)),
    };
    format!(
        "{:>9}  {}\n",
        size(holder.bytes),
        printable(&format!("{}{path}{blocks}", root_name(holder.root, test)))
    )
}

pub fn hint(holders: &[Held]) -> Option<&'static str> {
    let is_counted = |type_: &str| type_.starts_with("Rc<") || type_.starts_with("Arc<");
    let is_counted_cycle = |it: &Held| {
        (it.root.kind, &*it.root.name) == (RootKind::Unreachable, Root::CYCLE)
            && it.path.iter().filter_map(|link| link.type_.as_deref()).any(is_counted)
    };
    holders
        .iter()
        .any(is_counted_cycle)
        .then_some("a cycle of counted references is never freed; make one of them a `Weak`")
}
