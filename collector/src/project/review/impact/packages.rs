//! Tells a change to a package's dependencies and settings from one to its dev-dependencies, by comparing
//! manifests and lock files.

use std::collections::BTreeSet;

use cargo_metadata::{DependencyKind, Package};
use serde::Deserialize;
use toml::{Table, Value};

const DEV_TABLES: [&str; 2] = ["dev-dependencies", "dev_dependencies"];
/// These tables only list test targets or set lints.
const INERT_TABLES: [&str; 4] = ["test", "bench", "example", "lints"];

/// How one manifest changed.
#[derive(Default)]
pub struct ManifestChange {
    /// Something changed that can affect how the library is built.
    pub settings: bool,
    /// A dev-dependency that both sides have is declared differently.
    pub dev_dependencies: bool,
    /// The packages whose entries in `[workspace.dependencies]` changed.
    pub inherited: Vec<String>,
}

fn take_table(table: &mut Table, key: &str) -> Table {
    table.remove(key).and_then(|value| value.try_into().ok()).unwrap_or_default()
}

/// Splits a manifest into its dev-dependencies, the dependencies that members inherit, and the rest.
fn split(text: &str) -> Option<[Table; 3]> {
    let mut rest: Table = text.parse().ok()?;
    let mut dev = Table::from_iter(DEV_TABLES.iter().flat_map(|key| take_table(&mut rest, key)));
    for (platform, tables) in take_table(&mut rest, "target") {
        let mut tables: Table = tables.try_into().ok()?;
        let found = Vec::from_iter(DEV_TABLES.iter().flat_map(|key| take_table(&mut tables, key)));
        dev.extend(found.into_iter().map(|(name, entry)| (format!("{platform} {name}"), entry)));
        rest.extend(tables.into_iter().map(|(name, table)| (format!("{platform} {name}"), table)));
    }
    let workspace = rest.get_mut("workspace").and_then(Value::as_table_mut);
    let inherited = workspace.map(|it| take_table(it, "dependencies")).unwrap_or_default();
    rest.retain(|key, _| !INERT_TABLES.contains(&key));
    Some([dev, inherited, rest])
}

impl ManifestChange {
    pub fn between(base: &str, head: &str) -> Self {
        let (Some(base), Some(head)) = (split(base), split(head)) else {
            return Self { settings: true, ..Self::default() };
        };
        let edited = |part: usize| {
            let (base, head) = (&base[part], &head[part]);
            head.iter().filter(move |(name, entry)| base.get(*name).is_some_and(|old| old != *entry))
        };
        let package = |(name, entry): (&String, &Value)| {
            entry.get("package").and_then(Value::as_str).unwrap_or(name).to_owned()
        };
        Self {
            settings: base[2] != head[2],
            dev_dependencies: edited(0).next().is_some(),
            inherited: edited(1).map(package).collect(),
        }
    }
}

#[derive(Default, Deserialize)]
pub struct Lock {
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    source: Option<String>,
    /// Each is a name, followed by a version where the name alone is ambiguous.
    #[serde(default)]
    dependencies: Vec<String>,
}

/// A package's name and, if it was downloaded, its version and source.
pub type Resolved<'a> = (&'a str, Option<(&'a str, &'a str)>);

/// Whether the member `package` has `dependency` as a dev-dependency and in no other way.
fn is_only_for_tests(members: &[Package], package: &str, dependency: &str) -> bool {
    let declared = members.iter().filter(|it| *it.name == package).flat_map(|it| &it.dependencies);
    let mut uses = declared.filter(|it| it.name == dependency).peekable();
    uses.peek().is_some() && uses.all(|it| it.kind == DependencyKind::Development)
}

impl Lock {
    /// A text that is no lock file gives one without packages.
    pub fn parse(text: &str) -> Self {
        toml::from_str(text).unwrap_or_default()
    }

    /// The member `name` and all that it is built on. With `for_tests`, that includes its dev-dependencies.
    pub fn under(&self, name: &str, members: &[Package], for_tests: bool) -> BTreeSet<Resolved<'_>> {
        let is_root = |it: &Locked| it.name == name && it.source.is_none();
        let (mut found, mut waiting) =
            (BTreeSet::new(), Vec::from_iter(self.package.iter().filter(|it| is_root(it))));
        while let Some(next) = waiting.pop() {
            if !found.insert((&*next.name, next.source.as_deref().map(|source| (&*next.version, source)))) {
                continue;
            }
            for dependency in &next.dependencies {
                let mut words = dependency.split(' ');
                let (wanted, version) = (words.next().unwrap_or_default(), words.next());
                let is_dev = next.source.is_none() && is_only_for_tests(members, &next.name, wanted);
                if !is_dev || for_tests && is_root(next) {
                    let fits = |it: &&Locked| it.name == wanted && version.is_none_or(|v| v == it.version);
                    waiting.extend(self.package.iter().filter(fits));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::ManifestChange;

    #[test]
    fn a_manifests_parts_are_told_apart() {
        let base =
            "[dependencies]\na = '1'\n[workspace.dependencies]\nb = '2'\n[dev-dependencies]\nc = '3'\n";
        for (head, expected) in [
            (base.replace('1', "9"), (true, false, 0)),
            (base.replace('2', "9"), (false, false, 1)),
            (base.replace('3', "9"), (false, true, 0)),
            (
                format!("{base}d = '4'\n[target.x.dev-dependencies]\ne = '5'\n[[test]]\nname = 't'"),
                (false, false, 0),
            ),
            (format!("{base}[profile.test]\nopt-level = 1"), (true, false, 0)),
            ("[".to_owned(), (true, false, 0)),
        ] {
            let change = ManifestChange::between(base, &head);
            assert_eq!(
                (change.settings, change.dev_dependencies, change.inherited.len()),
                expected,
                "{head}"
            );
        }
    }
}
