//! How far a block was written under `--inspect`, and a hash by which two looks at it can be compared.
//!
//! The hash goes no further than the collector's memory, since short contents could be guessed from it.

use std::num::NonZeroU64;

use super::pattern::{PATTERN, PERIOD};

/// A scan reads no larger block by its type.
pub const MAX_TYPED_BYTES: u64 = 256 << 20;

/// A block up to its last byte that is not the pattern's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub length: u64,
    pub hash: NonZeroU64,
}

impl Written {
    /// `bytes` start where their block does.
    pub fn of(bytes: &[u8]) -> Self {
        let last = bytes.chunks(PERIOD).enumerate().rfind(|(_, piece)| **piece != PATTERN[..piece.len()]);
        let length = last.map_or(0, |(index, piece)| {
            index * PERIOD
                + piece.iter().zip(PATTERN).rposition(|(&byte, old)| byte != old).map_or(0, |at| at + 1)
        });
        let (words, rest) = bytes[..length].as_chunks::<8>();
        let last_word = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        // Each step can be undone, so a change within one word always changes the state.
        let step = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let state = words.iter().fold(length as u64, |state, &word| step(state, u64::from_ne_bytes(word)));
        let hash = NonZeroU64::new(step(state, last_word)).unwrap_or(NonZeroU64::MIN);
        Self { length: length as u64, hash }
    }

    pub(super) fn encode(written: Option<Self>) -> [u64; 2] {
        written.map_or([0; 2], |it| [it.length, it.hash.get()])
    }

    pub(super) fn decode(length: u64, hash: u64) -> Option<Self> {
        Some(Self { length, hash: NonZeroU64::new(hash)? })
    }
}

#[test]
fn the_pattern_after_the_last_write_counts_for_nothing_and_any_change_shows() {
    let fresh = Vec::from_iter(PATTERN.into_iter().cycle().take(200));
    for length in 0..=fresh.len() {
        let mut block = fresh.clone();
        block[..length].fill(b'a');
        let written = Written::of(&block);
        assert_eq!((written.length, written), (length as u64, Written::of(&block[..length])));
        for at in 0..block.len() {
            let mut changed = block.clone();
            changed[at] = b'b';
            assert_ne!(Written::of(&changed), written, "{length} {at}");
        }
    }
}
