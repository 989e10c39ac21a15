//! Opening input as people save it: gzipped or not, with a byte order mark or none.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Result, bail};
use flate2::read::MultiGzDecoder;

const BUFFER_BYTES: usize = 256 << 10;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();
const UTF16_MARKS: [&[u8]; 2] = [&[0xff, 0xfe], &[0xfe, 0xff]];
/// Enough bytes to recognize any of the prefixes above.
const START_BYTES: u64 = UTF8_MARK.len() as u64;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// How messages refer to `path`.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "on stdin".to_owned() } else { path.display().to_string() }
}

/// Whether stdin is a pipe, socket or file, as opposed to a terminal or `/dev/null`.
pub fn stdin_is_redirected() -> bool {
    let metadata = io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    metadata.is_ok_and(|metadata| !metadata.file_type().is_char_device())
}

/// Opens a file, or stdin for `-`. Gzip is decompressed, and a UTF-8 byte order mark is skipped.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let raw: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut start, mut rest) = split_start(raw, START_BYTES)?;
    if start.is_empty() && is_stdin(path) {
        super::pipeline::note_empty_stdin();
    }
    if start.starts_with(GZIP_MAGIC) {
        (start, rest) = split_start(Box::new(Unzipped::new(Cursor::new(start).chain(rest))), START_BYTES)?;
    }
    if UTF16_MARKS.iter().any(|mark| start.starts_with(mark)) {
        bail!("it is UTF-16 text; convert it with `iconv -f UTF-16 -t UTF-8`");
    }
    if start == UTF8_MARK {
        start.clear();
    }
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(rest))))
}

/// A gzip reader that refuses decompression bombs. Real traces expand up to 200 times, and bombs 1,000 times.
struct Unzipped<R> {
    decoder: MultiGzDecoder<io::Take<R>>,
    produced: u64,
}

impl<R: Read> Unzipped<R> {
    const MAX_RATIO: u64 = 400;
    /// Output up to this size is harmless at any ratio.
    const UNCHECKED_BYTES: u64 = 64 << 20;

    fn new(compressed: R) -> Self {
        Self { decoder: MultiGzDecoder::new(compressed.take(u64::MAX)), produced: 0 }
    }
}

impl<R: Read> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer)?;
        self.produced += read as u64;
        let consumed = u64::MAX - self.decoder.get_ref().limit();
        if self.produced > Self::UNCHECKED_BYTES && self.produced / Self::MAX_RATIO > consumed {
            let limit = Self::MAX_RATIO;
            return Err(io::Error::other(format!(
                "it unpacks to over {limit} times its size; if it is genuine, pass it through `gunzip`"
            )));
        }
        Ok(read)
    }
}

/// The first `count` bytes, or all if there are fewer, and a reader that still yields them.
pub fn peek(reader: Box<dyn BufRead>, count: u64) -> io::Result<(Vec<u8>, Box<dyn BufRead>)> {
    let (start, rest) = split_start(reader, count)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(rest))))
}

fn split_start<R: Read + ?Sized>(mut reader: Box<R>, count: u64) -> io::Result<(Vec<u8>, Box<R>)> {
    let mut start = Vec::new();
    (&mut reader).take(count).read_to_end(&mut start)?;
    Ok((start, reader))
}
