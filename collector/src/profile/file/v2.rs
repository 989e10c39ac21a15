//! The layout since version 2: plain JSON says how the profile was recorded, and the rest is compressed.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{DAMAGED, FORMAT, VERSION, cost, edges, packed};
use crate::profile::{Excerpts, Frame, Profile, Recording, Stacks, Test};

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: Cow<'a, str>,
    version: u64,
    recording: Cow<'a, Recording>,
    /// Packed [`edges`].
    #[serde(borrow)]
    stacks: Cow<'a, str>,
    /// A packed [`Body`].
    #[serde(borrow)]
    body: Cow<'a, str>,
    /// Lengthens a document that would otherwise pass for a compression bomb.
    #[serde(default, borrow, skip_serializing_if = "str::is_empty")]
    padding: Cow<'a, str>,
}

#[derive(Serialize, Deserialize)]
struct Body<'a> {
    frames: Cow<'a, [Frame]>,
    tests: Cow<'a, [Test]>,
    excerpts: Cow<'a, Excerpts>,
}

pub fn write(profile: &Profile) -> Result<Vec<u8>> {
    let body = Body {
        frames: Cow::Borrowed(profile.stacks.frames()),
        tests: Cow::Borrowed(&profile.tests),
        excerpts: Cow::Borrowed(&profile.excerpts),
    };
    let (stacks, stacks_cost) = packed::pack(cost::of_edges, |out| edges::write(&profile.stacks.tree, out))?;
    let (body, body_cost) = packed::pack(cost::of_json, |out| Ok(serde_json::to_writer(out, &body)?))?;
    let padding = cost::least_bytes(stacks_cost + body_cost)?.saturating_sub(stacks.len() + body.len());
    let mut bytes = serde_json::to_vec(&Document {
        format: FORMAT.into(),
        version: VERSION,
        recording: Cow::Borrowed(&profile.recording),
        stacks: stacks.into(),
        body: body.into(),
        padding: ".".repeat(padding).into(),
    })?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub fn read(bytes: &[u8]) -> Result<Profile> {
    let document: Document = serde_json::from_slice(bytes).context(DAMAGED)?;
    // A first pass keeps nothing, so damage and bombs are refused before they take any memory.
    let stored_bytes = document.stacks.len() + document.body.len() + document.padding.len();
    let mut total = 0;
    for (text, cost_of) in [(&document.stacks, cost::of_edges as cost::Of), (&document.body, cost::of_json)] {
        for piece in packed::costs(text, cost_of).context(DAMAGED)? {
            total += piece.context(DAMAGED)?;
            cost::check(total, stored_bytes)?;
        }
    }
    restore(document).context(DAMAGED)
}

fn restore(document: Document) -> Result<Profile> {
    let body: Body = serde_json::from_reader(packed::unpack(&document.body)?)?;
    let mut stacks = Stacks::default();
    let mut names: FxHashSet<Arc<str>> = FxHashSet::default();
    for (index, mut frame) in (0..).zip(body.frames.into_owned()) {
        for name in frame.file.iter_mut().chain([&mut frame.function]) {
            match names.get(name) {
                Some(shared) => *name = Arc::clone(shared),
                None => drop(names.insert(Arc::clone(name))),
            }
        }
        ensure!(stacks.intern(&frame).0 == index, "frame {index} is there twice");
    }
    stacks.tree = edges::read(packed::unpack(&document.stacks)?)?.into();
    Ok(Profile {
        recording: document.recording.into_owned(),
        stacks,
        tests: body.tests.into_owned(),
        excerpts: body.excerpts.into_owned(),
    })
}
