//! Reads a recording's records in either layout. Metadata is applied at once, and the kernel's records are
//! sorted by time first.

use std::io::Read;
use std::mem::offset_of;

use anyhow::{Result, ensure};
use perf_event_open_sys::bindings::perf_event_attr;

use super::address_space;
use super::bytes::Bytes;
use super::file::feature;
use super::framing::{self, MAX_SECTION_BYTES, Record, kind};
use super::order::TimeOrder;
use super::reader::{Author, Reader};
use crate::collect::event::Sink;

/// The smallest body that one of the kernel's records about a process can have.
const MIN_BODY_BYTES: usize = 16;

pub const CUT_OFF: &str = "the recording is cut off, as when perf is killed or `-z` fails to write its last samples; the events before the cut are kept";

/// Counts the bytes of consecutive records that say nothing about a process, to refuse an endless run of
/// them.
#[derive(Default)]
pub struct FillerLimit(u64);

impl FillerLimit {
    pub fn check(&mut self, record: Record) -> Result<()> {
        let is_useful =
            matches!(record.kind, kind::SAMPLE | kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK);
        self.0 = if is_useful && record.body.len() >= MIN_BODY_BYTES {
            0
        } else {
            self.0 + (framing::HEADER_BYTES + record.body.len()) as u64
        };
        ensure!(
            self.0 < MAX_SECTION_BYTES,
            "{} MiB of its records hold no sample, so this is no recording of probes; check the file",
            MAX_SECTION_BYTES >> 20
        );
        Ok(())
    }
}

/// What shows that a recording has all of its records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The file's header, which perf fills in last. Markers do not do, since `perf inject` moves samples behind them.
    Header,
    /// The marker with which perf ends each batch of samples. A stream has no header, and with `-z` perf can fill one in
    /// after it has failed.
    Marker,
}

pub fn read_records(
    input: &mut dyn Read,
    proof: Proof,
    reader: &mut Reader,
    sink: &mut impl Sink,
) -> Result<()> {
    let (mut order, mut filler) = (TimeOrder::default(), FillerLimit::default());
    let mut names = None;
    let mut is_in_round = false;
    let is_whole = framing::for_each(input, |record| {
        filler.check(record)?;
        let mut bytes = Bytes(record.body);
        match record.kind {
            kind::ATTR => {
                let size =
                    record.body.get(offset_of!(perf_event_attr, size)..).and_then(|rest| Bytes(rest).u32());
                let attr = size.and_then(|size| bytes.take(size.into())).unwrap_or_default();
                reader.events.add(attr, bytes.0)?;
            }
            kind::FEATURE if bytes.u64() == Some(feature::EVENT_DESC) => names = Some(bytes.0.to_vec()),
            kind::TRACING_DATA => _ = reader.events.read_formats(record.body),
            kind::BUILD_ID => _ = address_space::note_build_id(record.body, &mut reader.hits.trace.stacks),
            kind::FINISHED_ROUND => {
                is_in_round = false;
                order.end_round();
            }
            ..kind::ATTR => {
                // Names and descriptions come in either order, but both before the kernel's records.
                names.take().and_then(|names| reader.events.name(&names));
                is_in_round |= record.kind == kind::SAMPLE;
                match reader.events.of(record).map(|event| (reader.events.all[event].time(record), event)) {
                    // perf gives the records that it synthesizes a time of 0.
                    Some((Some(0), event)) => reader.record(Author::Perf, event, record, sink)?,
                    Some((None, event)) => reader.record(Author::Kernel, event, record, sink)?,
                    Some((Some(time), event)) => order.push(time, event, record),
                    None => reader
                        .hits
                        .damaged("some records belong to no event of the recording, and were left out"),
                }
            }
            _ => {}
        }
        order.release(|event, record| reader.record(Author::Kernel, event, record, sink))
    })?;
    if !is_whole || is_in_round && proof == Proof::Marker {
        reader.hits.damaged(CUT_OFF);
    }
    names.and_then(|names| reader.events.name(&names));
    order.end();
    order.release(|event, record| reader.record(Author::Kernel, event, record, sink))
}
