//! The parts of a test's calls that have a peak of their own.
//!
//! A site's `peak` is what it held at the moment of the whole test's peak. The library may hold far more at
//! another moment, and no sum over the sites can show that afterwards. So the ledger follows these parts as it counts.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Library,
    /// All but one-time work.
    Recurring,
    RecurringInLibrary,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Library, Self::Recurring, Self::RecurringInLibrary];

    /// The part that is only the library's, or lacks one-time work, or both. `None` is the whole test.
    pub fn of(only_library: bool, only_recurring: bool) -> Option<Self> {
        match (only_library, only_recurring) {
            (false, false) => None,
            (true, false) => Some(Self::Library),
            (false, true) => Some(Self::Recurring),
            (true, true) => Some(Self::RecurringInLibrary),
        }
    }

    /// Whether a site belongs to this part.
    pub fn has(self, is_library: bool, is_once: bool) -> bool {
        match self {
            Self::Library => is_library,
            Self::Recurring => !is_once,
            Self::RecurringInLibrary => is_library && !is_once,
        }
    }
}
