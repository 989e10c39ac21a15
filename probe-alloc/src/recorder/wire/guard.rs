//! What the shim says under `--guard`. It names blocks by address alone, and the collector keeps their stacks.

use std::num::NonZeroU64;

use super::or_zero;

/// The size of the red zones before and after each block, which the program must not write to.
pub const ZONE_BYTES: usize = 32;

/// A Rust `Layout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub align: NonZeroU64,
}

/// How many of the calls to Rust's global allocator, and so of their layouts, the shim sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Layouts {
    #[default]
    Unseen,
    /// The allocator is std's default, so every call is seen.
    OfDefault,
    /// The allocator is the program's own, so only calls that were not inlined are seen.
    OfCustom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Damage {
    Overrun,
    Underrun,
    AfterFree,
}

/// A hash of a stack, by which the collector asks for that stack's blocks to be put against a protected page.
/// It is the same in each run of a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteKey(pub u32);

impl SiteKey {
    /// `addresses` are the stack's, innermost first and without the shim's own. Only their offsets within a
    /// page are hashed, as those do not depend on where the code is loaded.
    pub fn new(addresses: impl Iterator<Item = u64>, protects_start: bool) -> Self {
        let mix = |hash: u32, address: u64| {
            (hash ^ (address as u32 & 0xfff)).wrapping_mul(0x9e37_79b1).rotate_left(13)
        };
        Self(addresses.take(32).fold(0, mix) & !3 | 2 | u32::from(protects_start))
    }
}

/// What the shim reports under `--guard`. `has_zones` is false for a block that a global allocator served
/// itself, and did not simply get from `malloc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardReport {
    Started(Layouts),
    /// A block was allocated. It is sent with a stack at once or, where the recording has that stack already,
    /// just before an error in the block. Only Rust's allocator gives an alignment.
    Made {
        pointer: NonZeroU64,
        size: u64,
        align: Option<NonZeroU64>,
        has_zones: bool,
    },
    /// A block was freed. It is sent with a stack.
    Freed {
        pointer: NonZeroU64,
        layout: Option<Layout>,
        has_zones: bool,
    },
    /// The program freed a pointer that is no live block, and the shim ignored that. It is sent with a stack.
    Refused {
        pointer: NonZeroU64,
    },
    /// The program gave a live block from `malloc` to another allocator. It is sent with a stack.
    Misdirected {
        pointer: NonZeroU64,
    },
    /// Bytes were overwritten. `first` and `last` are their offsets from the block's start.
    Damaged {
        pointer: NonZeroU64,
        damage: Damage,
        first: i64,
        last: i64,
    },
    /// The program wrote to a protected page. It is sent with the stack of the write.
    Faulted {
        address: u64,
    },
    /// The program is ending, and all its blocks have been checked.
    Finished,
    /// A `LockedAllocator` suspects that the next free is wrong. It is sent with a stack, also without
    /// `--guard`.
    Suspected {
        pointer: u64,
        size: u64,
    },
}

impl GuardReport {
    pub fn encode(self) -> (u8, [u64; 4]) {
        match self {
            Self::Started(layouts) => (0, [0, layouts as u64, 0, 0]),
            Self::Made { pointer, size, align, has_zones } => {
                (1, [pointer.get(), size, or_zero(align), has_zones.into()])
            }
            Self::Freed { pointer, layout, has_zones } => {
                let (size, align) = layout.map_or((0, 0), |layout| (layout.size, layout.align.get()));
                (2, [pointer.get(), size, align, has_zones.into()])
            }
            Self::Refused { pointer } => (3, [pointer.get(), 0, 0, 0]),
            Self::Damaged { pointer, damage, first, last } => {
                (4, [pointer.get(), damage as u64, first as u64, last as u64])
            }
            Self::Faulted { address } => (5, [address, 0, 0, 0]),
            Self::Finished => (6, [0; 4]),
            Self::Suspected { pointer, size } => (7, [pointer, size, 0, 0]),
            Self::Misdirected { pointer } => (8, [pointer.get(), 0, 0, 0]),
        }
    }

    /// Returns `None` if the words make no sense.
    pub fn decode(kind: u8, [first, second, third, fourth]: [u64; 4]) -> Option<Self> {
        const LAYOUTS: [Layouts; 3] = [Layouts::Unseen, Layouts::OfDefault, Layouts::OfCustom];
        const DAMAGES: [Damage; 3] = [Damage::Overrun, Damage::Underrun, Damage::AfterFree];
        let (align, has_zones) = (NonZeroU64::new(third), fourth != 0);
        let pointer = NonZeroU64::new(first);
        Some(match kind {
            0 => Self::Started(*LAYOUTS.get(second as usize)?),
            1 => Self::Made { pointer: pointer?, size: second, align, has_zones },
            2 => Self::Freed {
                pointer: pointer?,
                layout: align.map(|align| Layout { size: second, align }),
                has_zones,
            },
            3 => Self::Refused { pointer: pointer? },
            4 => Self::Damaged {
                pointer: pointer?,
                damage: *DAMAGES.get(second as usize)?,
                first: third as i64,
                last: fourth as i64,
            },
            5 => Self::Faulted { address: first },
            6 => Self::Finished,
            7 => Self::Suspected { pointer: first, size: second },
            8 => Self::Misdirected { pointer: pointer? },
            _ => return None,
        })
    }
}
