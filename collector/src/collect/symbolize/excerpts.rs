//! The source lines around each line that allocates, kept so that a report needs no checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{Excerpts, Origin, Profile};

const LINES_AROUND: u32 = 2;
const MAX_LINE_CHARS: usize = 200;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Reads the lines around two frames of each stack: the innermost in the user's code, and the innermost that
/// can be blamed. It also reads those around a line that left blocks with spare room.
pub fn excerpts(profile: &Profile, paths: &FxHashMap<Arc<str>, Arc<Path>>) -> Excerpts {
    let mut wanted: BTreeMap<&Arc<str>, BTreeSet<u32>> = BTreeMap::new();
    let stacks = profile.tests.iter().flat_map(|test| &test.sites).map(|site| site.stack);
    let mut blamed = FxHashSet::default();
    let all = &profile.stacks;
    let is_in_allocator = all.fold(false, |outer, id| outer || all.frame(id).origin == Origin::Allocator);
    for stack in stacks {
        let mut callers = std::iter::successors(Some(stack), |&stack| Some(all.split(stack)?.0));
        let outside = callers.find(|&stack| !is_in_allocator[stack]).unwrap_or_default();
        blamed.extend(all.outwards(outside).find(|&id| all.frame(id).origin.is_blamable()));
        blamed.extend(all.outwards(outside).find(|&id| all.frame(id).origin == Origin::User));
    }
    let censuses = profile.tests.iter().flat_map(|test| &test.sites).filter_map(|site| site.census.as_ref());
    let causes = censuses.filter_map(|census| census.slack.cause.frame());
    for frame in blamed.into_iter().map(|id| profile.stacks.frame(id)).chain(causes) {
        if let (Some(file), Some(line)) = (&frame.file, frame.line) {
            let around = line.saturating_sub(LINES_AROUND)..=line.saturating_add(LINES_AROUND);
            wanted.entry(file).or_default().extend(around);
        }
    }
    let read = |(file, numbers): (&Arc<str>, BTreeSet<u32>)| {
        let path = paths.get(file)?;
        path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
        let bytes = std::fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let lines = lines.filter(|(number, _)| numbers.contains(number));
        let lines = lines.map(|(number, line)| (number, line.chars().take(MAX_LINE_CHARS).collect()));
        Some((Arc::clone(file), lines.collect()))
    };
    wanted.into_iter().filter_map(read).collect()
}
