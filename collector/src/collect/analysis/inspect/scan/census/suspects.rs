//! Blocks that looked wasteful in a scan, and what became of them.
//!
//! A vector that is still being filled has spare room, a buffer that is being reused holds little, and the rows
//! of a new table are all equal. So a block is judged only when it is freed, or when the program ends.

use std::num::NonZeroU64;
use std::sync::Arc;

use probe_alloc::wire::written::Written;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::ledger::TallyId;
use crate::profile::{Census, Duplicates, Slack, SlackCause};
use crate::support::procfs::AddressSpace;

/// How many bytes of each block its owner has in use, by the block's address.
pub type UsedBytes = FxHashMap<u64, u64>;

/// A large heap has millions of these, so the part that few of them need is boxed.
pub struct Suspect {
    pub tally: TallyId,
    pub size: u64,
    pub written: Written,
    pub room: Option<Box<Room>>,
    /// A number for the line that allocated it, and a hash of its contents.
    pub contents: Option<(usize, NonZeroU64)>,
    /// Only its reference counts can change.
    pub is_immutable: bool,
}

/// What the scan found of a buffer that may have spare room.
pub struct Room {
    pub element_bytes: u64,
    /// `None` if its owner was not found.
    pub used: Option<u64>,
    /// What was in use just before the peak. Room that was given up only afterwards did not add to the peak.
    pub used_earlier: Option<u64>,
    pub field: Option<Arc<str>>,
    pub cause: SlackCause,
}

#[derive(Default)]
pub struct Suspects {
    /// In the order of their addresses. A block that has been judged or acquitted leaves `None`.
    list: Vec<(u64, Option<Suspect>)>,
    seen_contents: FxHashSet<(usize, NonZeroU64)>,
}

impl Suspects {
    /// Suspects must be added in the order of their addresses.
    pub(super) fn add(&mut self, address: u64, suspect: Suspect) {
        self.list.push((address, Some(suspect)));
    }

    fn take(&mut self, address: u64) -> Option<Suspect> {
        let at = self.list.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        self.list[at].1.take()
    }

    /// A block that is reallocated has either outgrown its room, or is already being shrunk.
    pub fn acquit(&mut self, address: u64) {
        self.take(address);
    }

    /// Judges a block by its `last` contents, and returns what that adds to its tally's census. A block whose
    /// last contents are unknown is acquitted.
    pub fn judge(&mut self, address: u64, last: Option<Written>) -> Option<(TallyId, Census)> {
        let suspect = self.take(address)?;
        Some(self.verdict(&suspect, last?))
    }

    fn verdict(&mut self, suspect: &Suspect, last: Written) -> (TallyId, Census) {
        let is_unchanged = suspect.is_immutable || last == suspect.written;
        let is_duplicate = is_unchanged && suspect.contents.is_some_and(|it| !self.seen_contents.insert(it));
        let duplicates = is_duplicate.then_some(Duplicates { blocks: 1, bytes: suspect.size });
        let slack = suspect.slack(last.length.max(suspect.written.length), is_unchanged);
        let (slack, duplicates) = (slack.unwrap_or_default(), duplicates.unwrap_or_default());
        (suspect.tally, Census { slack, duplicates, ..Census::default() })
    }

    /// Judges each remaining block by what `last` finds in it.
    fn judge_all(
        mut self,
        mut last: impl FnMut(u64, &Suspect) -> Option<Written>,
    ) -> impl Iterator<Item = (TallyId, Census)> {
        std::mem::take(&mut self.list).into_iter().filter_map(move |(address, suspect)| {
            let suspect = suspect?;
            Some(self.verdict(&suspect, last(address, &suspect)?))
        })
    }

    /// Judges the blocks that the program has at its end.
    pub fn judge_rest(self, space: &AddressSpace) -> impl Iterator<Item = (TallyId, Census)> {
        let mut bytes = Vec::new();
        self.judge_all(move |address, suspect| {
            bytes.resize(suspect.size as usize, 0);
            (space.read(address, &mut bytes) == bytes.len()).then(|| Written::of(&bytes))
        })
    }

    /// Judges all blocks as the scan found them, for a scan at the program's end.
    pub fn judge_as_scanned(self) -> impl Iterator<Item = (TallyId, Census)> {
        self.judge_all(|_, suspect| Some(suspect.written))
    }
}

impl Suspect {
    /// `written` is the offset after the last byte that was ever written.
    fn slack(&self, written: u64, is_unchanged: bool) -> Option<Slack> {
        let (room, bytes) = (self.room.as_ref()?, self.size);
        let written = written.checked_next_multiple_of(room.element_bytes)?.min(bytes);
        // An empty vector with room that was once written is a buffer that is kept for reuse.
        let by_owner =
            room.used.zip(room.used_earlier).filter(|&(now, earlier)| is_unchanged && now.min(earlier) > 0);
        let used = match (by_owner, room.used) {
            (Some((now, earlier)), _) => now.max(earlier),
            _ if matches!(room.cause, SlackCause::Sliced(_)) => return None,
            (None, used) => written.max(used.unwrap_or(0)),
        };
        (1..bytes).contains(&used).then(|| Slack {
            blocks: 1,
            bytes,
            used,
            once_written: written.saturating_sub(used),
            field: room.field.clone(),
            cause: room.cause.clone(),
        })
    }
}
