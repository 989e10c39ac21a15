//! Suspected heap errors, before their stacks have symbols.

use rustc_hash::FxHashMap;

use crate::collect::event::{RawStack, ThreadId};
use crate::collect::ledger::{AccountId, BlockOrigin};
use crate::profile::{ErrorKind, Layout};

/// Where a block came from.
#[derive(Clone, Copy)]
pub struct Made {
    pub thread: ThreadId,
    pub stack: RawStack,
    pub layout: Option<Layout>,
    /// Set if the origin is from the ledger. `thread` is then only the thread that noticed the error.
    pub account: Option<AccountId>,
}

impl Made {
    pub fn by_ledger(thread: ThreadId, origin: BlockOrigin) -> Self {
        let layout = origin.live_size.map(|size| Layout { size, align: None });
        Self { thread, stack: origin.stack, layout, account: Some(origin.account) }
    }
}

/// What else must hold for a finding to be an error. Some of it can be checked only with symbols.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Provisos {
    /// No call to Rust's global allocator went unseen.
    pub all_layouts_seen: bool,
    /// This stack is a call from C. It does not go through a Rust allocator, not even another library's.
    pub is_of_c: Option<RawStack>,
    /// The recording has every allocation of the process.
    pub all_calls_seen: bool,
}

#[derive(Clone, Copy)]
pub struct Finding {
    pub kind: ErrorKind,
    pub count: u64,
    /// The thread that noticed it.
    pub thread: ThreadId,
    pub made: Option<Made>,
    pub freed: Option<RawStack>,
    pub culprit: Option<RawStack>,
    pub freed_as: Option<Layout>,
    pub offsets: Option<(i64, i64)>,
    pub provisos: Provisos,
}

impl Finding {
    pub fn new(kind: ErrorKind, thread: ThreadId, made: Option<Made>) -> Self {
        let (freed, culprit, freed_as, offsets, provisos) = Default::default();
        Self { kind, count: 1, thread, made, freed, culprit, freed_as, offsets, provisos }
    }
}

type Key = (ErrorKind, ThreadId, Option<AccountId>, Option<RawStack>, Provisos);

/// The findings in the order in which they were made. Those of one kind, owner and allocating stack are joined.
#[derive(Default)]
pub struct Findings {
    pub all: Vec<Finding>,
    places: FxHashMap<Key, usize>,
    latest: usize,
}

impl Findings {
    pub fn take_back_latest(&mut self) {
        self.all.get_mut(self.latest).into_iter().for_each(|it| it.count = it.count.saturating_sub(1));
    }

    pub fn add(&mut self, finding: Finding) {
        let (thread, stack) =
            finding.made.map_or((finding.thread, finding.culprit), |made| (made.thread, Some(made.stack)));
        let account = finding.made.and_then(|made| made.account);
        let key = (finding.kind, thread, account, stack, finding.provisos);
        let at = *self.places.entry(key).or_insert(self.all.len());
        self.latest = at;
        match self.all.get_mut(at) {
            Some(first) => {
                first.count += finding.count;
                first.culprit = first.culprit.or(finding.culprit);
            }
            None => self.all.push(finding),
        }
    }
}
