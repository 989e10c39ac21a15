//! The kinds of advice. Their names are a public contract.

/// In the order of their fixes, from the simplest to the one that changes the most code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Move,
    Constant,
    Borrow,
    Lazy,
    Reserve,
    Shrink,
    Reuse,
    Inline,
    Box,
    Intern,
}

impl Kind {
    /// Whether the fix leaves a value that can be cloned without allocating.
    pub fn spares_clones(self) -> bool {
        matches!(self, Self::Constant | Self::Borrow | Self::Inline)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Move => "move",
            Self::Constant => "constant",
            Self::Borrow => "borrow",
            Self::Lazy => "lazy",
            Self::Reserve => "reserve",
            Self::Shrink => "shrink",
            Self::Reuse => "reuse",
            Self::Inline => "inline",
            Self::Box => "box",
            Self::Intern => "intern",
        }
    }
}
