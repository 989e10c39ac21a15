//! The table of one process's anonymous mappings, and of the blocks that their parts belong to.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::pieces::Pieces;
use super::regions::Repeat;
use super::tally::TallyId;

/// The block that some addresses belong to. The fields mean the same as those of a live block.
#[derive(Clone, Copy, PartialEq)]
pub struct Holder {
    pub tally: TallyId,
    pub born: u64,
    pub repeat: Option<Repeat>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// It is not writable.
    Closed,
    /// It is writable, and will count once it is touched.
    Untouched(Holder),
    Held(Holder),
    /// It was writable before a fork, so it counts for the parent alone.
    Inherited,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Piece {
    pub state: State,
    /// It was mapped with `MAP_NORESERVE`.
    pub is_sparse: bool,
    /// The number of the call to `mmap` that it goes back to, among those of its process.
    pub origin: u64,
}

/// The anonymous mappings of one process, without those of its allocators.
#[derive(Clone, Default)]
pub struct Mappings {
    pub pieces: Pieces<Piece>,
    /// How many bytes each block holds, by the operation that made it. One that holds none is left out.
    pub held: FxHashMap<(TallyId, u64), u64>,
    pub origins: u64,
}

/// A mapping that is inside `mremap`. Its pieces are out of the table meanwhile, and still count.
pub struct Moving {
    pub old: Range<u64>,
    pub pieces: Vec<(Range<u64>, Piece)>,
}

impl Mappings {
    /// Each range that counts.
    pub fn held(&self) -> impl Iterator<Item = (Range<u64>, Holder)> {
        self.pieces.iter().filter_map(|(range, piece)| match piece.state {
            State::Held(holder) => Some((range, holder)),
            _ => None,
        })
    }

    /// The ranges that will count once they are touched.
    pub fn untouched(&self) -> impl Iterator<Item = Range<u64>> {
        self.pieces
            .iter()
            .filter(|(_, piece)| matches!(piece.state, State::Untouched(_)))
            .map(|(range, _)| range)
    }

    /// The table that a forked child starts with. What the child makes writable from then on is its own.
    pub fn inherited(&self) -> Self {
        let mut child = Self { origins: self.origins, ..Self::default() };
        for (range, piece) in self.pieces.iter() {
            let state = if piece.state == State::Closed { State::Closed } else { State::Inherited };
            child.pieces.put(range, Piece { state, ..piece });
        }
        child
    }
}
