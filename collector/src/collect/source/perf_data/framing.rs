//! Splits a stream into records, and unpacks those that `perf record -z` compressed.

use std::io::{self, ErrorKind, Read};

use anyhow::{Context, Result, anyhow, ensure};
use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::bytes::Bytes;

/// Record types, from the kernel's `perf_event.h` and, from 64 on, perf's `event.h`.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    /// The highest type that is accepted, with room for future ones.
    pub const HIGHEST: u32 = 255;
}

/// The size limit for a metadata section, and for a run of records that say nothing about a process.
pub const MAX_SECTION_BYTES: u64 = 64 << 20;
pub const HEADER_BYTES: usize = 8;
/// The limit on the compression ratio. Real samples with 64 KiB of nearly equal stack reach about 1,000.
const MAX_RATIO: u64 = 4096;
/// The limit on records per compressed byte. Real records have distinct timestamps, and compress less well.
const MAX_RECORDS_PER_BYTE: u64 = 2;
/// These bytes are added to the compressed size before the limits apply, so that short recordings pass.
const GRACE_BYTES: u64 = 16 << 10;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    /// For tracing data, this is what follows the record.
    pub body: &'a [u8],
}

/// Parses a record's type, its flags, and its length including the header.
fn header([a, b, c, d, e, f, g, h]: [u8; HEADER_BYTES]) -> Result<(u32, u16, usize)> {
    let (kind, size) = (u32::from_le_bytes([a, b, c, d]), usize::from(u16::from_le_bytes([g, h])));
    ensure!(
        size >= HEADER_BYTES && (1..=kind::HIGHEST).contains(&kind),
        "it is damaged: a record has type {kind} and size {size}; record again, and keep other output out of `perf record -o -`"
    );
    Ok((kind, u16::from_le_bytes([e, f]), size))
}

/// The bodies of records that follow each other in `bytes`, whatever their types.
pub fn bodies(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let &[.., low, high] = bytes.first_chunk::<HEADER_BYTES>()?;
        bytes.split_off(..usize::from(u16::from_le_bytes([low, high])))?.get(HEADER_BYTES..)
    })
}

/// Reads until `buffer` is full or the input ends, and returns how many bytes it got.
fn fill(input: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Calls `take` with each record, and returns whether the stream ended at a record boundary.
pub fn for_each(input: &mut dyn Read, mut take: impl FnMut(Record) -> Result<()>) -> Result<bool> {
    let mut buffer = vec![0; usize::from(u16::MAX)];
    let mut decompressor: Option<Decompressor> = None;
    loop {
        let mut start = [0; HEADER_BYTES];
        match fill(input, &mut start)? {
            0 => return Ok(decompressor.is_none_or(|it| it.pending.is_empty())),
            HEADER_BYTES => {}
            _ => return Ok(false),
        }
        let (kind, misc, size) = header(start)?;
        let body = &mut buffer[..size - HEADER_BYTES];
        if fill(input, body)? < body.len() {
            return Ok(false);
        }
        let mut fields = Bytes(body);
        // Two types of record are followed by data that is not included in their size.
        let unlisted = match kind {
            kind::TRACING_DATA => fields.u32().map_or(0, u64::from),
            kind::AUXTRACE => fields.u64().unwrap_or(0),
            kind::COMPRESSED | kind::COMPRESSED2 => {
                let length = if kind == kind::COMPRESSED { Some(body.len() as u64) } else { fields.u64() };
                let packed = length.and_then(|length| fields.take(length));
                let packed =
                    packed.context("it is damaged: a compressed record is too short; record again")?;
                decompressor.get_or_insert_with(Decompressor::default).unpack(packed, &mut take)?;
                continue;
            }
            _ => 0,
        };
        ensure!(
            unlisted <= MAX_SECTION_BYTES,
            "a record holds {unlisted} bytes of tracing data, above the limit of {} MiB; record the probes alone",
            MAX_SECTION_BYTES >> 20
        );
        let mut data = Vec::new();
        if unlisted > 0 && (input.take(unlisted).read_to_end(&mut data)? as u64) < unlisted {
            return Ok(false);
        }
        take(Record { kind, misc, body: if kind == kind::TRACING_DATA { &data } else { body } })?;
    }
}

/// All compressed records form one zstd stream, and a record inside may span two of them.
#[derive(Default)]
struct Decompressor {
    context: DCtx<'static>,
    pending: Vec<u8>,
    packed_bytes: u64,
    unpacked_bytes: u64,
    records: u64,
}

impl Decompressor {
    fn unpack(&mut self, packed: &[u8], take: &mut impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.packed_bytes += packed.len() as u64;
        let mut input = InBuffer::around(packed);
        loop {
            let kept = self.pending.len();
            self.pending.reserve(CHUNK_BYTES);
            self.context
                .decompress_stream(&mut OutBuffer::around_pos(&mut self.pending, kept), &mut input)
                .map_err(|code| {
                anyhow!("its compressed data is damaged ({}); record again", zstd_safe::get_error_name(code))
            })?;
            let is_drained = self.pending.len() < self.pending.capacity();
            self.unpacked_bytes += (self.pending.len() - kept) as u64;

            let mut rest = &self.pending[..];
            while let Some(&start) = rest.first_chunk() {
                let (kind, misc, size) = header(start)?;
                let Some(record) = rest.split_off(..size) else { break };
                self.records += 1;
                take(Record { kind, misc, body: &record[HEADER_BYTES..] })?;
            }
            self.pending.drain(..self.pending.len() - rest.len());
            let allowance = self.packed_bytes + GRACE_BYTES;
            ensure!(
                self.unpacked_bytes <= allowance * MAX_RATIO
                    && self.records <= allowance * MAX_RECORDS_PER_BYTE,
                "it unpacks to more than any recording does (the limits are {MAX_RATIO} bytes and {MAX_RECORDS_PER_BYTE} records for each byte); record again without -z"
            );
            if is_drained && input.pos() == packed.len() {
                return Ok(());
            }
        }
    }
}
