//! The frames, stacks, places and source lines that a report's tests share, each stored once.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::data::{self, Place, Sources, text};
use crate::profile::Profile;

/// How many source lines are shown on each side of a place.
pub const CONTEXT_LINES: u32 = 3;

/// Distinct values, numbered in the order of their first use.
struct Table<T>(FxHashMap<T, u32>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Eq + Hash> Table<T> {
    /// The value's index, and whether it is new.
    fn insert(&mut self, value: T) -> (u32, bool) {
        let next = self.0.len() as u32;
        let index = *self.0.entry(value).or_insert(next);
        (index, index == next)
    }

    fn into_list(self) -> Vec<T> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|entry| entry.1);
        entries.into_iter().map(|entry| entry.0).collect()
    }
}

#[derive(Default)]
pub struct Tables {
    frames: Table<data::Frame>,
    stacks: data::Stacks,
    places: Table<Place>,
    sources: Sources,
    base_sources: Sources,
}

impl Tables {
    pub fn frame(&mut self, frame: data::Frame) -> u32 {
        self.frames.insert(frame).0
    }

    /// The stack of these frames, outermost first.
    pub fn stack(&mut self, frames: &[u32]) -> u32 {
        frames.iter().fold(0, |caller, &frame| self.stacks.0.child(caller, frame))
    }

    /// Adds a place, and the lines around it that `profile` has of `file`.
    pub fn place(&mut self, place: Place, file: Option<&str>, profile: &Profile) -> u32 {
        let (line, in_base) = (place.line, place.in_base);
        let (index, is_new) = self.places.insert(place);
        if is_new
            && let Some((file, line)) = file.zip(line)
            && let Some(excerpt) = profile.excerpts.get(file)
        {
            let sources = if in_base { &mut self.base_sources } else { &mut self.sources };
            let around =
                excerpt.range(line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES));
            let shown = |source: &str| source.trim_end().split('\t').map(text).collect::<Vec<_>>().join("\t");
            sources
                .entry(text(file))
                .or_default()
                .extend(around.map(|(&number, source)| (number, shown(source))));
        }
        index
    }

    /// A report with these tables, and nothing else yet.
    pub fn into_report<'a>(self) -> data::PageData<'a> {
        data::PageData {
            frames: self.frames.into_list(),
            stacks: self.stacks,
            places: self.places.into_list(),
            sources: self.sources,
            base_sources: self.base_sources,
            ..data::PageData::default()
        }
    }
}
