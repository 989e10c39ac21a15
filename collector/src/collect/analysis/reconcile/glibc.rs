//! Recognises the memory of glibc's `malloc` by the headers that it leaves there.
//!
//! Addresses and flags alone would not do, since the kernel joins an arena with a neighbour that looks alike.

use std::ops::Range;

use crate::support::procfs::{AddressSpace, Mapping, page_bytes};

/// The name that the kernel gives to the main arena's memory, and that [`with_arenas_apart`] gives to the others'.
pub const HEAP: &str = "[heap]";
/// Each heap of the other arenas is aligned to this, and is at most this large.
const HEAP_BYTES: u64 = 64 << 20;
/// A larger mapping is a program's reservation, and is not searched.
const MOST_HEAPS_PER_MAPPING: u64 = 1 << 12;

/// The first words at an address. Reading a page that is not resident would map it, so that gives `None`.
fn header<const WORDS: usize>(space: &AddressSpace, address: u64) -> Option<[u64; WORDS]> {
    (space.resident_bytes(address..address.checked_add(page_bytes())?)? > 0).then_some(())?;
    let mut words = [[0; 8]; WORDS];
    (space.read(address, words.as_flattened_mut()) == WORDS * 8).then(|| words.map(u64::from_ne_bytes))
}

/// The writable part of the heap that starts at `start`, if a `heap_info` is there.
fn heap_at(space: &AddressSpace, start: u64, limit: u64) -> Option<Range<u64>> {
    let [arena, _previous, used, writable] = header(space, start)?;
    let is_sound = arena % HEAP_BYTES < page_bytes() && arena != 0 && (1..=writable).contains(&used);
    // A running program may have made more of it writable since its mappings were read.
    (is_sound && writable <= HEAP_BYTES && writable.is_multiple_of(page_bytes()))
        .then(|| start..(start + writable).min(limit))
}

/// Makes each heap of an arena a mapping of its own, named [`HEAP`].
pub fn with_arenas_apart(space: &AddressSpace, mappings: Vec<Mapping>) -> Vec<Mapping> {
    let mut all = Vec::with_capacity(mappings.len());
    for mut rest in mappings {
        let Range { start, end } = rest.addresses;
        let may_hold_heaps = rest.anonymous_bytes > 0
            && rest.has_flag("nr")
            && (end - start) / HEAP_BYTES <= MOST_HEAPS_PER_MAPPING;
        let starts = (start.div_ceil(HEAP_BYTES)..end.div_ceil(HEAP_BYTES)).map(|number| number * HEAP_BYTES);
        for heap in starts.take_while(|_| may_hold_heaps).filter_map(|start| heap_at(space, start, end)) {
            all.extend(split_off(space, &mut rest, heap.start));
            all.extend(split_off(space, &mut rest, heap.end).map(|mut part| {
                part.name = HEAP.to_owned();
                part
            }));
        }
        all.extend((!rest.addresses.is_empty()).then_some(rest));
    }
    all
}

/// Takes the part below `end` off a mapping, unless that is empty.
fn split_off(space: &AddressSpace, rest: &mut Mapping, end: u64) -> Option<Mapping> {
    let mut part = (rest.addresses.start < end).then(|| rest.clone())?;
    if end < rest.addresses.end {
        part.addresses.end = end;
        part.anonymous_bytes =
            space.resident_bytes(part.addresses.clone()).unwrap_or(0).min(rest.anonymous_bytes);
    }
    (rest.addresses.start, rest.anonymous_bytes) = (end, rest.anonymous_bytes - part.anonymous_bytes);
    Some(part)
}

/// How far into its mapping a block lies, if glibc has made that mapping for it alone.
pub const MAPPED_BLOCK_OFFSET: u64 = 16;

/// If the range begins with a mapping that glibc has made for one block: where that ends. Its header is a 0,
/// and then its size with a flag.
pub fn end_of_mapped_block(space: &AddressSpace, range: &Range<u64>) -> Option<u64> {
    const IS_MAPPED: u64 = 0b10;
    let [before, size] = header(space, Some(range.start).filter(|_| !range.is_empty())?)?;
    let bytes = size ^ IS_MAPPED;
    (before == 0 && bytes.is_multiple_of(page_bytes()) && (1..=range.end - range.start).contains(&bytes))
        .then(|| range.start + bytes)
}
