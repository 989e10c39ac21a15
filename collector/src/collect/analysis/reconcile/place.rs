//! Names the place of unexplained memory: a static, or else its mapping.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Rest, Survey};
use crate::collect::event::footprint::NOISE_BYTES;
use crate::collect::symbolize::{Variables, declared_path};
use crate::support::elf::Elf;
use crate::support::procfs;
use crate::support::text::size;

#[derive(Clone)]
pub enum Place {
    Static(String),
    /// The statics of a file that has no symbols for them.
    StaticsOf(String),
    /// The name is one that the program gave the mapping, or empty.
    Mapping {
        name: String,
        bytes: u64,
    },
}

impl Place {
    pub fn phrase(&self) -> String {
        let place = match self {
            Self::Static(path) => format!("the static `{path}`"),
            Self::StaticsOf(file) => format!("the statics of {file}"),
            Self::Mapping { name, bytes } if name.is_empty() => {
                format!("an anonymous mapping of {}", size(*bytes))
            }
            Self::Mapping { name, .. } => format!("the mapping {name}"),
        };
        format!("with the largest part in {place}")
    }
}

/// Keeps each file's variables from one survey to the next.
#[derive(Default)]
pub struct Places(FxHashMap<String, Variables>);

impl Places {
    pub(super) fn rest(&mut self, survey: &Survey, bytes: u64) -> Rest {
        let largest = survey.unowned.iter().max_by_key(|(_, bytes)| bytes).filter(|_| bytes >= NOISE_BYTES);
        let place = largest.and_then(|(range, bytes)| {
            self.among_statics(survey, range, *bytes).or_else(|| {
                let name = survey.mappings[survey.mapping_at(range.start)?].name.clone();
                Some(Place::Mapping { name, bytes: range.end - range.start })
            })
        });
        Rest { bytes, place }
    }

    /// Zeroed statics follow their file in a mapping without a name, so the file's segments say where they end.
    fn among_statics(&mut self, survey: &Survey, range: &Range<u64>, bytes: u64) -> Option<Place> {
        let mut below = survey.mappings[..=survey.mapping_at(range.start)?].iter().rev();
        let name = &below.clone().find(|it| it.name.starts_with('/'))?.name;
        let file = below.find(|it| it.name == *name && it.file_offset == 0)?;
        let read = || Elf::open(&procfs::seen_from(survey.pid, name.as_ref())).map(|elf| Variables::of(&elf));
        let variables = &*self.0.entry(name.clone()).or_insert_with(|| read().unwrap_or_default());

        let (mut pages, base): (FxHashMap<Option<&str>, u64>, _) =
            (FxHashMap::default(), file.addresses.start);
        let end = base.saturating_add(variables.extent.end.saturating_sub(variables.extent.start));
        survey.space.for_each_resident(range.start..range.end.min(end), |page| {
            *pages.entry(variables.static_at(page - base + variables.extent.start)).or_default() += 1;
        })?;
        (pages.values().sum::<u64>() * procfs::page_bytes() >= bytes / 2).then_some(())?;
        let (symbol, _) = pages.into_iter().max_by_key(|&(symbol, count)| (count, symbol))?;
        let file_name = || name.rsplit('/').next().unwrap_or(name).to_owned();
        Some(
            symbol
                .map_or_else(|| Place::StaticsOf(file_name()), |symbol| Place::Static(declared_path(symbol))),
        )
    }
}
