//! Resolves each path to the modules that it depends on: the one that defines the item, and those
//! that re-export it on the way.

use std::collections::BTreeSet;

use crate::modules::{Modules, Segments};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Module(Segments),
    /// A first segment that this crate does not define: another crate, or a name from the prelude.
    Foreign(String),
}

pub struct Import {
    pub from: Segments,
    pub to: Target,
    /// As it is written.
    pub path: Segments,
}

impl std::fmt::Display for Import {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} names {}", self.from.join("::"), self.path.join("::"))
    }
}

pub fn all(modules: &Modules) -> Vec<Import> {
    let mut imports = Vec::new();
    for (from, module) in modules {
        let used = module.used.iter().map(|(_, path)| path).chain(&module.globs).map(|path| (path, true));
        for (path, is_use) in used.chain(module.written.iter().map(|path| (path, false))) {
            let mut walk = Walk { modules, targets: BTreeSet::new(), open: Vec::new() };
            let meaning = walk.resolve(from, path);
            // Outside `use`, a lone word can be a variable, but neither a module nor a crate.
            if is_use || path.len() > 1 {
                walk.targets.extend(meaning.modules.into_iter().map(Target::Module));
            } else if !meaning.is_item {
                continue;
            }
            imports.extend(walk.targets.into_iter().map(|to| Import {
                from: from.clone(),
                to,
                path: path.clone(),
            }));
        }
    }
    imports
}

/// A name can be a module and a function at once, and differ from one `cfg` to the next.
#[derive(Default)]
struct Meaning {
    modules: Vec<Segments>,
    is_item: bool,
}

impl Meaning {
    fn is_unknown(&self) -> bool {
        self.modules.is_empty() && !self.is_item
    }

    fn add(&mut self, other: Self) {
        self.modules.extend(other.modules);
        self.is_item |= other.is_item;
    }
}

struct Walk<'a> {
    modules: &'a Modules,
    targets: BTreeSet<Target>,
    /// The lookups under way, since `use a::a` and globs can lead back to themselves.
    open: Vec<(Segments, String)>,
}

impl Walk<'_> {
    fn resolve(&mut self, from: &Segments, path: &[String]) -> Meaning {
        let mut meaning = self.look_up(from, &path[0], path.len() > 1);
        if meaning.is_unknown() {
            self.targets.insert(Target::Foreign(path[0].clone()));
            meaning.is_item = path.len() > 1;
        }
        for (index, name) in path.iter().enumerate().skip(1) {
            for module in std::mem::take(&mut meaning.modules) {
                let found = self.look_up(&module, name, index + 1 < path.len());
                if found.is_unknown() {
                    // A macro defines it.
                    self.targets.insert(Target::Module(module));
                    meaning.is_item = true;
                }
                meaning.add(found);
            }
        }
        meaning
    }

    /// `is_prefix` says that more segments follow, so that a function of this name is not meant.
    fn look_up(&mut self, at: &Segments, name: &str, is_prefix: bool) -> Meaning {
        let module = match name {
            "crate" => Vec::new(),
            "self" => at.clone(),
            "super" => at[..at.len().saturating_sub(1)].to_vec(),
            _ => [&at[..], &[name.to_owned()]].concat(),
        };
        let modules = Vec::from_iter(self.modules.contains_key(&module).then_some(module));
        let mut meaning = Meaning { modules, is_item: false };
        let lookup = (at.clone(), name.to_owned());
        if (is_prefix && !meaning.is_unknown()) || self.open.contains(&lookup) {
            return meaning;
        }

        self.open.push(lookup);
        let here = &self.modules[at];
        let mut others = Meaning { modules: Vec::new(), is_item: here.defined.contains(name) };
        for (_, path) in here.used.iter().filter(|(used, _)| used == name) {
            others.add(self.resolve(at, path));
        }
        if meaning.is_unknown() && others.is_unknown() {
            others = self.look_up_in_globs(at, name, is_prefix);
        }
        self.open.pop();
        if !others.is_unknown() {
            self.targets.insert(Target::Module(at.clone()));
        }
        meaning.add(others);
        meaning
    }

    fn look_up_in_globs(&mut self, at: &Segments, name: &str, is_prefix: bool) -> Meaning {
        let mut meaning = Meaning::default();
        for glob in &self.modules[at].globs {
            // A glob that lacks the name is no dependency of this path.
            let mut aside = Walk { modules: self.modules, targets: BTreeSet::new(), open: self.open.clone() };
            for module in aside.resolve(at, glob).modules {
                meaning.add(self.look_up(&module, name, is_prefix));
            }
        }
        meaning
    }
}
