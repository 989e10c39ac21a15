//! Bytes as a JSON string: Zstandard with a checksum, then Base64. The unpacked bytes only stream by.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;

use super::cost;

const LEVEL: i32 = 3;
/// 2 MiB. It bounds the memory that a reader can be made to set aside.
const WINDOW_LOG: u32 = 21;
const BUFFER_BYTES: usize = 128 << 10;

pub struct Packer {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    cost_of: cost::Of,
    cost: u64,
}

impl Write for Packer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cost += (self.cost_of)(bytes);
        self.encoder.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What `write` writes, packed, and its cost.
pub fn pack(
    cost_of: cost::Of,
    write: impl FnOnce(&mut BufWriter<Packer>) -> io::Result<()>,
) -> io::Result<(String, u64)> {
    let mut encoder = zstd::Encoder::new(Vec::new(), LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.window_log(WINDOW_LOG)?;
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, Packer { encoder, cost_of, cost: 0 });
    write(&mut out)?;
    let Packer { encoder, cost, .. } = out.into_inner()?;
    Ok((STANDARD.encode(encoder.finish()?), cost))
}

pub fn unpack(text: &str) -> io::Result<BufReader<impl Read>> {
    let mut decoder = zstd::Decoder::new(DecoderReader::new(text.as_bytes(), &STANDARD))?;
    decoder.window_log_max(WINDOW_LOG)?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, decoder))
}

/// The cost of each piece of what `text` unpacks to.
pub fn costs(text: &str, cost_of: cost::Of) -> io::Result<impl Iterator<Item = io::Result<u64>>> {
    let mut reader = unpack(text)?;
    let mut next = move || {
        let piece = reader.fill_buf()?;
        let (length, cost) = (piece.len(), cost_of(piece));
        reader.consume(length);
        Ok((length > 0).then_some(cost))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}
