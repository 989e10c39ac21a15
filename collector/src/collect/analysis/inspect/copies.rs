//! Follows each traced copy in one program, until it is clear whether it had to be made.
//!
//! ```text
//!   the original is freed first, straight afterwards, and was copied whole    replacing
//!   the copy is freed first, and both are as they were                        outlived
//!   the source is constant data, and the copy is freed as it was              constant
//! ```

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use probe_alloc::wire::written::Written;
use rustc_hash::FxHashMap;

use crate::collect::event::inspect::{SLOT_ADDRESSES, Serial};
use crate::collect::event::{Address, ProcessId, ThreadId};
use crate::collect::ledger::{HeldBlock, Ledger, TallyId};
use crate::profile::Counted;

/// `malloc` aligns every block to this. The start of a small block is searched for in such steps.
const ALIGNMENT: u64 = 16;
const MAX_SMALL_BYTES: u64 = 512;
/// How many other blocks may be allocated between a copy and the free of its original, such as the node that takes
/// the copy. A deep copy may add one for every two further copies, and the parts of a `clone` do not count.
const MAX_BLOCKS_BETWEEN: u64 = 8;

/// The most allocations between two copies of one row.
const MAX_ROW_GAP: u64 = 16;

/// What became of some copies that one tally made.
pub enum Verdict {
    /// `original` is the tally that held the original. The thread made `allocations` while both were live.
    Replacing {
        bytes: u64,
        original: TallyId,
        allocations: RangeInclusive<u64>,
    },
    Outlived {
        copies: Counted,
        original: TallyId,
    },
    Constant {
        bytes: u64,
        address: u64,
    },
    /// It was freed after a later copy of the same row.
    Reordered,
    /// One of the tally's own blocks has been cloned, or a clone of one has.
    Cloned {
        bytes: u64,
    },
}

/// What a thread has allocated so far.
#[derive(Clone, Copy, Default)]
struct Progress {
    serial: Serial,
    copies: u64,
    /// The new blocks that are neither copies nor parts of a `clone`.
    others: u64,
    is_newest_among_others: bool,
    is_newest_in_clone: bool,
}

impl Progress {
    /// The thread's newest block has turned out to be a copy, or a part of one.
    fn excuse_newest(&mut self) {
        self.others -= u64::from(std::mem::take(&mut self.is_newest_among_others));
    }
}

#[derive(Clone, Copy)]
struct Copy {
    tally: TallyId,
    bytes: u64,
    written: Written,
    source: Source,
    thread: ThreadId,
    made_at: Progress,
    /// The copy itself has been replaced by a copy of it, whose address this record now has.
    is_handed_on: bool,
}

#[derive(Clone, Copy)]
enum Source {
    Constant(u64),
    /// The original's address and number.
    Block(u64, u64),
}

struct Original {
    /// Tells it from other blocks that have had its address.
    number: u64,
    tally: TallyId,
    /// The address of its latest copy that began at its first byte.
    latest_copy: Option<u64>,
}

/// An original in a slot. Whether it has changed is known only at its end.
struct Followed {
    size: u64,
    written: Written,
    /// The copies that it has outlived, by their tallies.
    outlived: FxHashMap<TallyId, Counted>,
}

/// The copies that a tally has made close together, before it freed any.
struct Row {
    serials: RangeInclusive<u64>,
    last_freed: u64,
}

#[derive(Default)]
pub struct Copies {
    /// The sizes of the live blocks that are not small, by their addresses.
    large: BTreeMap<u64, u64>,
    copies: FxHashMap<u64, Copy>,
    originals: FxHashMap<u64, Original>,
    originals_seen: u64,
    /// For each live clone, the tally whose block began its line of clones.
    ancestors: FxHashMap<u64, TallyId>,
    followed: FxHashMap<u64, Followed>,
    rows: FxHashMap<TallyId, Row>,
    threads: FxHashMap<ThreadId, Progress>,
    /// The caller takes these away.
    pub verdicts: Vec<(TallyId, Verdict)>,
}

impl Copies {
    pub fn allocated(&mut self, thread: ThreadId, pointer: u64, size: u64, serial: Serial, is_new: bool) {
        let progress = self.threads.entry(thread).or_default();
        (progress.serial, progress.is_newest_among_others, progress.is_newest_in_clone) =
            (serial, is_new, false);
        progress.others += u64::from(is_new);
        if size > MAX_SMALL_BYTES {
            self.large.insert(pointer, size);
        }
    }

    /// The thread's newest block was allocated inside a `clone`.
    pub fn cloned(&mut self, thread: ThreadId) {
        let progress = self.threads.entry(thread).or_default();
        progress.is_newest_in_clone = true;
        progress.excuse_newest();
    }

    fn block_around(&self, ledger: &Ledger, process: ProcessId, address: u64) -> Option<HeldBlock> {
        let at = |start| ledger.block_at(process, Address::new(start)?);
        let large = self.large.range(..=address).next_back().filter(|&(start, size)| address - start < *size);
        let starts =
            (0..=MAX_SMALL_BYTES / ALIGNMENT).map_while(|step| (address / ALIGNMENT).checked_sub(step));
        match large {
            Some((&start, _)) => at(start),
            None => starts
                .map(|start| start * ALIGNMENT)
                .find_map(at)
                .filter(|it| address - it.address.get() < it.bytes),
        }
    }

    /// Starts to follow the block `copy`, unless its source is neither constant nor a block.
    pub fn copied(
        &mut self,
        (ledger, process, thread): (&Ledger, ProcessId, ThreadId),
        copy: HeldBlock,
        (address, is_constant): (u64, bool),
        written: Written,
    ) -> Option<()> {
        let (pointer, HeldBlock { tally, bytes, .. }) = (copy.address.get(), copy);
        let source = if is_constant {
            Source::Constant(address)
        } else {
            let block = self.block_around(ledger, process, address)?;
            if address == block.address.get()
                && self.threads.get(&thread).is_some_and(|it| it.is_newest_in_clone)
            {
                let ancestor = self.ancestors.get(&address).copied().unwrap_or(block.tally);
                self.ancestors.insert(pointer, ancestor);
                self.verdicts.push((ancestor, Verdict::Cloned { bytes }));
            }
            self.originals_seen += 1;
            let new = Original { number: self.originals_seen, tally: block.tally, latest_copy: None };
            let original = self.originals.entry(block.address.get()).or_insert(new);
            original.latest_copy = Some(pointer).filter(|_| address == block.address.get());
            Source::Block(block.address.get(), original.number)
        };
        let progress = self.threads.entry(thread).or_default();
        progress.copies += 1;
        progress.excuse_newest();
        let (made_at, serial) = (*progress, progress.serial.0);
        let row = self.rows.entry(tally).or_insert(Row { serials: serial..=serial, last_freed: 0 });
        // The other fields of each element of a list lie between the copies of one field.
        let is_in_row = row.last_freed == 0 && serial.wrapping_sub(*row.serials.end()) <= MAX_ROW_GAP;
        *row = Row { serials: if is_in_row { *row.serials.start() } else { serial }..=serial, last_freed: 0 };
        self.copies
            .insert(pointer, Copy { tally, bytes, written, source, thread, made_at, is_handed_on: false });
        Some(())
    }

    pub fn copied_from(&mut self, pointer: u64, size: u64, written: Written) {
        self.followed.insert(pointer, Followed { size, written, outlived: FxHashMap::default() });
    }

    /// A block has been freed. One that was reallocated instead has no `written`.
    pub fn ended(
        &mut self,
        thread: ThreadId,
        (pointer, size): (u64, u64),
        written: Option<Written>,
        equals_source: bool,
    ) {
        if size > MAX_SMALL_BYTES {
            self.large.remove(&pointer);
        }
        self.ancestors.remove(&pointer);
        let unchanged = self.copies.remove(&pointer).filter(|copy| Some(copy.written) == written);
        if let Some(copy) = unchanged.filter(|copy| !copy.is_handed_on) {
            self.judge_unchanged(&copy, equals_source);
        }
        let followed = SLOT_ADDRESSES.contains(&pointer).then(|| self.followed.remove(&pointer)).flatten();
        if let Some(original) = self.originals.remove(&pointer) {
            if let Some(followed) = followed.filter(|it| Some(it.written) == written) {
                self.verdicts.extend(outlived(followed.outlived, original.tally));
            }
            if let Some((successor, copy)) = self.judge_latest_copy(thread, &original, written).zip(unchanged)
            {
                self.hand_on(copy, pointer, successor);
            }
        }
    }

    /// The copy at `pointer` has been replaced by a copy of it, as in a recursive function. Its contents live on
    /// at `successor`, so they can still replace the first original.
    fn hand_on(&mut self, copy: Copy, pointer: u64, successor: u64) {
        if let Source::Block(start, _) = copy.source
            && let Some(first) = self.originals.get_mut(&start).filter(|it| it.latest_copy == Some(pointer))
        {
            first.latest_copy = Some(successor);
            self.copies.insert(successor, Copy { is_handed_on: true, ..copy });
        }
    }

    fn judge_unchanged(
        &mut self,
        &Copy { tally, bytes, ref source, made_at, .. }: &Copy,
        equals_source: bool,
    ) {
        let serial = made_at.serial.0;
        if let Some(row) = self.rows.get_mut(&tally).filter(|row| row.serials.contains(&serial))
            && std::mem::replace(&mut row.last_freed, serial) > serial
        {
            self.verdicts.push((tally, Verdict::Reordered));
        }
        match *source {
            Source::Constant(address) => self.verdicts.push((tally, Verdict::Constant { bytes, address })),
            Source::Block(start, number) => {
                let Some(original) = self.originals.get(&start).filter(|it| it.number == number) else {
                    return;
                };
                let copies = Counted::one(bytes);
                if let Some(followed) = self.followed.get_mut(&start) {
                    followed.outlived.entry(tally).or_default().add(copies);
                } else if equals_source {
                    self.verdicts.push((tally, Verdict::Outlived { copies, original: original.tally }));
                }
            }
        }
    }

    /// `original` has just been freed by `thread`. Returns the address of the copy that replaces it, if one does.
    fn judge_latest_copy(
        &mut self,
        thread: ThreadId,
        original: &Original,
        written: Option<Written>,
    ) -> Option<u64> {
        let (pointer, now) = (original.latest_copy?, *self.threads.get(&thread)?);
        let copy = self
            .copies
            .get(&pointer)
            .filter(|copy| copy.thread == thread && Some(copy.written) == written)?;
        matches!(copy.source, Source::Block(_, number) if number == original.number).then_some(())?;
        let copies = now.copies - copy.made_at.copies;
        let others = now.others.saturating_sub(copy.made_at.others);
        (others <= MAX_BLOCKS_BETWEEN + copies / 2).then_some(())?;
        let allocations = copy.made_at.serial.0..=now.serial.0;
        self.verdicts.push((
            copy.tally,
            Verdict::Replacing { bytes: copy.bytes, original: original.tally, allocations },
        ));
        self.copies.remove(&pointer).map(|_| pointer)
    }

    /// Judges the copies of the originals in slots that are still live. `read` takes a block's address and size.
    pub fn judge_followed(&mut self, read: impl Fn(u64, u64) -> Option<Written>) {
        for (pointer, followed) in self.followed.iter_mut().filter(|(_, it)| !it.outlived.is_empty()) {
            let copies = std::mem::take(&mut followed.outlived);
            if let Some(original) = self.originals.get(pointer)
                && read(*pointer, followed.size) == Some(followed.written)
            {
                self.verdicts.extend(outlived(copies, original.tally));
            }
        }
    }
}

fn outlived(
    copies: FxHashMap<TallyId, Counted>,
    original: TallyId,
) -> impl Iterator<Item = (TallyId, Verdict)> {
    copies.into_iter().map(move |(tally, copies)| (tally, Verdict::Outlived { copies, original }))
}
