//! The addresses of the live blocks that were picked: a set without locks, behind two filters.
//!
//! An address has one bucket in each of a few ever larger tables, and lies in the first that had room.
//! Nothing moves, so a lookup needs only atomic loads. A block that is freed while nobody samples stays in
//! the set until its address is freed again, and the collector ignores that late free.

use std::num::NonZeroU64;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use crate::recorder::os::sys::{self, Advice};
use crate::recorder::wire::description::mix;

/// A counting filter over the addresses' bits from `GRAIN_BITS` up. A count that reaches 255 stays there.
/// Neighbours in the heap share a cache line, and a page that was never written takes no memory.
struct Filter<const GRAIN_BITS: u32, const COUNTS: usize>([AtomicU8; COUNTS]);

/// This filter is small enough to stay in the processor's nearest cache, which `FINE` would mostly miss.
static COARSE: Filter<11, { 1 << 16 }> = Filter::new();
/// This filter rules out the neighbours of a picked block, and still works when very many are picked.
static FINE: Filter<4, { 1 << 20 }> = Filter::new();

impl<const GRAIN_BITS: u32, const COUNTS: usize> Filter<GRAIN_BITS, COUNTS> {
    const fn new() -> Self {
        Self([const { AtomicU8::new(0) }; COUNTS])
    }

    #[inline(always)]
    fn count_of(&self, pointer: usize) -> &AtomicU8 {
        &self.0[(pointer >> GRAIN_BITS) % COUNTS]
    }
}

/// A bucket fills one cache line.
type Bucket = [AtomicU64; 8];

static TABLES: [AtomicPtr<Bucket>; 8] = [const { AtomicPtr::new(null_mut()) }; 8];

const fn buckets_in(table: usize) -> usize {
    256 << (3 * table)
}

/// False if the block was certainly not picked. Relaxed loads are enough, because the thread that frees a
/// block has already synchronised with its allocation.
#[inline(always)]
pub fn may_hold(pointer: usize) -> bool {
    COARSE.count_of(pointer).load(Relaxed) != 0 && FINE.count_of(pointer).load(Relaxed) != 0
}

/// Forgets all blocks. No other thread may use the set meanwhile.
#[allow(dead_code, reason = "only the attached shim outlasts a recording")]
pub fn forget_all() {
    for (table, start) in TABLES.iter().enumerate() {
        if let Some(start) = std::ptr::NonNull::new(start.swap(null_mut(), Relaxed)) {
            // SAFETY: this is the table's whole mapping, and nothing refers to it any more.
            unsafe { sys::unmap(start.cast(), buckets_in(table) * size_of::<Bucket>()) };
            // Pages of the filters that were never written are left so.
            let counts = COARSE.0.iter().chain(&FINE.0).filter(|_| table == 0);
            counts.filter(|count| count.load(Relaxed) != 0).for_each(|count| count.store(0, Relaxed));
        }
    }
}

/// The address's bucket in a table, or `None` while that table is not mapped.
fn bucket(table: usize, pointer: NonZeroU64) -> Option<&'static Bucket> {
    let (start, index) = (TABLES.get(table)?.load(Acquire), mix(table as u64, pointer.get()) as usize);
    // SAFETY: a table has that many buckets, is valid when zeroed, and is never unmapped.
    (!start.is_null()).then(|| unsafe { &*start.add(index % buckets_in(table)) })
}

fn replace_one(bucket: &Bucket, old: u64, new: u64) -> bool {
    let replaces = |slot: &AtomicU64| {
        slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    };
    bucket.iter().any(replaces)
}

fn change_count(pointer: NonZeroU64, by: i8) {
    let changed = |count: u8| count.checked_add_signed(by).filter(|_| count != u8::MAX);
    for count in [COARSE.count_of(pointer.get() as usize), FINE.count_of(pointer.get() as usize)] {
        let _ = count.fetch_update(Relaxed, Relaxed, changed);
    }
}

/// Returns `None` if there is no memory for the address.
pub fn insert(pointer: NonZeroU64) -> Option<()> {
    // The address may be left over from an earlier tracer.
    remove(pointer);
    for (table, link) in TABLES.iter().enumerate() {
        let bucket = bucket(table, pointer).or_else(|| {
            sys::map_once(link, buckets_in(table) * size_of::<Bucket>(), Advice::NoHugePages)?;
            bucket(table, pointer)
        })?;
        if replace_one(bucket, 0, pointer.get()) {
            change_count(pointer, 1);
            return Some(());
        }
    }
    None
}

/// Returns whether the address was in the set.
pub fn remove(pointer: NonZeroU64) -> bool {
    let mut buckets = (0..TABLES.len()).map_while(|table| bucket(table, pointer));
    let was_there = may_hold(pointer.get() as usize) && buckets.any(|it| replace_one(it, pointer.get(), 0));
    if was_there {
        change_count(pointer, -1);
    }
    was_there
}

#[test]
fn threads_find_what_they_have_put_in_and_nothing_else() {
    // These strides fill the first tables, and drive some of the filters' counts to the top.
    let addresses = |thread: u64| {
        let strides = (1..30_000).flat_map(|n: u64| [n * 16, n << 24]);
        strides.filter_map(move |offset| NonZeroU64::new(thread << 44 | offset))
    };
    std::thread::scope(|scope| {
        for thread in 1..=3 {
            scope.spawn(move || {
                addresses(thread).step_by(3).for_each(|pointer| insert(pointer).unwrap());
                assert!(addresses(thread).enumerate().all(|(at, pointer)| remove(pointer) == (at % 3 == 0)));
                assert!(!addresses(thread).any(remove));
            });
        }
    });
}
