//! Holders in words.

use crate::profile::{RootKind, Test};
use crate::report::select::scans::{self, root_name};
use crate::report::select::{Held, Link, UNKNOWN_TYPE};
use crate::support::text::{printable, size};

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
    let blocks = scans::blocks(holder).map(|blocks| format!("; {blocks}")).unwrap_or_default();
    format!(
        "{:>9}  {}\n",
        size(holder.bytes),
        printable(&format!("{}{path}{blocks}", root_name(holder.root, test)))
    )
}
