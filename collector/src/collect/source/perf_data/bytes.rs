//! Little-endian fields, taken off the front of a slice. `None` means that the slice ran out.

pub const WORD_BYTES: usize = size_of::<u64>();

pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.take(8)?.try_into().ok().map(u64::from_le_bytes)
    }

    pub fn words(&mut self, count: u64) -> Option<&'a [u8]> {
        self.take(count.checked_mul(WORD_BYTES as u64)?)
    }
}

/// A mask that says which of 64 optional items are present. Those that are present are stored consecutively.
#[derive(Clone, Copy, Default)]
pub struct BitSet(pub u64);

impl BitSet {
    pub fn count(self) -> u64 {
        self.0.count_ones().into()
    }

    /// How many items come before `item`, if it is stored.
    pub fn position(self, item: u64) -> Option<usize> {
        let bit = 1_u64.checked_shl(item.try_into().ok()?)?;
        (self.0 & bit != 0).then(|| (self.0 & (bit - 1)).count_ones() as usize)
    }
}

/// The whole 8-byte words in `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

pub fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Bytes(bytes.get(offset..)?).u64()
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
