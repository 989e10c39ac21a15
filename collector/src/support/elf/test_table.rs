//! A test binary's own list of tests, read without running it.
//!
//! `#[test]` makes a static that points to the test's name, its source file and its function, and
//! `main` has an array of pointers to those. The layout is not stable, so only the pointers are
//! used, as the relocations give them. A binary that is not position-independent has none.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, RelocationTarget};

use super::Elf;

/// An upper bound on the size of a test's static in every Rust release so far.
const MAX_STATIC_BYTES: u64 = 192;
const MAX_NAME_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestEntry {
    pub name: String,
    /// In an optimised build, tests with identical code share one address.
    pub function_address: u64,
}

impl Elf {
    /// The tests sorted by name, which is the order in which libtest starts them.
    pub fn test_table(&self) -> Vec<TestEntry> {
        let Some(file) = self.object() else { return Vec::new() };
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let pointers: BTreeMap<u64, u64> = relocations
            .filter(|(_, relocation)| relocation.target() == RelocationTarget::Absolute)
            .map(|(place, relocation)| (place, relocation.addend() as u64))
            .collect();
        let text = |place: u64, target: u64| {
            let length = u64::from_le_bytes(self.read(place.checked_add(8)?, 8)?.try_into().ok()?);
            str::from_utf8(self.read(target, length).filter(|_| (1..MAX_NAME_BYTES).contains(&length))?).ok()
        };
        let is_path = |text: &&str| text.chars().all(|c| c.is_alphanumeric() || "_:#".contains(c));

        let starts: BTreeSet<u64> = pointers.values().copied().collect();
        let entry = |&start: &u64| {
            let next = starts.range(start.checked_add(1)?..).next().copied().unwrap_or(u64::MAX);
            let fields = pointers.range(start..next.min(start.saturating_add(MAX_STATIC_BYTES)));
            let function_address =
                fields.clone().map(|(_, &target)| target).find(|&target| self.is_code(target))?;
            let texts: Vec<&str> = fields.filter_map(|(&place, &target)| text(place, target)).collect();
            let file = texts.iter().position(|text| text.ends_with(".rs"))?;
            let name = texts[..file].iter().copied().rfind(is_path)?;
            Some(TestEntry { name: name.to_owned(), function_address })
        };
        let mut entries: Vec<TestEntry> = starts.iter().filter_map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup();
        entries
    }
}
