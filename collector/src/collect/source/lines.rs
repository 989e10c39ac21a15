//! Reading text line by line, with limits, and without copying.

use std::io::{BufRead, ErrorKind};

use anyhow::{Context, Result, bail};

pub const MAX_LINE_BYTES: usize = 1 << 20;

/// How the text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Newline,
    /// The last line had no line break, so it may be only part of one.
    MidLine,
    /// A compressed stream broke off.
    Broken,
}

/// Calls `take` with each line, without its line break (LF, CRLF or CR) or trailing white space.
pub fn for_each(reader: &mut dyn BufRead, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<Ending> {
    let mut number = 0_u64;
    let mut take = |line: &[u8]| {
        number += 1;
        if line.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            bail!(
                "line {number} is longer than the limit of {limit} MiB, so this is no trace; check the file"
            );
        }
        take(line.trim_ascii_end()).with_context(|| format!("line {number}"))
    };
    let (mut partial, mut ended_in_return) = (Vec::new(), false);
    loop {
        let buffer = match reader.fill_buf() {
            // A final piece of indentation is dropped, because it would pass for the blank line that ends a
            // sample.
            Ok([]) if partial.trim_ascii().is_empty() => return Ok(Ending::Newline),
            Ok([]) => return take(&partial).map(|()| Ending::MidLine),
            Ok(buffer) => buffer,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(Ending::Broken),
            Err(error) => return Err(error.into()),
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', buffer) {
            let follows_return = std::mem::replace(&mut ended_in_return, buffer[end] == b'\r');
            if follows_return && end == start && partial.is_empty() && buffer[end] == b'\n' {
                // This is the second half of a CRLF, whose line has been taken already.
            } else if partial.is_empty() {
                take(&buffer[start..end])?;
            } else {
                partial.extend_from_slice(&buffer[start..end]);
                take(&partial)?;
                partial.clear();
            }
            start = end + 1;
        }
        partial.extend_from_slice(&buffer[start..]);
        if partial.len() > MAX_LINE_BYTES {
            take(&partial)?;
        }
        let length = buffer.len();
        reader.consume(length);
    }
}
