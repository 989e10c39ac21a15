//! Counts one-time work once. Each test has a process of its own, so each one that needs a static
//! initialises it again. A piece of that work counts as in the test that did most of it.

use std::collections::BTreeMap;

/// One row's one-time work.
#[derive(Default)]
pub struct OneTimeWork {
    /// How many tests have been added.
    tests: usize,
    pieces: BTreeMap<usize, Piece>,
}

#[derive(Default)]
struct Piece {
    counted: u64,
    /// The latest test that did it, and its figure there so far.
    test: usize,
    in_test: u64,
}

impl OneTimeWork {
    pub fn start_test(&mut self) {
        self.tests += 1;
    }

    /// Takes a stack's figure for the piece of work with this number, and returns how much of it is new.
    pub fn count(&mut self, number: usize, value: u64) -> u64 {
        let piece = self.pieces.entry(number).or_default();
        let earlier = if piece.test == self.tests { piece.in_test } else { 0 };
        (piece.test, piece.in_test) = (self.tests, earlier.saturating_add(value));
        let new = piece.in_test.saturating_sub(piece.counted);
        piece.counted += new;
        new
    }
}
