//! `perf.data`, as a file or as the stream of `perf record -o -`, compressed or not.
//!
//! The linux-perf-data crate loses its place in a stream that holds tracepoints, and allocates
//! whatever sizes a file claims, so the format is read here.

mod bytes;
mod events;
mod file;
mod framing;
mod order;
mod reader;
mod spaces;
#[cfg(test)]
mod tests;
mod unwind;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::probe::Window;
use crate::collect::event::{Sink, Trace};
use bytes::{Bytes, word_at};
use file::{Header, feature};
use framing::{Record, kind};
use order::Order;
use reader::Reader;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
const STREAM_HEADER_BYTES: u64 = 16;
/// The most in a section that describes the recording, and in a run of records that are of no use.
const MAX_SECTION_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Each sample of an event that matches one of these counts as a call.
    pub globs: &'a [String],
    /// Stands in for the recording's executable.
    pub binary: Option<&'a Path>,
    /// For a recording that alloc-flame itself is making. It may then hold no event.
    pub live: Option<&'a Window>,
}

/// Whether input that starts with `start` is in this format.
pub fn is_format_of(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(BIG_ENDIAN_MAGIC)
}

/// Whether it is laid out as a file, which [`read_file`] reads without making a copy.
pub fn is_file_layout(start: &[u8]) -> bool {
    start.starts_with(MAGIC) && word_at(start, 8) != Some(STREAM_HEADER_BYTES)
}

pub fn read(input: &mut dyn BufRead, options: Options, sink: &mut impl Sink) -> Result<Trace> {
    let mut start = [0; STREAM_HEADER_BYTES as usize];
    input.read_exact(&mut start).ok().context("it is cut off inside its header; record again")?;
    ensure!(
        start.starts_with(MAGIC),
        "it is not a little-endian perf.data; run `perf script` where it was recorded, and collect that text"
    );
    if is_file_layout(&start) {
        let mut useless = Useless::default();
        let copy = file::copy(&mut start.chain(input), |record| useless.check(record))?;
        return read_file(&copy, options, sink);
    }
    let mut reader = Reader::new(options);
    read_records(input, &mut reader, sink)?;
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
        reader.damaged(CUT_OFF);
    }
    for record in file::build_id_records(&header.read_feature(file, feature::BUILD_ID).unwrap_or_default()) {
        spaces::note_build_id(record, &mut reader.hits.trace.stacks);
    }
    file.seek(SeekFrom::Start(header.data.offset))?;
    read_records(&mut BufReader::with_capacity(1 << 18, file.take(header.data_limit())), &mut reader, sink)?;
    reader.finish()
}

const CUT_OFF: &str = "the recording is cut off, as when perf is killed or `-z` fails to write its last samples; the events before the cut are kept";

/// Counts the bytes since the last record that the kernel writes about a process.
#[derive(Default)]
struct Useless(u64);

impl Useless {
    fn check(&mut self, record: Record) -> Result<()> {
        let is_useful =
            matches!(record.kind, kind::SAMPLE | kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK);
        self.0 = if is_useful && record.body.len() >= 16 { 0 } else { self.0 + 8 + record.body.len() as u64 };
        ensure!(
            self.0 < MAX_SECTION_BYTES,
            "{} MiB of its records hold no sample, so this is no recording of probes; check the file",
            MAX_SECTION_BYTES >> 20
        );
        Ok(())
    }
}

fn read_records(input: &mut dyn Read, reader: &mut Reader, sink: &mut impl Sink) -> Result<()> {
    let (mut order, mut useless) = (Order::default(), Useless::default());
    let mut names = None;
    // perf ends each batch of samples with a mark, and a stream shows its end in no other way.
    let mut is_in_round = false;
    let is_whole = framing::for_each(input, |record| {
        useless.check(record)?;
        let mut bytes = Bytes(record.body);
        match record.kind {
            kind::ATTR => {
                let attr_bytes = word_at(record.body, 0).unwrap_or(0) >> 32;
                let attr = bytes.take(attr_bytes).unwrap_or_default();
                reader.events.add(attr, bytes.0)?;
            }
            kind::FEATURE if bytes.u64() == Some(feature::EVENT_DESC) => names = Some(bytes.0.to_vec()),
            kind::BUILD_ID => _ = spaces::note_build_id(record.body, &mut reader.hits.trace.stacks),
            kind::FINISHED_ROUND => {
                is_in_round = false;
                order.end_round();
            }
            ..kind::ATTR => {
                // Names and descriptions come in either order, but both before the kernel's records.
                names.take().and_then(|names| reader.events.name(&names));
                is_in_round |= record.kind == kind::SAMPLE;
                match reader.events.of(record).map(|event| (reader.events.all[event].time(record), event)) {
                    Some((Some(0), event)) => reader.record(0, event, record, sink)?,
                    Some((None, event)) => reader.record(u64::MAX, event, record, sink)?,
                    Some((Some(time), event)) => order.push(time, event, record),
                    None => {
                        reader.damaged("some records belong to no event of the recording, and were left out")
                    }
                }
            }
            _ => {}
        }
        order.release(|time, event, record| reader.record(time, event, record, sink))
    })?;
    if !is_whole || is_in_round {
        reader.damaged(CUT_OFF);
    }
    names.and_then(|names| reader.events.name(&names));
    order.end();
    order.release(|time, event, record| reader.record(time, event, record, sink))
}
