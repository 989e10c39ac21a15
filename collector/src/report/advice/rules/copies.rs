//! `borrow`, `move` and `constant`: blocks that one `memcpy` filled, and that need not have been made.
//!
//! A `clone` of a `Vec<String>` copies each string with a `memcpy`, and fills the vector piece by piece. Such a
//! container goes with the copies that it holds, unless it grew or they were freed in another order.

use super::types::Container;
use super::{Evidence, Found, Rule, Words, is_nearly_all};
use crate::profile::{Copies, Counted, Original};
use crate::report::advice::blocks::{Blocks, Stack};
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};
use crate::support::text::counted;

const fn rule(kind: Kind, find: fn(&Blocks) -> Option<Found>) -> Rule {
    Rule {
        kind,
        needs_inspection: true,
        takes: |stack| stack.route.is_direct,
        may_hold_by_caller: true,
        find,
    }
}

pub const MOVE: Rule = rule(Kind::Move, |blocks| find(blocks, Fate::Replacing));
pub const CONSTANT: Rule = rule(Kind::Constant, constant);
pub const BORROW: Rule =
    rule(Kind::Borrow, |blocks| find(blocks, Fate::Outlived).filter(|_| constant(blocks).is_none()));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Replacing,
    Constant,
    /// Constant data outlives its copies too.
    Outlived,
}

impl Fate {
    fn among(self, stack: &Stack) -> Counted {
        let Some(copies) = copies(stack) else { return Counted::default() };
        let mut found = if self == Self::Replacing { copies.replacing } else { copies.constant };
        if self == Self::Outlived {
            found.add(copies.outlived);
        }
        found
    }
}

fn copies<'a>(stack: &Stack<'a>) -> Option<&'a Copies> {
    stack.figures.writes.as_ref().map(|writes| &writes.copies)
}

/// A test's input is often constant too, though the program's would not be. So the line must name a constant,
/// or copy the same few again and again.
fn constant(blocks: &Blocks) -> Option<Found> {
    const LEAST_REPEATS: u64 = 4;
    let Copies { constant, constants, .. } = blocks.sum.writes.as_ref()?.copies;
    let is_own = blocks.source.is_some_and(names_constant) || constant.blocks / LEAST_REPEATS >= constants;
    find(blocks, Fate::Constant).filter(|_| is_own)
}

/// Whether a line of source has a string literal, or a name such as `DEFAULT_NAME`.
fn names_constant(line: &str) -> bool {
    let is_constant =
        |word: &str| word.len() > 2 && word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    line.contains('"') || line.split(|it: char| !it.is_alphanumeric() && it != '_').any(is_constant)
}

/// Whether the stack's blocks are cloned piece by piece, and then keep their size.
fn is_container(stack: &Stack) -> bool {
    stack.route.clones > 0
        && stack.container() != Container::Text
        && stack.figures.patterns().chains.steps == 0
        && copies(stack).is_none_or(|copies| copies.traced == 0)
}

fn find(blocks: &Blocks, fate: Fate) -> Option<Found> {
    let all = &blocks.sum.writes.as_ref()?.copies;
    let seen = blocks.total(|stack| fate.among(stack).blocks);
    let parts = blocks.total(|stack| if stack.route.clones > 1 { fate.among(stack).blocks } else { 0 });
    let containers = blocks.total(|stack| if is_container(stack) { stack.figures.allocations } else { 0 });
    // A few copies say too little about many containers. A move keeps whatever is done to them afterwards.
    let has_containers =
        parts > 0 && parts >= containers / 4 && (all.reordered == 0 || fate == Fate::Replacing);
    let containers = if has_containers { containers } else { 0 };
    let of = blocks.sum.allocations.saturating_sub(containers);
    (is_nearly_all(seen, of) && (has_containers || parts == 0 || all.reordered == 0)).then_some(())?;

    let savings = blocks.savings(|stack| {
        let site = stack.figures;
        let share = |value| portion(value, seen, of);
        let Counted { blocks: calls, bytes } = if has_containers && is_container(stack) {
            Counted { blocks: share(site.allocations), bytes: share(site.bytes) }
        } else {
            fate.among(stack)
        };
        let peak_bytes = match fate {
            Fate::Replacing => copies(stack).map_or(0, |copies| copies.replacing_at_peak),
            _ => portion(site.peak, bytes, site.bytes),
        };
        Saving { calls, bytes, peak_bytes }
    });
    let constants = if fate == Fate::Outlived { all.constant.blocks } else { 0 };
    let original = all.original.clone().filter(|_| fate != Fate::Constant && constants < seen);
    let evidence = Copied { fate, original, constants, containers };
    Some(Found { evidence: Box::new(evidence), seen, of, savings })
}

struct Copied {
    fate: Fate,
    original: Option<Original>,
    /// How many of the copies that could be borrowed are of constant data.
    constants: u64,
    containers: u64,
}

impl Evidence for Copied {
    fn words(&self, noun: &str) -> Words {
        let noun = if self.containers > 0 { "value" } else { noun };
        let (message, fix) = match self.fate {
            Fate::Replacing => (
                "is a copy whose original is freed straight afterwards",
                "move the original, or take it with `mem::take`",
            ),
            Fate::Constant => (
                "is a copy of constant data, and nobody changes it",
                "use a `&'static` reference, or a `Cow` if the data is not always constant",
            ),
            Fate::Outlived => (
                "is a copy that nobody changes, and its original outlives it",
                "borrow the original, or share it through a `Cow` or an `Arc`",
            ),
        };
        let original =
            self.original.iter().map(|it| format!("the original is made at {}:{}", it.file, it.line));
        let mut notes = Vec::from_iter(original);
        if self.constants > 0 {
            let blocks = counted(self.constants, "block");
            notes.push(format!("for {blocks} the original is constant data, such as a test's input"));
        }
        if self.containers > 0 {
            let blocks = counted(self.containers, "more block");
            notes.push(format!("the saving includes {blocks} of the clone, which could not be compared"));
        }
        Words { message: format!("this {noun} {message}"), notes, fix: fix.to_owned() }
    }
}
