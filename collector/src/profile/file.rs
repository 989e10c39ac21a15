//! The stored form of a profile: one versioned JSON document, checked as it is read.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Excerpts, Frame, Origin, Profile, Recording, StackId, Stacks, Test};
use crate::support::io::input;

const FORMAT: &str = "alloc-flame-profile";
const VERSION: u64 = 1;

/// The most JSON that is read, after decompression.
const MAX_BYTES: u64 = 512 << 20;
const START_BYTES: u64 = 4096;
const STEP_BYTES: u64 = 16 << 20;
/// The most frames in a stack, inlined ones included.
const MAX_DEPTH: u32 = 65_536;

const DAMAGED: &str = "it is damaged or cut off, so record it again";

/// Function, file, line, origin, inlined. Function and file index `strings`.
type StoredFrame = (u32, Option<u32>, Option<u32>, Origin, bool);

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    format: Cow<'a, str>,
    version: u64,
    recording: Cow<'a, Recording>,
    strings: Vec<Arc<str>>,
    frames: Vec<StoredFrame>,
    /// Caller and frame. Entry `n` is stack `n + 1`; stack 0 is empty.
    stacks: Vec<(u32, u32)>,
    tests: Cow<'a, [Test]>,
    excerpts: Cow<'a, Excerpts>,
}

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

/// Serializes a profile that [`Profile::sorted`] has put in order.
pub fn to_bytes(profile: &Profile) -> Result<Vec<u8>> {
    let frames = &profile.stacks.frames;
    let strings: BTreeSet<&Arc<str>> =
        frames.iter().flat_map(|frame| frame.file.iter().chain([&frame.function])).collect();
    let index: BTreeMap<&Arc<str>, u32> = strings.iter().copied().zip(0..).collect();
    let stored = Stored {
        format: FORMAT.into(),
        version: VERSION,
        recording: Cow::Borrowed(&profile.recording),
        strings: strings.into_iter().cloned().collect(),
        frames: frames
            .iter()
            .map(|f| {
                let file = f.file.as_ref().map(|file| index[file]);
                (index[&f.function], file, f.line, f.origin, f.inlined)
            })
            .collect(),
        stacks: profile.stacks.tree.edges().collect(),
        tests: Cow::Borrowed(&profile.tests),
        excerpts: Cow::Borrowed(&profile.excerpts),
    };
    let mut bytes = serde_json::to_vec(&stored)?;
    bytes.push(b'\n');
    Ok(bytes)
}

/// Reads the profile at `path`, or from stdin for `-`. It may be gzipped.
pub fn load(path: &Path) -> Result<Profile> {
    let read = || {
        let mut reader = input::open(path)?;
        let mut bytes = Vec::new();
        // The start alone tells most wrong files, however large they are.
        reader.by_ref().take(START_BYTES).read_to_end(&mut bytes)?;
        check_start(&bytes)?;
        // Reading in steps keeps the buffer from doubling past the limit.
        while bytes.len() as u64 <= MAX_BYTES {
            let start = bytes.len();
            bytes.try_reserve_exact(STEP_BYTES as usize).context("there is not enough memory for it")?;
            if reader.by_ref().take(STEP_BYTES).read_to_end(&mut bytes)? == 0 {
                break;
            }
            ensure!(!bytes[start..].contains(&0), DAMAGED);
        }
        ensure!(
            bytes.len() as u64 <= MAX_BYTES,
            "it is larger than the limit of {} MiB; record fewer tests per profile with --partition",
            MAX_BYTES >> 20
        );
        from_bytes(&bytes)
    };
    read().with_context(|| format!("cannot read the profile {}", input::name(path)))
}

fn check_start(bytes: &[u8]) -> Result<()> {
    match bytes.trim_ascii_start().first() {
        Some(b'{') => Ok(()),
        None => bail!("it is empty; `alloc-flame test` and `alloc-flame collect` write profiles"),
        Some(_) => {
            bail!("it is not a profile; pass a recording through `alloc-flame collect` first")
        }
    }
}

pub fn from_bytes(bytes: &[u8]) -> Result<Profile> {
    check_start(bytes)?;
    let header: Header = serde_json::from_slice(bytes).context(DAMAGED)?;
    ensure!(
        header.format.as_deref() == Some(FORMAT),
        "it is JSON but not a profile; use the file that `alloc-flame test` or `alloc-flame collect` wrote"
    );
    if let Some(version) = header.version.filter(|&version| version > VERSION) {
        bail!(
            "it has format version {version}, and this alloc-flame reads up to {VERSION}; upgrade alloc-flame"
        );
    }
    let stored: Stored = serde_json::from_slice(bytes).context(DAMAGED)?;
    restore(stored).context(DAMAGED)
}

fn restore(stored: Stored) -> Result<Profile> {
    let string = |index: u32| {
        stored.strings.get(index as usize).cloned().with_context(|| format!("no string {index}"))
    };
    let mut stacks = Stacks::default();
    let mut frames = Vec::new();
    for &(function, file, line, origin, inlined) in &stored.frames {
        let (function, file) = (string(function)?, file.map(string).transpose()?);
        frames.push(stacks.intern(&Frame { function, file, line, origin, inlined }));
    }

    let mut ids_and_depths = vec![(StackId::EMPTY, 0)];
    for &(caller, frame) in &stored.stacks {
        // Callers come first, which also rules out a cycle.
        let &(caller, depth) = ids_and_depths.get(caller as usize).with_context(|| {
            format!("stack {} has the caller {caller}, which does not come before it", ids_and_depths.len())
        })?;
        ensure!(depth < MAX_DEPTH, "a stack is deeper than the limit of {MAX_DEPTH} frames");
        let frame = frames.get(frame as usize).with_context(|| format!("no frame {frame}"))?;
        ids_and_depths.push((stacks.push(caller, *frame), depth + 1));
    }

    let mut tests = stored.tests.into_owned();
    for site in tests.iter_mut().flat_map(|test| &mut test.sites) {
        let stack = site.stack.0;
        site.stack = ids_and_depths.get(stack as usize).with_context(|| format!("no stack {stack}"))?.0;
    }
    tests.sort_by(|a, b| a.key.cmp(&b.key));
    if let Some(pair) = tests.windows(2).find(|pair| pair[0].key == pair[1].key) {
        bail!("the test `{}` is there twice", pair[0].key.name);
    }
    Ok(Profile {
        recording: stored.recording.into_owned(),
        stacks,
        tests,
        excerpts: stored.excerpts.into_owned(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::sample;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn the_bytes_do_not_depend_on_the_order_of_events_and_read_back(
            stacks in proptest::collection::vec(proptest::collection::vec("[ab;\"é]{1,2}(@[fg]:[12])?", 0..5), 1..12),
        ) {
            let stacks: Vec<Vec<&str>> = stacks.iter().map(|stack| stack.iter().map(String::as_str).collect()).collect();
            let mut sites: Vec<sample::SampleSite> = stacks.iter().zip(1..).map(|(stack, n)| (&stack[..], n, n * 8)).collect();
            let bytes = to_bytes(&sample::profile(&[("t", &sites)])).unwrap();
            sites.reverse();
            prop_assert_eq!(&to_bytes(&sample::profile(&[("t", &sites)])).unwrap(), &bytes);
            prop_assert_eq!(&to_bytes(&from_bytes(&bytes).unwrap()).unwrap(), &bytes);
        }
    }
}
