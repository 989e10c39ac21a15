//! `perf script` text, in any field selection and from any version of perf.
//!
//! `reader` groups the lines into samples, each a `header` and its `frames`. `side_band` reads the
//! lines about processes and losses.

mod frames;
mod header;
mod reader;
mod side_band;
#[cfg(test)]
mod tests;

use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use wildmatch::WildMatch;

use super::lines;
use crate::collect::event::{Sink, Trace};

/// Reads probe hits, and counts each sample of an event that matches one of `globs` as a call.
/// Frames that name no file may be in `binary`.
pub fn read(
    input: &mut dyn BufRead,
    globs: &[String],
    binary: Option<&Path>,
    sink: &mut impl Sink,
) -> Result<Trace> {
    let mut reader = reader::Reader::new(globs.iter().map(|glob| WildMatch::new(glob)).collect(), binary);
    let ending = lines::for_each(input, |line| reader.line(line, sink))?;
    reader.finish(ending, sink)
}
