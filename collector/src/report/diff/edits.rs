//! How the source changed between base and head, read from a unified diff without context lines.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::profile::{Test, TestKey};

/// The lines that a hunk takes up on one side. An empty span lies just before `start`.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    /// Parses `-12,3` or `+12`.
    fn parse(text: &str) -> Option<Self> {
        let text = text.get(1..)?;
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let (start, count) = (start.parse::<u32>().ok()?, count.parse::<u32>().ok()?);
        let start = u64::from(start) + u64::from(count == 0);
        Some(Self { start, end: start + u64::from(count) })
    }
}

#[derive(Clone, Debug, Default)]
struct FileEdit {
    /// `None` if the file was deleted.
    new_name: Option<String>,
    /// The old and the new span of each hunk, in order.
    hunks: Vec<(Span, Span)>,
}

#[derive(Clone, Debug, Default)]
pub struct Edits {
    is_known: bool,
    by_old_name: FxHashMap<String, FileEdit>,
    /// The spans that the change wrote, by the file's new name.
    written: FxHashMap<String, Vec<Span>>,
    pub impact: Impact,
}

/// The tests that a change bears on, by whether it is their own or under them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Impact {
    /// The tests whose own code, data or dev-dependencies changed, while nothing under them did.
    pub only_inputs: BTreeSet<TestKey>,
    /// The tests whose own code, data and dev-dependencies are as they were, while something under them
    /// changed.
    pub unedited_tests: BTreeSet<TestKey>,
    /// The tests that changed, as did something under them.
    pub both: BTreeSet<TestKey>,
}

impl Edits {
    /// Reads what `git diff-index -p -U0 --no-prefix` prints.
    pub fn parse(patch: &str) -> Self {
        let mut edits = Self { is_known: true, ..Self::default() };
        for section in patch.split("\ndiff --git ") {
            let (mut old_name, mut edit) = (None, FileEdit::default());
            for line in section.split('\n') {
                let after = |marks: [&str; 2]| marks.iter().find_map(|mark| line.strip_prefix(mark));
                if let Some(header) = line.strip_prefix("@@ ") {
                    let mut spans = header.split(' ').map(Span::parse);
                    edit.hunks.extend(spans.next().flatten().zip(spans.next().flatten()));
                } else if !edit.hunks.is_empty() {
                    // After the first hunk, any other line is source text, however much it looks like a
                    // header.
                } else if let Some(name) = after(["--- ", "rename from "]) {
                    old_name = file_name(name);
                } else if let Some(name) = after(["+++ ", "rename to "]) {
                    edit.new_name = file_name(name);
                }
            }
            if let Some(name) = &edit.new_name {
                edits.written.insert(name.clone(), edit.hunks.iter().map(|hunk| hunk.1).collect());
            }
            edits.by_old_name.extend(old_name.map(|name| (name, edit)));
        }
        edits
    }

    /// Whether the test's growth comes from its own edits alone.
    pub fn spares_library_of(&self, test: &Test) -> bool {
        self.impact.only_inputs.contains(&test.owner())
    }

    /// Whether all of the test's growth is the change's, even that without a frame of the library.
    pub fn spares_code_of(&self, test: &Test) -> bool {
        self.impact.unedited_tests.contains(&test.owner())
    }

    /// Whether something under the test changed. A comment or the layout of the code is no such change.
    pub fn is_under(&self, test: &Test) -> bool {
        self.spares_code_of(test) || self.impact.both.contains(&test.owner())
    }

    /// Gives each file the name that `rename` makes of its present one.
    pub fn renamed(mut self, rename: impl Fn(&str) -> String) -> Self {
        let rename_both = |(name, edit): (String, FileEdit)| {
            (rename(&name), FileEdit { new_name: edit.new_name.as_deref().map(&rename), ..edit })
        };
        self.by_old_name = self.by_old_name.into_iter().map(rename_both).collect();
        self.written = self.written.into_iter().map(|(name, spans)| (rename(&name), spans)).collect();
        self
    }

    /// Records a file that git does not track, so that all of its lines count as new.
    pub fn add_file(&mut self, name: &str) {
        self.written.insert(name.to_owned(), vec![Span { start: 0, end: u64::MAX }]);
    }

    /// Where a line of the base is in the head. `None` if the line was edited, or if the edits are not known.
    pub fn follow<'a>(&'a self, file: &'a str, line: u32) -> Option<(&'a str, u32)> {
        let Some(edit) = self.by_old_name.get(file) else { return self.is_known.then_some((file, line)) };
        let line = u64::from(line);
        let before = edit.hunks.partition_point(|(old, _)| old.start <= line);
        let moved = match edit.hunks[..before].last() {
            Some((old, new)) => new.end + line.checked_sub(old.end)?,
            None => line,
        };
        Some((edit.new_name.as_deref()?, moved.try_into().ok()?))
    }

    /// Whether the change rewrote or removed this line of the base.
    pub fn removed(&self, file: &str, line: u32) -> bool {
        self.is_known && self.follow(file, line).is_none()
    }

    /// Whether the change wrote this line of the head.
    pub fn wrote(&self, file: &str, line: u32) -> bool {
        let line = u64::from(line);
        self.written.get(file).is_some_and(|spans| {
            spans[..spans.partition_point(|span| span.start <= line)]
                .last()
                .is_some_and(|span| line < span.end)
        })
    }
}

/// git ends a name that has a space with a tab, and writes an unusual one as a C string.
fn file_name(text: &str) -> Option<String> {
    let text = text.trim_end_matches('\t');
    let Some(quoted) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return (text != "/dev/null").then(|| text.to_owned());
    };
    let (mut name, mut bytes) = (Vec::new(), quoted.bytes());
    while let Some(byte) = bytes.next() {
        name.push(match if byte == b'\\' { bytes.next() } else { None } {
            None => byte,
            // Three octal digits.
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first - b'0', |value, digit| value * 8 + digit % 8)
            }
            Some(b'a') => b'\x07',
            Some(b'b') => b'\x08',
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => b'\x0b',
            Some(b'f') => b'\x0c',
            Some(b'r') => b'\r',
            Some(other) => other,
        });
    }
    Some(String::from_utf8_lossy(&name).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATCH: &str = "\
diff --git a b.rs \"c\\303\\251\\t.rs\"
--- a b.rs\t
+++ \"c\\303\\251\\t.rs\"
@@ -2,0 +3,2 @@ fn f() {
+++ not a header
+new
@@ -5,2 +6,0 @@
--- nor this
-gone
@@ -9 +9 @@
-old
+new
diff --git gone.rs gone.rs
--- gone.rs
+++ /dev/null
@@ -1,3 +0,0 @@
diff --git x.rs y.rs
rename from x.rs
rename to y.rs
";

    #[test]
    fn lines_are_followed_through_hunks_and_renames() {
        let edits = Edits::parse(PATCH);
        let followed: Vec<_> =
            (1..=10).map(|line| edits.follow("a b.rs", line).map_or(0, |to| to.1)).collect();
        assert_eq!(followed, [1, 2, 5, 6, 0, 0, 7, 8, 0, 10]);
        assert_eq!((1..=10).filter(|&line| edits.wrote("cé\t.rs", line)).collect::<Vec<_>>(), [3, 4, 9]);
        assert!(edits.removed("gone.rs", 2));
        assert_eq!(edits.follow("x.rs", 4), Some(("y.rs", 4)));
        assert_eq!(edits.follow("other.rs", 4), Some(("other.rs", 4)));
        assert_eq!(Edits::default().follow("other.rs", 4), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_patch_leaves_other_files_alone(at in 0..PATCH.len(), junk in "[-+@, \"\\\\0-9é\n]{0,24}", line: u32) {
            let edits = Edits::parse(&format!("{}{junk}{}", &PATCH[..at], &PATCH[at..]));
            let _ = (edits.follow("a b.rs", line), edits.wrote("cé\t.rs", line));
            prop_assert_eq!(edits.follow("other.rs", line), Some(("other.rs", line)));
        }
    }
}
