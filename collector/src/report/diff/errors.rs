//! The heap errors of a diff's head.

use super::Diff;
use crate::report::select::errors::{self, LineError};

impl Diff<'_> {
    /// Each with the labels of its tests.
    pub fn errors(&self) -> Vec<(LineError<'_>, Vec<&str>)> {
        let tests = self.tests.iter().filter_map(|test| Some((test.label.as_str(), &**test.head?)));
        errors::across(&self.identities.head.view, tests)
    }

    pub fn fails_guard(&self) -> bool {
        self.head.stored.fails_guard()
    }
}
