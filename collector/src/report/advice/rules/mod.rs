//! One rule for each kind of advice. A rule looks at some blocks, and finds evidence and a saving or nothing.

mod boxing;
mod copies;
mod inline;
mod intern;
mod lazy;
mod reserve;
mod reuse;
mod shrink;
mod types;

use super::Kind;
use super::blocks::{Blocks, Savings, Stack};
use crate::profile::Frame;

pub const RULES: &[Rule] = &[
    copies::MOVE,
    copies::CONSTANT,
    copies::BORROW,
    lazy::RULE,
    reserve::RULE,
    reuse::RULE,
    inline::RULE,
    shrink::RULE,
    boxing::RULE,
    intern::RULE,
];

pub struct Rule {
    pub kind: Kind,
    /// It is not tried without the figures of `--inspect`.
    pub needs_inspection: bool,
    /// Which of a call site's stacks it speaks of.
    pub takes: fn(&Stack) -> bool,
    /// If it fails for the whole site, it is tried for each caller. That suits a fix that one caller can have alone.
    pub may_hold_by_caller: bool,
    pub find: fn(&Blocks) -> Option<Found>,
}

pub struct Found {
    pub evidence: Box<dyn Evidence>,
    /// The evidence was `seen` in so many `of` the blocks.
    pub seen: u64,
    pub of: u64,
    pub savings: Savings,
}

/// The figures that a rule has found.
pub trait Evidence {
    /// `noun` is the blocks' type, or else `block`.
    fn words(&self, noun: &str) -> Words;

    /// The line to change, if that is not the one that allocates the blocks.
    fn line(&self) -> Option<&Frame> {
        None
    }
}

/// Phrases without a capital or a full stop, as rustc writes them.
pub struct Words {
    /// What the run showed.
    pub message: String,
    pub notes: Vec<String>,
    /// What to do, in the imperative.
    pub fix: String,
}

/// Advice must hold for nine blocks in ten.
fn is_nearly_all(part: u64, whole: u64) -> bool {
    part > 0 && u128::from(part) * 10 >= u128::from(whole) * 9
}
