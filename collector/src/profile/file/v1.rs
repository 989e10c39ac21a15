//! Version 1: everything as plain JSON.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::profile::{Excerpts, Frame, Origin, Profile, Recording, StackId, Stacks, Test};

/// Function, file, line, origin, inlined. Function and file index `strings`.
type StoredFrame = (u32, Option<u32>, Option<u32>, Origin, bool);

#[derive(Deserialize)]
struct Document {
    recording: Recording,
    strings: Vec<Arc<str>>,
    frames: Vec<StoredFrame>,
    /// Caller and frame. Entry `n` is stack `n + 1`; stack 0 is empty.
    stacks: Vec<(u32, u32)>,
    tests: Vec<Test>,
    excerpts: Excerpts,
}

pub fn read(bytes: &[u8]) -> Result<Profile> {
    let Document { recording, strings, frames, stacks: edges, tests, excerpts } =
        serde_json::from_slice(bytes)?;
    let string =
        |index: u32| strings.get(index as usize).cloned().with_context(|| format!("no string {index}"));
    let mut stacks = Stacks::default();
    let mut frame_ids = Vec::new();
    for (function, file, line, origin, inlined) in frames {
        let mut frame = Frame::named("", origin);
        (frame.function, frame.file) = (string(function)?, file.map(string).transpose()?);
        (frame.line, frame.inlined) = (line, inlined);
        frame_ids.push(stacks.intern(&frame));
    }

    let mut ids = vec![StackId::EMPTY];
    for (caller, frame) in edges {
        // Callers come first, which also rules out a cycle.
        let &caller = ids.get(caller as usize).with_context(|| {
            format!("stack {} has the caller {caller}, which does not come before it", ids.len())
        })?;
        let &frame = frame_ids.get(frame as usize).with_context(|| format!("no frame {frame}"))?;
        ids.push(stacks.push(caller, frame));
    }

    let mut profile = Profile { recording, stacks, tests, excerpts };
    for site in profile.tests.iter_mut().flat_map(|test| test.sites.iter_mut()) {
        let stack = site.stack.0;
        site.stack = *ids.get(stack as usize).with_context(|| format!("no stack {stack}"))?;
    }
    Ok(profile)
}
