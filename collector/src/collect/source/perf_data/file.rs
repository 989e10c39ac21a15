//! The sections of a `perf.data` file, as `tools/perf/Documentation/perf.data-file-format.txt` has them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::bytes::{Bytes, word_at};
use super::events::Events;
use super::{MAX_SECTION_BYTES, framing};

pub const HEADER_BYTES: usize = 104;
const CUT_OFF: &str = "it is cut off or damaged before its first record; record again";

pub mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const EVENT_DESC: u64 = 12;
    pub const DIR_FORMAT: u64 = 24;
}

#[derive(Clone, Copy)]
pub struct Section {
    pub offset: u64,
    pub length: u64,
}

impl Section {
    fn at(bytes: &[u8], offset: usize) -> Option<Self> {
        Some(Self { offset: word_at(bytes, offset)?, length: word_at(bytes, offset + 8)? })
    }

    /// `None` if the file ends before it does, or it is longer than any that perf writes.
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
    /// Its length is 0 if perf was killed before it could fill that in.
    pub data: Section,
    features: u64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (events, data) = (Section::at(bytes, 24)?, Section::at(bytes, 40)?);
            let entry_bytes = word_at(bytes, 16).filter(|bytes| (64..=4096).contains(bytes))?;
            let is_sound = (HEADER_BYTES as u64..MAX_SECTION_BYTES).contains(&data.offset);
            is_sound.then_some(Self { entry_bytes, events, data, features: word_at(bytes, 72)? })
        };
        let header = parse().context(CUT_OFF)?;
        ensure!(
            header.features >> feature::DIR_FORMAT & 1 == 0,
            "its samples are in other files; record without `--threads`"
        );
        Ok(header)
    }

    /// Each entry is a `perf_event_attr` and the section that holds its ids.
    pub fn read_events(&self, file: &File, events: &mut Events) -> Result<()> {
        for entry in self.events.read(file).context(CUT_OFF)?.chunks_exact(self.entry_bytes as usize) {
            let (attr, ids) = entry.split_at(entry.len() - 16);
            events.add(attr, &Section::at(ids, 0).and_then(|ids| ids.read(file)).context(CUT_OFF)?)?;
        }
        Ok(())
    }

    /// After the data comes a table with a section for each feature whose bit is set.
    pub fn read_feature(&self, file: &File, feature: u64) -> Option<Vec<u8>> {
        (self.features >> feature & 1 == 1 && self.data.length > 0).then_some(())?;
        let index = u64::from((self.features & ((1 << feature) - 1)).count_ones());
        let offset = self.data.offset.checked_add(self.data.length)?.checked_add(index * 16)?;
        Section::at(&Section { offset, length: 16 }.read(file)?, 0)?.read(file)
    }

    pub fn data_limit(&self) -> u64 {
        if self.data.length == 0 { u64::MAX } else { self.data.length }
    }
}

/// The bodies of the records in the `BUILD_ID` feature.
pub fn build_id_records(mut feature: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = Bytes(feature).u64()? >> 48;
        feature.split_off(..size as usize)?.get(8..)
    })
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

/// A file names its events at its end, so one that comes through a pipe is copied first. `check`
/// sees each record on the way, so that nonsense does not get to fill the disk.
pub fn copy(input: &mut dyn Read, check: impl FnMut(framing::Record) -> Result<()>) -> Result<File> {
    let file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to another folder")?;
    let mut tee = Tee(input, BufWriter::with_capacity(1 << 18, file));
    let mut start = [0; HEADER_BYTES];
    tee.read_exact(&mut start).context(CUT_OFF)?;
    let header = Header::parse(&start)?;
    io::copy(&mut (&mut tee).take(header.data.offset - HEADER_BYTES as u64), &mut io::sink())?;
    framing::for_each(&mut (&mut tee).take(header.data_limit()), check)?;
    io::copy(&mut (&mut tee).take(2 * MAX_SECTION_BYTES), &mut io::sink())?;
    Ok(tee.1.into_inner().map_err(io::IntoInnerError::into_error)?)
}
