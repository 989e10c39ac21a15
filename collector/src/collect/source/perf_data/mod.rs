//! `perf.data`, as a file or as the stream of `perf record -o -`, compressed or not.
//!
//! ```text
//!   file ─> framing ─> stream ─> order ─> reader ─> hits
//! ```
//!
//! `reader` takes a record apart with `events`, and finds a sample's stack with `address_space` and
//! `unwind`. `docs/kernel-tracing.md` says why no crate does this.

mod address_space;
mod bytes;
mod events;
mod file;
mod framing;
mod options;
mod order;
mod reader;
mod stream;
#[cfg(test)]
mod tests;
mod unwind;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};

use crate::collect::event::{Sink, Trace};
use bytes::word_at;
use file::{Header, feature};
pub use options::Options;
use reader::Reader;
use stream::{CUT_OFF, FillerLimit, Proof, read_records};

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
/// The magic and the size of the header, which tell a stream from a file.
pub const STREAM_HEADER_BYTES: u64 = 16;

/// Whether input that starts with `start` is in this format.
pub fn is_format_of(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(BIG_ENDIAN_MAGIC)
}

/// Whether the input is in perf's file layout, which [`read_file`] can read in place.
pub fn is_file_layout(start: &[u8]) -> bool {
    start.starts_with(MAGIC) && word_at(start, MAGIC.len()) != Some(STREAM_HEADER_BYTES)
}

pub fn read(input: &mut dyn BufRead, options: Options, sink: &mut impl Sink) -> Result<Trace> {
    let mut start = [0; STREAM_HEADER_BYTES as usize];
    input.read_exact(&mut start).ok().context("it is cut off inside its header; record again")?;
    ensure!(
        start.starts_with(MAGIC),
        "it is not a little-endian perf.data; run `perf script` where it was recorded, and collect that text"
    );
    if is_file_layout(&start) {
        let mut filler = FillerLimit::default();
        let copy = file::copy(&mut start.chain(input), |record| filler.check(record))?;
        return read_file(&copy, options, sink);
    }
    let mut reader = Reader::new(options);
    read_records(input, Proof::Marker, &mut reader, sink)?;
    reader.finish()
}

pub fn read_file(mut file: &File, options: Options, sink: &mut impl Sink) -> Result<Trace> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(file::HEADER_BYTES as u64).read_to_end(&mut start)?;
    let header = Header::parse(&start)?;
    let mut reader = Reader::new(options);
    header.read_events(file, &mut reader.events)?;
    if header.read_feature(file, feature::EVENT_DESC).and_then(|names| reader.events.name(&names)).is_none() {
        reader.hits.damaged(CUT_OFF);
    }
    reader.events.read_formats(&header.read_feature(file, feature::TRACING_DATA).unwrap_or_default());
    for record in framing::bodies(&header.read_feature(file, feature::BUILD_ID).unwrap_or_default()) {
        address_space::note_build_id(record, &mut reader.hits.trace.stacks);
    }
    let proof = header.read_feature(file, feature::COMPRESSED).map_or(Proof::Header, |_| Proof::Marker);
    file.seek(SeekFrom::Start(header.data_offset))?;
    let mut data = BufReader::with_capacity(file::BUFFER_BYTES, file.take(header.data_limit()));
    read_records(&mut data, proof, &mut reader, sink)?;
    reader.finish()
}
