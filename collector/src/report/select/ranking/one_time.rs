//! Counts one-time work once. Each test has a process of its own, so each one that needs a static
//! initialises it again. A piece of that work counts as in the test that did most of it.

use std::collections::BTreeMap;

/// One row's one-time work.
#[derive(Default)]
pub struct OneTimeWork<'t> {
    /// How many tests have been added.
    tests: usize,
    pieces: BTreeMap<usize, Piece<'t>>,
}

#[derive(Default)]
struct Piece<'t> {
    type_: Option<&'t str>,
    counted: u64,
    /// The latest test that did it, and its figure there so far.
    test: usize,
    in_test: u64,
}

impl<'t> OneTimeWork<'t> {
    pub fn start_test(&mut self) {
        self.tests += 1;
    }

    /// Takes a stack's figure for the piece of work with this number, and returns how much of it is new.
    pub fn count(&mut self, number: usize, type_: Option<&'t str>, value: u64) -> u64 {
        let piece = self.pieces.entry(number).or_insert(Piece { type_, ..Piece::default() });
        let earlier = if piece.test == self.tests { piece.in_test } else { 0 };
        (piece.test, piece.in_test) = (self.tests, earlier.saturating_add(value));
        let new = piece.in_test.saturating_sub(piece.counted);
        piece.counted += new;
        new
    }

    /// The number, type and figure of each piece that counts for something.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, Option<&'t str>, u64)> {
        let counted = self.pieces.iter().filter(|(_, piece)| piece.counted > 0);
        counted.map(|(&number, piece)| (number, piece.type_, piece.counted))
    }
}
