//! How small an enum would be with its largest variants boxed, by the rules that rustc lays enums out with.

use std::cmp::Reverse;

use crate::profile::{EnumValues, VariantValues};

/// The size of a `Box`, and so the least alignment of an enum that holds one.
const WORD_BYTES: u64 = 8;
/// Boxing more variants than this is a new design, and no longer a fix.
const MAX_BOXED: usize = 8;

/// The fields of one variant.
#[derive(Clone, Copy)]
pub struct Payload {
    pub name: &'static str,
    /// The sum of their sizes.
    pub bytes: u64,
    pub has_niche: bool,
}

/// The size of an enum with these variants, which are sorted from the largest down, and some boxed ones.
fn bytes_with_boxes(unboxed: &[Payload], boxed: usize) -> u64 {
    let bytes = |at: usize| unboxed.get(at).map_or(0, |it| it.bytes);
    let (largest, second) = (bytes(0).max(WORD_BYTES), bytes(1).max(WORD_BYTES));
    let padded = largest.next_multiple_of(WORD_BYTES);
    // The tag needs no room if the other variants fit beside a niche of the largest. A `Box` has one niche.
    let hides_tag = unboxed.first().is_some_and(|it| it.has_niche) && second + WORD_BYTES <= padded
        || boxed == 1 && unboxed.len() == 1 && bytes(0) == 0;
    if hides_tag { padded } else { (largest + 1).next_multiple_of(WORD_BYTES) }
}

/// The enum with the variants that could be boxed, and no values counted. `None` if no box makes it smaller.
pub fn choices(path: &str, bytes: u64, payloads: &[Payload]) -> Option<EnumValues> {
    let mut sorted = payloads.to_vec();
    (bytes <= u32::MAX.into() && sorted.iter().all(|it| it.bytes <= bytes)).then_some(())?;
    sorted.sort_by_key(|it| Reverse(it.bytes));
    let choice = |(at, payload): (usize, &Payload)| VariantValues {
        name: payload.name.into(),
        bytes: payload.bytes.next_multiple_of(WORD_BYTES),
        enum_bytes_if_boxed: bytes_with_boxes(&sorted[at + 1..], at + 1),
        values: 0,
    };
    let candidates = sorted.iter().enumerate().take(MAX_BOXED.min(sorted.len().saturating_sub(1)));
    let largest = Vec::from_iter(candidates.filter(|(_, it)| it.bytes > WORD_BYTES).map(choice));
    let shrinks = largest.iter().any(|it| it.enum_bytes_if_boxed < bytes);
    shrinks.then(|| EnumValues { path: path.into(), bytes, largest, ..EnumValues::default() })
}

#[test]
#[expect(dead_code, reason = "only the sizes of the enums are used")]
fn the_new_size_is_the_one_that_rustc_gives() {
    enum Tagged {
        Large(Box<[u8; 200]>),
        Pair(u64, u32),
    }
    enum InNiche {
        Large(Box<[u8; 200]>),
        Text(String),
        Pair(u64, u64),
    }
    enum TwoStrings {
        Large(Box<[u8; 200]>),
        Text(String),
        Name(String),
    }
    enum Optional {
        Large(Box<[u8; 200]>),
        Nothing,
    }
    let size = |rest: &[(u64, bool)]| {
        let payloads = [(200, false)].iter().chain(rest);
        let payloads = payloads.map(|&(bytes, has_niche)| Payload { name: "", bytes, has_niche });
        choices("E", 208, &Vec::from_iter(payloads)).unwrap().largest[0].enum_bytes_if_boxed as usize
    };
    assert_eq!(size(&[(12, false)]), size_of::<Tagged>());
    assert_eq!(size(&[(24, true), (16, false)]), size_of::<InNiche>());
    assert_eq!(size(&[(24, true), (24, true)]), size_of::<TwoStrings>());
    assert_eq!(size(&[(0, false)]), size_of::<Optional>());
}
