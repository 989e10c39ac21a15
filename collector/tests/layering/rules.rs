//! The rules. Each returns its violations, as sentences.

use std::collections::{BTreeMap, BTreeSet};

use crate::imports::{Import, Target};

type Name<'a> = &'a [String];

/// The imports that close a cycle between siblings. A module stands for all that is inside it.
pub fn cycles(imports: &[Import]) -> Vec<String> {
    let mut edges: BTreeMap<(Name, Name), &Import> = BTreeMap::new();
    for import in imports {
        let Target::Module(to) = &import.to else { continue };
        // There is no such level when one of the two contains the other.
        if let Some(level) = import.from.iter().zip(to).position(|(from, to)| from != to) {
            edges.entry((&import.from[..=level], &to[..=level])).or_insert(import);
        }
    }
    let leads = |start: Name, end: Name| {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![start.to_vec()]);
        while let Some(module) = waiting.pop() {
            let next = edges.keys().filter(|(from, to)| *from == module && seen.insert(*to));
            waiting.extend(next.map(|(_, to)| to.to_vec()));
        }
        seen.contains(end)
    };
    let on_cycles = edges.iter().filter(|((from, to), _)| leads(to, from));
    on_cycles
        .map(|((from, to), import)| format!("{} -> {}: {import}", from.join("::"), to.join("::")))
        .collect()
}

/// The imports between the collector's halves, and those that point up from the layers below them.
pub fn layers(imports: &[Import]) -> Vec<String> {
    violations(imports, |from, to| {
        let Target::Module(to) = to else { return false };
        match from {
            "collect" => top(to) == "report",
            "report" => top(to) == "collect",
            "profile" => !["profile", "support"].contains(&top(to)),
            "support" => top(to) != "support",
            _ => false,
        }
    })
}

/// What the recorder names of the rest of its crate, or of `crates`. The shim has neither.
pub fn recorder(imports: &[Import], crates: &[String]) -> Vec<String> {
    violations(imports, |from, to| match to {
        _ if from != "recorder" => false,
        Target::Module(to) => top(to) != "recorder",
        Target::Foreign(name) => crates.contains(name),
    })
}

fn top(module: Name<'_>) -> &str {
    module.first().map_or("crate", String::as_str)
}

fn violations(imports: &[Import], is_forbidden: impl Fn(&str, &Target) -> bool) -> Vec<String> {
    let forbidden = imports.iter().filter(|import| is_forbidden(top(&import.from), &import.to));
    Vec::from_iter(forbidden.map(Import::to_string).collect::<BTreeSet<_>>())
}
