//! What is known of each block, by its address. It lies apart from the blocks, so that no stray
//! write reaches it and a pointer can be judged without being read. It takes no lock.
//!
//! ```text
//!   47      34 33     20 19    5 4   0
//!  |   root   | middle  | leaf  |     |      one word for each 32 bytes of the heap
//! ```

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::recorder::os::sys::{self, Advice};

/// With their zones, no two blocks start within this many bytes.
pub const GRAIN: usize = 32;
const LEAF_WORDS: usize = 1 << 15;
const BRANCHES: usize = 1 << 14;

type Leaf = [AtomicU64; LEAF_WORDS];
type Middle = [AtomicPtr<Leaf>; BRANCHES];

static ROOT: [AtomicPtr<Middle>; BRANCHES] = [const { AtomicPtr::new(null_mut()) }; BRANCHES];

#[inline(always)]
fn follow<T>(link: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: a link is null, or points to a mapping of zeros or atomics that is never removed.
    unsafe { link.load(Acquire).as_ref() }
}

#[cold]
fn add<T>(link: &AtomicPtr<T>) -> Option<&'static T> {
    sys::map_once(link, size_of::<T>(), Advice::NoHugePages)?;
    follow(link)
}

#[inline(always)]
fn word(address: usize, may_add: bool) -> Option<&'static AtomicU64> {
    let grain = address / GRAIN;
    let link = ROOT.get(grain / LEAF_WORDS / BRANCHES)?;
    let link = &follow(link).or_else(|| add(may_add.then_some(link)?))?[grain / LEAF_WORDS % BRANCHES];
    Some(&follow(link).or_else(|| add(may_add.then_some(link)?))?[grain % LEAF_WORDS])
}

#[inline(always)]
pub fn find(address: usize) -> Option<&'static AtomicU64> {
    word(address, false)
}

/// Like [`find`], but maps the part of the table that is missing. `None` if there is no memory for that.
#[inline(always)]
pub fn make_room(address: usize) -> Option<&'static AtomicU64> {
    word(address, true)
}

/// Visits each word that is not 0, with the first address that it is for.
pub fn for_each(mut visit: impl FnMut(usize, &AtomicU64)) {
    for (high, middle) in ROOT.iter().enumerate().filter_map(|(at, link)| Some((at, follow(link)?))) {
        for (low, leaf) in middle.iter().enumerate().filter_map(|(at, link)| Some((at, follow(link)?))) {
            let first = (high * BRANCHES + low) * LEAF_WORDS;
            for (grain, word) in (first..).zip(leaf).filter(|(_, word)| word.load(Acquire) != 0) {
                visit(grain * GRAIN, word);
            }
        }
    }
}
