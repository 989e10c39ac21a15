//! A line that caused a test's change.

use std::sync::Arc;

use super::Delta;
use crate::profile::{Growth, Origin};
use crate::report::advice::Hint;
use crate::report::select::remarks::growth_phrase;

/// A line of either side. The names of its fields are part of a diff's JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Place {
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    #[serde(skip)]
    pub origin: Origin,
    /// The head has no such line, so `file` and `line` are those of the base.
    pub in_base: bool,
    /// The change wrote or removed this line.
    pub edited: bool,
}

impl Place {
    /// `file:line`, or as much of it as is known, or else the function.
    pub fn location(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (file, _) => file.as_ref().unwrap_or(&self.function).to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The innermost function of the user's or a dependency's code.
    pub place: Place,
    /// The std function that it calls there.
    pub call: Option<Arc<str>>,
    /// The type whose figures moved most there.
    pub type_: Option<Arc<str>>,
    /// The edited line that leads there, or else the user's line that calls into the dependency.
    pub via: Option<Place>,
    pub delta: Delta,
    /// The longest run of reallocations, where the line reallocates more than it did.
    pub growth: Option<Growth>,
    /// Whether other lines made some of the steps of `growth`.
    pub shares_growth: bool,
    /// The line that reallocates the block, if this line only allocates it, with less capacity than before.
    pub grown_at: Option<Place>,
    /// How to do without the line's blocks, if it allocates more than it did.
    pub advice: Option<Hint>,
    /// All of its calls are one-time work, which every test that needs it does again.
    pub is_once: bool,
}

/// What makes the causes in different tests one and the same cause.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CauseKey {
    file: Option<Arc<str>>,
    line: Option<u32>,
    /// This counts only where the line is unknown, since the instances of a generic function share lines.
    function: Option<Arc<str>>,
    in_base: bool,
    call: Option<Arc<str>>,
    via: Option<String>,
    /// Gains and losses stay apart, or they would hide each other.
    is_growth: bool,
}

impl Cause {
    pub fn key(&self) -> CauseKey {
        let Place { function, file, line, in_base, .. } = self.place.clone();
        let function = line.is_none().then_some(function);
        CauseKey {
            file,
            line,
            function,
            in_base,
            call: self.call.clone(),
            via: self.via.as_ref().map(Place::location),
            is_growth: self.delta.is_growth(),
        }
    }

    /// The user's line that the cause is charged to. For a line of a dependency, that is the line that calls it.
    pub fn own_line(&self) -> &Place {
        self.via.as_ref().filter(|_| self.place.origin != Origin::User).unwrap_or(&self.place)
    }

    /// Whether the change edited the line or one that leads to it.
    pub fn is_edited(&self) -> bool {
        self.place.edited || self.via.as_ref().is_some_and(|via| via.edited)
    }

    /// The fix that the data suggests. `quote` marks up a location.
    pub fn hint(&self, quote: impl Fn(&str) -> String) -> Option<String> {
        if let Some(growth) = self.growth {
            let at = self.grown_at.as_ref().filter(|_| !self.shares_growth);
            let at = at.map(|place| format!(" at {}", quote(&place.location())));
            return Some(format!(
                "{}{}; reserve at {}",
                growth_phrase(growth, self.shares_growth),
                at.unwrap_or_default(),
                quote(&self.place.location())
            ));
        }
        self.advice.as_ref().map(|advice| advice.sentence(quote))
    }
}
