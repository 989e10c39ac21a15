//! The sections of a `perf.data` file, as `tools/perf/Documentation/perf.data-file-format.txt` has them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::bytes::{BitSet, word_at};
use super::events::Events;
use super::framing::{self, MAX_SECTION_BYTES};

pub const HEADER_BYTES: usize = 104;
pub const BUFFER_BYTES: usize = 256 << 10;
/// The sizes that an entry in the list of events can have, with room for the kernel's struct to grow.
const ENTRY_BYTES: RangeInclusive<u64> = 64..=4096;
const CUT_OFF: &str = "it is cut off or damaged before its first record; record again";

/// Offsets in the file's header.
mod field {
    pub const ENTRY_BYTES: usize = 16;
    pub const EVENTS: usize = 24;
    pub const DATA: usize = 40;
    pub const FEATURES: usize = 72;
}

pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_ID: u64 = 2;
    pub const EVENT_DESC: u64 = 12;
    pub const DIR_FORMAT: u64 = 24;
    pub const COMPRESSED: u64 = 27;
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    length: u64,
}

impl Section {
    /// The size of a section's offset and length in a table.
    const BYTES: u64 = 16;

    fn at(bytes: &[u8], offset: usize) -> Option<Self> {
        Some(Self { offset: word_at(bytes, offset)?, length: word_at(bytes, offset + 8)? })
    }

    /// Returns `None` if the section extends past the file's end, or is longer than any that perf writes.
    fn read(self, file: &File) -> Option<Vec<u8>> {
        let is_there = self.offset.checked_add(self.length)? <= file.metadata().ok()?.len();
        let mut bytes =
            (is_there && self.length <= MAX_SECTION_BYTES).then(|| vec![0; self.length as usize])?;
        file.read_exact_at(&mut bytes, self.offset).ok().map(|()| bytes)
    }
}

pub struct Header {
    entry_bytes: u64,
    events: Section,
    pub data_offset: u64,
    /// `None` if perf was killed before it could write the size.
    data_bytes: Option<u64>,
    features: BitSet,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (events, data) = (Section::at(bytes, field::EVENTS)?, Section::at(bytes, field::DATA)?);
            let entry_bytes =
                word_at(bytes, field::ENTRY_BYTES).filter(|bytes| ENTRY_BYTES.contains(bytes))?;
            let is_valid = (HEADER_BYTES as u64..MAX_SECTION_BYTES).contains(&data.offset);
            is_valid.then_some(Self {
                entry_bytes,
                events,
                data_offset: data.offset,
                data_bytes: Some(data.length).filter(|&bytes| bytes > 0),
                features: BitSet(word_at(bytes, field::FEATURES)?),
            })
        };
        let header = parse().context(CUT_OFF)?;
        ensure!(
            header.features.position(feature::DIR_FORMAT).is_none(),
            "its samples are in other files; record without `--threads`"
        );
        Ok(header)
    }

    /// Each entry is a `perf_event_attr` and the section that holds its ids.
    pub fn read_events(&self, file: &File, events: &mut Events) -> Result<()> {
        for entry in self.events.read(file).context(CUT_OFF)?.chunks_exact(self.entry_bytes as usize) {
            let (attr, ids) = entry.split_at(entry.len() - Section::BYTES as usize);
            events.add(attr, &Section::at(ids, 0).and_then(|ids| ids.read(file)).context(CUT_OFF)?)?;
        }
        Ok(())
    }

    /// After the data comes a table with a section for each feature whose bit is set.
    pub fn read_feature(&self, file: &File, feature: u64) -> Option<Vec<u8>> {
        let index = self.features.position(feature)? as u64;
        let offset = self.data_offset.checked_add(self.data_bytes?)?.checked_add(index * Section::BYTES)?;
        Section::at(&Section { offset, length: Section::BYTES }.read(file)?, 0)?.read(file)
    }

    pub fn data_limit(&self) -> u64 {
        self.data_bytes.unwrap_or(u64::MAX)
    }
}

struct Tee<'a>(&'a mut dyn Read, BufWriter<File>);

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            other => other?,
        };
        self.1.write_all(&buffer[..count]).map_err(|error| {
            io::Error::other(format!(
                "cannot keep a copy in a temporary file ({error}); give the file's name"
            ))
        })?;
        Ok(count)
    }
}

/// Copies a piped `perf.data` to a temporary file, because the file layout names its events only at its end.
/// `check` sees each record on the way, so that garbage cannot fill the disk.
pub fn copy(input: &mut dyn Read, check: impl FnMut(framing::Record) -> Result<()>) -> Result<File> {
    let file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to another folder")?;
    let mut tee = Tee(input, BufWriter::with_capacity(BUFFER_BYTES, file));
    let mut start = [0; HEADER_BYTES];
    tee.read_exact(&mut start).context(CUT_OFF)?;
    let header = Header::parse(&start)?;
    io::copy(&mut (&mut tee).take(header.data_offset - HEADER_BYTES as u64), &mut io::sink())?;
    framing::for_each(&mut (&mut tee).take(header.data_limit()), check)?;
    io::copy(&mut (&mut tee).take(2 * MAX_SECTION_BYTES), &mut io::sink())?;
    Ok(tee.1.into_inner().map_err(io::IntoInnerError::into_error)?)
}
