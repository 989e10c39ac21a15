//! What a whole profile says of its heap errors.

use std::collections::BTreeSet;

use super::{HeapError, NoteKind, Profile, ProtectKey, Site};

impl Profile {
    pub fn errors(&self) -> impl Iterator<Item = &HeapError> {
        self.tests.iter().flat_map(|test| &test.errors)
    }

    /// Whether `--guard` has found a heap error. Without that flag, errors are only warnings.
    pub fn fails_guard(&self) -> bool {
        self.tests.iter().any(|test| test.is_guarded && !test.errors.is_empty())
    }

    /// Whether `--guard` was asked for, and could not check some entry at all.
    pub fn lacks_guard(&self) -> bool {
        self.tests.iter().any(|test| test.has_note(NoteKind::NotGuarded))
    }

    /// The blocks to protect in another run, to learn which lines write to them. Each key is there once.
    pub fn keys_to_protect(&self) -> Vec<ProtectKey> {
        let unexplained = self.errors().filter(|error| error.culprit.is_none());
        let mut seen = BTreeSet::new();
        unexplained.filter_map(|error| error.protect).filter(|&key| seen.insert(key)).collect()
    }

    /// Takes the stacks of the bad writes from `again`, a run in which the damaged blocks were protected.
    pub fn take_writers(&mut self, again: &Self) {
        let new_id = self.stacks.import(&again.stacks);
        for error in self.tests.iter_mut().flat_map(|test| &mut test.errors).filter(|it| it.culprit.is_none())
        {
            let same = again.errors().filter(|it| (it.kind, it.protect) == (error.kind, error.protect));
            let writer = same.filter_map(|it| it.culprit.as_ref()).next();
            error.culprit = writer.map(|writer| Site { stack: new_id(writer.stack), ..Site::default() });
        }
    }
}
