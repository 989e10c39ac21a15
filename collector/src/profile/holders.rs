//! Who held the live blocks, as `--inspect` found it. None of it is the contents of a block.

use serde::{Deserialize, Serialize};

use super::Site;

/// When the heap was scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Peak,
    End,
    /// The user asked for the scan, this long after the recording's start.
    Milliseconds(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    Static,
    ThreadLocal,
    Stack,
    /// Several roots lead to the blocks, so no single one keeps them alive.
    Several,
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Root {
    pub kind: RootKind,
    /// The name of the variable or thread, or a phrase that stands for one.
    pub name: String,
    /// The module or function that declares the variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// For unreachable blocks: they point to each other. Otherwise nothing at all points to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cycle: bool,
}

/// Live blocks that every chain of pointers reaches by way of the same root and places.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub root: Root,
    /// Indexes into [`Snapshot::places`], from the root to the blocks' own.
    pub path: Vec<u32>,
    pub bytes: u64,
    pub blocks: u64,
    /// Some of the blocks are held through others of them, as in a list, tree or cycle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recursive: bool,
}

/// Who held a test's live bytes at one moment. Each byte is in exactly one holder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub at: Moment,
    /// Where blocks were allocated. These sites have a stack and a type, and no figures.
    pub places: Vec<Site>,
    pub holders: Vec<Holder>,
}

impl Snapshot {
    /// The most places in a path. What lies deeper counts as the last one's.
    pub const MAX_DEPTH: usize = 32;

    pub fn empty(at: Moment) -> Self {
        Self { at, places: Vec::new(), holders: Vec::new() }
    }

    pub fn absorb(&mut self, mut other: Self) {
        other
            .holders
            .iter_mut()
            .flat_map(|it| &mut it.path)
            .for_each(|place| *place += self.places.len() as u32);
        self.places.append(&mut other.places);
        self.holders.append(&mut other.holders);
    }

    pub fn bytes(&self) -> u64 {
        self.holders.iter().map(|holder| holder.bytes).fold(0, u64::saturating_add)
    }
}
