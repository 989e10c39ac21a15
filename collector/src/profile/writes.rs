//! What `--inspect` saw written to the blocks that a site allocated. It is all counts and sizes: nothing here
//! is the contents of a block, or derived from them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Counted, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writes {
    /// The blocks of which no byte was ever written.
    #[serde(skip_serializing_if = "is_default")]
    pub unwritten: Counted,
    /// The blocks that were freed with at most [`InUse::MAX_BYTES`] in use, in the order of that figure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_use: Vec<InUse>,
    #[serde(skip_serializing_if = "is_default")]
    pub copies: Copies,
    /// For a list: what the debug info says about its elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element: Option<Element>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Element {
    pub bytes: u64,
    /// It has a vector of elements of its own size, as the node of a tree does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_recursive: bool,
}

/// The blocks that ended with their last written byte at one offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InUse {
    pub length: u64,
    /// Their bytes are those of their final sizes.
    #[serde(flatten)]
    pub counted: Counted,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reallocations: u64,
}

impl InUse {
    pub const MAX_BYTES: u64 = 256;
}

/// The blocks that one `memcpy` filled from another block or from constant data, by what became of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Copies {
    /// How many there were, whatever became of them.
    #[serde(skip_serializing_if = "is_default")]
    pub traced: u64,
    /// Neither the copy nor the bytes that it came from changed, and the original was freed later.
    #[serde(skip_serializing_if = "is_default")]
    pub outlived: Counted,
    /// The original was copied whole, and freed straight afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub replacing: Counted,
    /// The bytes of those whose originals were still live at the test's peak.
    #[serde(skip_serializing_if = "is_default")]
    pub replacing_at_peak: u64,
    /// The original is read-only data of the executable, and the copy did not change.
    #[serde(skip_serializing_if = "is_default")]
    pub constant: Counted,
    /// From how many addresses those were copied.
    #[serde(skip_serializing_if = "is_default")]
    pub constants: u64,
    /// How many copies were made in a row and freed in another order, as after a sort of their container.
    #[serde(skip_serializing_if = "is_default")]
    pub reordered: u64,
    /// The clones that any line made of this site's blocks, and of those clones.
    #[serde(skip_serializing_if = "is_default")]
    pub clones: Counted,
    /// The line that made the most originals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Original {
    /// How many copies were made of its blocks.
    pub copies: u64,
    pub file: Arc<str>,
    pub line: u32,
}

impl Writes {
    pub fn add_in_use(&mut self, more: InUse) {
        match self.in_use.binary_search_by_key(&more.length, |it| it.length) {
            Ok(at) => {
                let own = &mut self.in_use[at];
                own.counted.add(more.counted);
                own.reallocations = own.reallocations.saturating_add(more.reallocations);
            }
            Err(at) => self.in_use.insert(at, more),
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.element = self.element.or(other.element);
        self.unwritten.add(other.unwritten);
        other.in_use.iter().for_each(|&more| self.add_in_use(more));
        let (own, more) = (&mut self.copies, &other.copies);
        own.outlived.add(more.outlived);
        own.replacing.add(more.replacing);
        own.constant.add(more.constant);
        own.clones.add(more.clones);
        let sums = [
            (&mut own.traced, more.traced),
            (&mut own.replacing_at_peak, more.replacing_at_peak),
            (&mut own.constants, more.constants),
            (&mut own.reordered, more.reordered),
        ];
        for (sum, more) in sums {
            *sum = sum.saturating_add(more);
        }
        match (&mut own.original, &more.original) {
            (Some(own), Some(more)) if (&own.file, own.line) == (&more.file, more.line) => {
                own.copies = own.copies.saturating_add(more.copies);
            }
            (own, more) if *own < *more => own.clone_from(more),
            _ => {}
        }
    }
}
