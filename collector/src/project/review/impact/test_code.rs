//! Decides which tests of one binary an edit to test code or data reaches.
//!
//! An edit reaches the items that name what was edited, then those that name them, and so on. An item that is
//! only added reaches nothing, since the code that was there before did not use it.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::collect::symbolize::source::{ItemKind, Mention, TestItem};

/// The test code of one file, on both sides.
pub struct TestFile {
    pub path: PathBuf,
    pub base: Vec<TestItem>,
    pub head: Vec<TestItem>,
}

/// An item of the head.
struct Judged<'a> {
    item: &'a TestItem,
    file: &'a Path,
    is_edited: bool,
}

pub struct EditedCode<'a> {
    items: Vec<Judged<'a>>,
    reaches_all: bool,
}

/// How other code can refer to `item`. An `impl` is reached through its type if test code `declares` that,
/// and otherwise through its methods.
fn handles(item: &TestItem, declared: &FxHashSet<&String>) -> Vec<Mention> {
    let names = match &item.kind {
        ItemKind::TestFunction => return item.names.iter().cloned().map(Mention::BareCall).collect(),
        ItemKind::Impl(header) => {
            let subject = header.rsplit(|word| word == "for").next().unwrap_or(header);
            Vec::from_iter(subject.iter().filter(|word| declared.contains(word)))
        }
        _ => Vec::new(),
    };
    let names = if names.is_empty() { item.names.iter().collect() } else { names };
    names.into_iter().cloned().map(Mention::Name).collect()
}

impl<'a> EditedCode<'a> {
    /// `data` has the ways in which code may refer to the data files that changed.
    pub fn new(files: &'a [TestFile], data: impl IntoIterator<Item = Mention>) -> Self {
        let (base, head) = (|| files.iter().flat_map(|it| &it.base), || files.iter().flat_map(|it| &it.head));
        let declared =
            head().filter(|item| item.kind == ItemKind::Named).flat_map(|item| &item.names).collect();
        let in_base: FxHashSet<u32> = base().map(|item| item.checksum).collect();
        let in_head: FxHashSet<u32> = head().map(|item| item.checksum).collect();

        let (mut edited, mut reaches_all) = (FxHashSet::from_iter(data), false);
        let mut items = Vec::new();
        for file in files {
            let namesake = |item: &TestItem, others: &[TestItem]| {
                let is_it = |it: &&TestItem| {
                    (&it.kind, &it.names, &it.modules) == (&item.kind, &item.names, &item.modules)
                };
                let mut found = others.iter().filter(is_it).peekable();
                found.peek().is_some().then(|| found.any(|it| it.checksum == item.checksum))
            };
            // An item that has no namesake in its place may have been moved or renamed.
            let is_kept = |item: &TestItem, others: &[TestItem], anywhere: &FxHashSet<u32>| {
                anywhere.contains(&item.checksum) && namesake(item, others) != Some(false)
            };
            for item in file.base.iter().filter(|item| !is_kept(item, &file.head, &in_head)) {
                edited.extend(handles(item, &declared));
                reaches_all |= item.kind == ItemKind::Global;
            }
            for item in &file.head {
                let is_edited = !is_kept(item, &file.base, &in_base);
                // A new `impl`, such as one of `Drop`, can change what old code does with a type.
                if is_edited && matches!(item.kind, ItemKind::Impl(_)) {
                    let is_type = |it: &Mention| matches!(it, Mention::Name(name) if declared.contains(name));
                    edited.extend(handles(item, &declared).into_iter().filter(is_type));
                }
                items.push(Judged { item, file: &file.path, is_edited });
            }
        }
        let mut unreached = Vec::from_iter(items.iter_mut().filter(|it| !it.is_edited));
        loop {
            let is_reached = |it: &mut &mut Judged| it.item.mentions.iter().any(|it| edited.contains(it));
            let reached = Vec::from_iter(unreached.extract_if(.., is_reached));
            if reached.is_empty() {
                break;
            }
            for judged in reached {
                judged.is_edited = true;
                edited.extend(handles(judged.item, &declared));
            }
        }
        reaches_all |= items.iter().any(|it| it.is_edited && it.item.kind == ItemKind::Global);
        Self { items, reaches_all }
    }

    /// Whether an edit reaches the test that its harness calls `name`.
    pub fn reaches(&self, name: &str) -> bool {
        let path = Vec::from_iter(name.split("::").map(|part| part.trim_start_matches("r#")));
        // An attribute such as `rstest` puts the cases of a function into a module of the function's name.
        let mut writers = path.iter().rev().map(|part| self.writers(part, &path));
        self.reaches_all
            || writers.find(|found| !found.is_empty()).map_or_else(
                || self.items.iter().any(|it| it.is_edited && it.item.kind != ItemKind::TestFunction),
                |found| found.iter().any(|it| it.is_edited),
            )
    }

    /// The items that may have written the test function `name`. Of several, those whose file and modules fit
    /// the test's `path` best are kept.
    fn writers(&self, name: &str, path: &[&str]) -> Vec<&Judged<'a>> {
        let mention = Mention::Name(name.to_owned());
        let mut found = Vec::from_iter(self.items.iter().filter(|it| match it.item.kind {
            ItemKind::TestFunction => it.item.names == [name],
            ItemKind::MacroCall => it.item.mentions.contains(&mention),
            _ => false,
        }));
        let fit = |it: &Judged| {
            let file = it.file.with_extension("");
            let in_file = path.iter().filter(|part| file.iter().any(|it| it == **part)).count();
            let is_inside = it.item.modules.iter().all(|module| path.contains(&module.as_str()));
            let depth = std::cmp::Reverse(file.iter().count());
            (is_inside, in_file + it.item.modules.len(), it.item.kind == ItemKind::TestFunction, depth)
        };
        let best = found.iter().map(|it| fit(it)).max();
        found.retain(|it| Some(fit(it)) == best);
        found
    }
}

/// The fenced code blocks in a file's doc comments, or in a Markdown file.
fn examples(text: &str, is_rust: bool) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter_map(|line| match is_rust {
        true => line.strip_prefix("///").or_else(|| line.strip_prefix("//!")).map(str::trim),
        false => Some(line),
    });
    let docs = Vec::from_iter(lines).join("\n");
    docs.split("```").skip(1).step_by(2).map(str::to_owned).collect()
}

/// Whether a doctest of the base's text is no longer in the head's as it was.
pub fn edits_doctests(base: &str, head: &str, is_rust: bool) -> bool {
    let kept = examples(head, is_rust);
    examples(base, is_rust).iter().any(|example| !kept.contains(example))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CODE: &str = r#"use demo::{parse};
const SIZE: usize = 1;
fn input() -> String { "a".repeat(SIZE) }
struct Guard;
impl Guard { fn new() -> Self { let _ = 2; Self } }
#[test] fn helped() { parse(&input()); }
#[test] fn parse_it() { parse("3"); }
#[test] fn again() { parse_it() }
#[test] fn guarded() { Guard::new(); }
#[test] fn reads() { read("tests/cases/a.txt"); Vec::new(); }
mod inner { #[test] fn helped() { let _ = 4; } }
case!(by_macro, 5);
proptest! { #[test] fn any(n in 0..6) {} #[test] fn other(n in 0..7) {} }
"#;
    const TESTS: &str = "helped parse_it again guarded reads inner::helped by_macro any other";

    fn reached(head: &str, data: Option<&str>) -> String {
        let [base, head] = [CODE, head].map(|text| TestItem::read(text, true));
        let files = [TestFile { path: "tests/it.rs".into(), base, head }];
        let code = EditedCode::new(&files, data.map(|name| Mention::PathPart(name.into())));
        Vec::from_iter(TESTS.split(' ').filter(|name| code.reaches(name))).join(" ")
    }

    #[test]
    fn an_edit_reaches_only_the_tests_that_use_it() {
        for (old, new, tests) in [
            ("= 1", "= 9", "helped"),
            ("= 2", "= 9", "guarded"),
            ("\"3\"", "\"9\"", "parse_it again"),
            ("= 4", "= 9", "inner::helped"),
            (", 5", ", 9", "by_macro"),
            ("..6", "..9", "any"),
            ("{parse};", "{more, parse};\nfn fresh() {}\n#[test] fn added() { fresh() }\n/// Docs.", ""),
            ("demo::", "other::", "helped parse_it again"),
            ("struct Guard;", "struct Guard; impl Drop for Guard { fn drop(&mut self) {} }", "guarded"),
            ("struct Guard;", "struct Guard; #[global_allocator] static A: B = B;", TESTS),
        ] {
            assert_eq!(reached(&CODE.replace(old, new), None), tests, "{new}");
        }
        assert_eq!(reached(CODE, Some("a.txt")), "reads");
    }

    #[test]
    fn only_an_edited_example_is_an_edit_to_doctests() {
        let base = "/// Adds.\n/// ```\n/// add(1);\n/// ```\nfn add() {}";
        assert!(!edits_doctests(
            base,
            &format!("//! ```\n//! f();\n//! ```\n{}", base.replace("Adds", "Sums")),
            true
        ));
        assert!(edits_doctests(base, &base.replace('1', "2"), true));
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn damaged_code_is_no_edit_to_itself(at in 0..CODE.len(), junk in "(fn |mod |use |impl |[#!;,a\"]|\\[test\\]|\\{\\}){0,6}") {
            let items = TestItem::read(&format!("{}{junk}{}", &CODE[..at], &CODE[at..]), true);
            let files = [TestFile { path: "it.rs".into(), base: items.clone(), head: items }];
            prop_assert!(!EditedCode::new(&files, None).reaches("helped"));
        }
    }
}
