//! Where a type keeps the things that a heap scan can judge: vectors, shared slices and enums.

use std::sync::Arc;

use gimli::DebugInfoOffset;

use super::clue::split_generics;
use crate::profile::EnumValues;
use crate::support::text::symbol::split_outside_brackets;

/// A type's entry in the debug info.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeEntry {
    /// The address of some code in the entry's object file.
    pub(super) near: u64,
    pub(super) offset: DebugInfoOffset,
}

#[derive(Debug, Default)]
pub struct Layout {
    /// The name with its module path, as the debug info spells it.
    pub name: Arc<str>,
    pub bytes: u64,
    /// The parts of the fields of a struct are listed as its own.
    pub parts: Vec<Part>,
    /// It contains an `UnsafeCell`, so equal values are not interchangeable.
    pub has_cell: bool,
    /// It has many invalid values, in which an enum around it can keep its tag.
    pub(super) has_niche: bool,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub offset: u64,
    /// The innermost field around it that is not std's, such as `Index::ids`.
    pub field: Option<Arc<str>>,
    pub shape: Shape,
}

/// Each offset in a shape counts from the start of its part.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A `Vec`, with the offsets of its three words.
    Vector {
        capacity: u64,
        pointer: u64,
        length: u64,
        element: TypeEntry,
        element_bytes: u64,
    },
    /// A `bytes::Bytes`, with the offsets of its range and of the pointer to its reference count.
    Slice {
        pointer: u64,
        length: u64,
        owner: u64,
    },
    Enum(Arc<Enum>),
    Array {
        element: Arc<Layout>,
        count: u64,
    },
    /// A `MaybeUninit`, whose bytes need not be a value.
    Uninit(Arc<Layout>),
}

#[derive(Debug)]
pub struct Enum {
    pub bytes: u64,
    pub is_option: bool,
    /// The offset and size of the tag.
    pub tag: (u64, u64),
    pub variants: Vec<Variant>,
    /// The enum with no values counted. `None` if it is std's, or if no box would make it smaller.
    pub boxable: Option<EnumValues>,
}

#[derive(Debug)]
pub struct Variant {
    /// `None` for the variant whose own data takes the place of the tag.
    pub tag: Option<u64>,
    pub parts: Vec<Part>,
    /// Its position in [`EnumValues::largest`].
    pub rank: Option<usize>,
}

/// How a block holds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// The buffer of a `Vec` or of a string. Only its first elements need be in use.
    Vector,
    /// The buffer of a `VecDeque`.
    Ring,
    /// A `Box` of one element or of a slice.
    Boxed,
    /// An `Arc` or `Rc`, whose counts come before the elements.
    Counted,
    /// The buckets of a hash table, which its control bytes follow.
    Table,
    /// A node of a B-tree. The element is the node itself.
    TreeNode,
}

impl Container {
    /// The size of the two counts of an `Arc` or `Rc`.
    pub const COUNTS_BYTES: u64 = 16;

    /// The container and the name of its element, for a type that [`infer`](super::infer) gives.
    pub fn of(type_: &str) -> Option<(Self, String)> {
        let node = |key, value| format!("alloc::collections::btree::node::LeafNode<{key}, {value}>");
        let (name, arguments) = split_generics(type_);
        Some(match (name, &arguments[..]) {
            ("String" | "PathBuf" | "OsString", []) => (Self::Vector, "u8".into()),
            ("Vec" | "BinaryHeap", [element]) => (Self::Vector, (*element).into()),
            ("VecDeque", [element]) => (Self::Ring, (*element).into()),
            ("Box", [pointee]) => (Self::Boxed, element_of(pointee).into()),
            ("Arc" | "Rc", [pointee]) => (Self::Counted, element_of(pointee).into()),
            ("HashMap", [key, value, ..]) => (Self::Table, format!("({key}, {value})")),
            ("HashSet", [key, ..]) => (Self::Table, format!("({key}, ())")),
            ("HashTable" | "RawTable", [element]) => (Self::Table, (*element).into()),
            ("BTreeMap", [key, value]) => (Self::TreeNode, node(key, value)),
            ("BTreeSet", [key]) => (Self::TreeNode, node(key, &super::infer::SET_VALUE)),
            _ => return None,
        })
    }

    /// The offset of the first element in a block of this size, and how many elements fit in it.
    pub fn slots(self, block_bytes: u64, element_bytes: u64) -> Option<(u64, u64)> {
        /// A table has one control byte for each bucket, and a group of at most this many more.
        const GROUP_BYTES: u64 = 16;
        let whole = block_bytes.checked_div(element_bytes)?;
        match self {
            Self::Vector | Self::Ring | Self::Boxed => {
                block_bytes.is_multiple_of(element_bytes).then_some((0, whole))
            }
            Self::Counted => {
                let count = block_bytes.checked_sub(Self::COUNTS_BYTES)? / element_bytes;
                // Over-aligned elements start later, and the block ends with the last of them.
                let rest = block_bytes - count * element_bytes;
                Some((if rest >= Self::COUNTS_BYTES + 8 { rest } else { Self::COUNTS_BYTES }, count))
            }
            Self::Table => {
                let buckets = 1 << (block_bytes / element_bytes.checked_add(1)?).checked_ilog2()?;
                let fits = |&(buckets, group): &(u64, u64)| {
                    (buckets * element_bytes).next_multiple_of(group) + buckets + group == block_bytes
                };
                let sizes = [buckets, buckets / 2].into_iter();
                let (buckets, group) = sizes.flat_map(|it| [(it, GROUP_BYTES), (it, 8)]).find(fits)?;
                Some((block_bytes - group - buckets - buckets * element_bytes, buckets))
            }
            Self::TreeNode => (whole > 0).then_some((0, 1)),
        }
    }
}

/// The size of an integer or float type.
pub fn number_bytes(name: &str) -> Option<u64> {
    match name.strip_prefix(['u', 'i', 'f'])? {
        "size" => Some(8),
        bits @ ("8" | "16" | "32" | "64" | "128") => bits.parse::<u64>().ok().map(|bits| bits / 8),
        _ => None,
    }
}

/// `T` for `[T]`, `[T; 3]` and `T` itself, and `u8` for `str`.
fn element_of(pointee: &str) -> &str {
    match pointee.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
        Some(inner) => split_outside_brackets(inner, "; ")[0],
        None if pointee == "str" => "u8",
        None => pointee,
    }
}

#[test]
fn elements_lie_where_their_container_puts_them() {
    assert_eq!(Container::of("Arc<[a::B<u8, u8>]>"), Some((Container::Counted, "a::B<u8, u8>".into())));
    assert_eq!(Container::of("HashMap<u8, a::B, a::Hasher>"), Some((Container::Table, "(u8, a::B)".into())));
    assert_eq!(Container::Vector.slots(96, 24), Some((0, 4)));
    assert_eq!(Container::Vector.slots(100, 24), None);
    assert_eq!(Container::Vector.slots(100, 0), None);
    assert_eq!(Container::Counted.slots(16 + 24, 20), Some((16, 1)));
    assert_eq!(Container::Counted.slots(64 + 128, 128), Some((64, 1)));
    assert_eq!(Container::Table.slots(8 * 40 + 8 + 16, 40), Some((0, 8)));
    assert_eq!(Container::Table.slots(32 + 4 + 16, 6), Some((8, 4)));
}
