//! `inline`: strings and lists that nearly always end with a few bytes in use.
//!
//! `--inspect` knows how far each block was written. Any other profile has only the blocks' sizes, which are an
//! upper bound on that.

use super::types::Container;
use super::{Evidence, Found, Rule, Words, is_nearly_all, reuse};
use crate::profile::{Counted, InUse, SHORT_BYTES, Site};
use crate::report::advice::blocks::Blocks;
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};
use crate::support::text::{counted, printable};

pub const RULE: Rule = Rule {
    kind: Kind::Inline,
    needs_inspection: false,
    // The type of a part of a clone is chosen where the original is made.
    takes: |stack| {
        stack.route.is_direct
            && stack.route.clones < 2
            && matches!(stack.container(), Container::Text | Container::List(_))
            // The usual inline strings cannot stand in for these.
            && !matches!(stack.type_(), Some("PathBuf" | "OsString" | "CString"))
    },
    may_hold_by_caller: false,
    find,
};

/// With more, the value that holds the bytes costs too much to move and to keep.
const MOST_BYTES: u64 = 64;
/// One or two elements may take more, because the list's own value then grows by little more than they need.
const FEW_ELEMENTS: u64 = 2;

/// The blocks of one stack that would fit in `room` bytes, and their reallocations.
fn fitting(site: &Site, room: u64) -> (Counted, u64) {
    let by_use = site.writes.iter().flat_map(|writes| &writes.in_use).filter(|it| it.length <= room).fold(
        (Counted::default(), 0_u64),
        |(mut sum, reallocations), more| {
            sum.add(more.counted);
            (sum, reallocations.saturating_add(more.reallocations))
        },
    );
    let mut small = match site.sizes {
        Some((_, largest)) if largest <= room && site.allocations > 0 => {
            Counted { blocks: site.allocations, bytes: site.bytes }
        }
        _ if room >= SHORT_BYTES => site.short(),
        _ => Counted::default(),
    };
    let chains = site.patterns().chains;
    let by_size = if chains.largest <= room {
        small.bytes = small.bytes.saturating_add(chains.added_bytes);
        (small, chains.steps)
    } else {
        let blocks = small.blocks.saturating_sub(chains.grown.blocks);
        (Counted { blocks, bytes: portion(small.bytes, blocks, small.blocks) }, 0)
    };
    if by_use.0.blocks >= by_size.0.blocks { by_use } else { by_size }
}

/// Whether the elements have such a list themselves, which then cannot be inline. `None` if that is unknown.
fn is_recursive(blocks: &Blocks) -> Option<bool> {
    /// An element that has a list is at least as large as one.
    const LIST_BYTES: u64 = 24;
    let Container::List(name) = blocks.container() else { return Some(false) };
    let at_most = blocks.element_bytes().or(blocks.sum.sizes.map(|(smallest, _)| smallest))?;
    // A function's own buffer is no field of its elements, whatever their type.
    if at_most < LIST_BYTES || name == "String" || reuse::are_scratch(&blocks.sum) {
        return Some(false);
    }
    blocks.element().map(|element| element.is_recursive)
}

fn find(blocks: &Blocks) -> Option<Found> {
    let (container, element, of) = (blocks.container(), blocks.element_bytes(), blocks.sum.allocations);
    let is_recursive = is_recursive(blocks);
    (is_recursive != Some(true)).then_some(())?;
    let fit = |room| blocks.total(|stack| fitting(stack.figures, room).0.blocks);
    let unit = element.unwrap_or(1);
    let most = MOST_BYTES.max(unit * FEW_ELEMENTS).min(InUse::MAX_BYTES);
    // Text takes all the room that is free, and a list the least that will do.
    let rooms = Vec::from_iter((1..=most / unit).map(|count| count * unit));
    let least = |is_enough: &dyn Fn(u64) -> bool| {
        rooms.last().filter(|&&room| is_enough(fit(room)))?;
        Some(rooms[rooms.partition_point(|&room| !is_enough(fit(room)))])
    };
    let for_most = least(&|seen| is_nearly_all(seen, of))?;
    let free = if container == Container::Text || unit == 1 { SHORT_BYTES } else { 16 };
    let limit = (2 * for_most).max(free).min(most);
    let room = match least(&|seen| seen >= of).filter(|&room| room <= limit) {
        Some(for_all) if for_most > free || for_all <= free => for_all,
        _ => for_most.max(free / unit * unit),
    };
    let room = if container == Container::Text && room > free { room.next_multiple_of(8) } else { room };
    let seen = fit(room);
    // Blocks that are never written are better not made at all.
    let unwritten = blocks.sum.writes.as_ref().map_or(0, |writes| writes.unwritten.blocks);
    (!is_nearly_all(unwritten, of)).then_some(())?;

    let savings = blocks.savings(|stack| {
        let ((Counted { blocks, bytes }, reallocations), site) =
            (fitting(stack.figures, room), stack.figures);
        // The bytes move into the value that had the pointer, and what does not fit there makes it larger.
        let moved = room.saturating_sub(free).saturating_mul(blocks);
        let peak_bytes = portion(site.peak, bytes.saturating_sub(moved), site.bytes);
        Saving { calls: blocks.saturating_add(reallocations), bytes, peak_bytes }
    });
    let element = match container {
        // The name goes between backticks, also in Markdown.
        Container::List(name) => Some((printable(name).replace('`', "'"), element)),
        _ => None,
    };
    let evidence = Small { room, element, is_always: seen >= of, may_be_recursive: is_recursive.is_none() };
    Some(Found { evidence: Box::new(evidence), seen, of, savings })
}

struct Small {
    room: u64,
    /// For a list: the type of its elements, and their size if that is known.
    element: Option<(String, Option<u64>)>,
    is_always: bool,
    may_be_recursive: bool,
}

impl Evidence for Small {
    fn words(&self, noun: &str) -> Words {
        let bytes = counted(self.room, "byte");
        let (amount, fix) = match &self.element {
            None if self.room <= SHORT_BYTES => {
                (bytes, "use an inline string, such as `CompactString`".to_owned())
            }
            None => (bytes.clone(), format!("use an inline string with room for {bytes}")),
            Some((name, Some(size))) => {
                let count = self.room / size;
                (counted(count, "element"), format!("use an array or a `SmallVec<[{name}; {count}]>`"))
            }
            Some((name, None)) => {
                let count = format!("{} / size_of::<{name}>()", self.room);
                (bytes, format!("use an array or a `SmallVec<[{name}; {count}]>`"))
            }
        };
        let fix =
            if self.may_be_recursive { fix + ", unless the list is a part of its own elements" } else { fix };
        let how_often = if self.is_always { "never" } else { "hardly ever" };
        Words { message: format!("this {noun} {how_often} holds more than {amount}"), notes: Vec::new(), fix }
    }
}
