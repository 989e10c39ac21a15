//! The stored form of a profile: one versioned JSON document, checked as it is read and written.
//!
//! Versions 2 to 4 share the layout in `v2`, and `v1` is only read. `untyped` adds what versions before 4
//! lack. `packed` compresses the large parts, within the limits of `cost`. A new field of a test, site or
//! frame needs only `#[serde(default)]`.

mod cost;
mod edges;
mod packed;
#[cfg(test)]
mod tests;
mod untyped;
mod v1;
mod v2;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::{History, Profile, Snapshot};
use crate::support::io::input;
use crate::support::narrow_vec::NarrowVec;

const FORMAT: &str = "alloc-flame-profile";
const VERSION: u64 = 4;

/// The largest document, after gzip is taken off.
const MAX_BYTES: u64 = 512 << 20;
const START_BYTES: u64 = 4096;
const STEP_BYTES: u64 = 16 << 20;
/// The most frames in a stack, inlined ones included.
const MAX_DEPTH: u32 = 65_536;

const DAMAGED: &str = "it is damaged or cut off, so record it again";

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

/// Serializes a profile that [`Profile::sorted`] has put in order. One that would not open is refused.
pub fn to_bytes(profile: &Profile) -> Result<Vec<u8>> {
    let write = || {
        check(profile)?;
        let bytes = v2::write(profile)?;
        check_length(&bytes).map(|()| bytes)
    };
    write().context("cannot store the profile")
}

/// Reads the profile at `path`, or from stdin for `-`. It may be gzipped.
pub fn load(path: &Path) -> Result<Profile> {
    let read = || {
        let mut reader = input::open(path)?;
        let mut bytes = Vec::new();
        // The first bytes are enough to refuse most wrong files, however large they are.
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
        check_length(&bytes)?;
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

fn check_length(bytes: &[u8]) -> Result<()> {
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is larger than the limit of {} MiB; record fewer tests per profile with --partition",
        MAX_BYTES >> 20
    );
    Ok(())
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
    let mut profile = match header.version {
        Some(1) => v1::read(bytes).context(DAMAGED)?,
        Some(2..=VERSION) => v2::read(bytes)?,
        _ => bail!("{DAMAGED}: it has no format version"),
    };
    if header.version < Some(4) {
        profile.tests.iter_mut().for_each(untyped::add_types);
    }
    profile.tests.sort_by(|a, b| a.key.cmp(&b.key));
    check(&profile).context(DAMAGED)?;
    if header.version < Some(4) {
        profile.mark_one_time_work();
    }
    profile.tests.iter_mut().for_each(|test| _ = test.look_at(None, None));
    Ok(profile)
}

/// Checks what the rest of the program takes for granted, such as that every id leads somewhere.
fn check(profile: &Profile) -> Result<()> {
    let stacks = &profile.stacks;
    let mut depths = NarrowVec::default();
    for (stack, (caller, frame)) in (1..).zip(stacks.tree.edges()) {
        ensure!((frame as usize) < stacks.frames().len(), "no frame {frame}");
        let depth = depths.get(caller) + 1;
        ensure!(depth <= MAX_DEPTH, "a stack is deeper than the limit of {MAX_DEPTH} frames");
        depths.set(stack, depth);
    }
    for site in profile.places() {
        ensure!((site.stack.0 as usize) < stacks.tree.count(), "no stack {}", site.stack.0);
    }
    let mut keys = FxHashSet::default();
    for test in &profile.tests {
        ensure!(keys.insert(&test.key), "the test `{}` is there twice", test.key.name);
        let series = test.sites.iter().filter_map(|site| site.series.as_deref());
        let mut series = series.chain(test.history.as_ref().map(|history| &history.older_freed));
        ensure!(
            test.history.as_ref().map_or(!test.coverage.history, History::is_sound)
                && series.all(|it| it.points.is_sorted_by(|earlier, later| earlier.0 < later.0)),
            "the history of `{}` is out of order",
            test.key.name
        );
        for Snapshot { places, holders, .. } in &test.snapshots {
            let is_path = |path: &[u32]| {
                path.len() <= Snapshot::MAX_DEPTH && path.iter().all(|&at| (at as usize) < places.len())
            };
            ensure!(
                holders.iter().all(|it| is_path(&it.path)),
                "a holder of `{}` has a wrong path",
                test.key.name
            );
        }
    }
    Ok(())
}
