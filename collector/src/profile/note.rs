//! What a reader of an entry's figures should know besides them.
//!
//! The program acts on a note's kind. The text is only ever shown, so it can be reworded freely.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// `--guard` was asked for, and could check nothing.
    NotGuarded,
    /// `--guard` could not look for some kind of error.
    PartlyGuarded,
    /// `--inspect` lacks some of its figures.
    NotInspected,
    /// The recording does not show for certain which test this is.
    UncertainName,
    /// The entry is a doctest that only had to be compiled.
    OnlyCompiled,
    /// The figures lack some calls to an allocator.
    UnseenCalls,
    /// The kernel counted memory for the entry's process that the recording does not explain.
    Unexplained,
    /// Nothing depends on the note. A kind that a later release has added reads as this one.
    #[serde(other)]
    Remark,
}

impl NoteKind {
    pub fn limits_guard(self) -> bool {
        matches!(self, Self::NotGuarded | Self::PartlyGuarded)
    }

    pub fn saying(self, text: impl Into<String>) -> Note {
        Note { text: text.into(), kind: self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredNote")]
pub struct Note {
    pub text: String,
    pub kind: NoteKind,
}

impl Note {
    pub fn remark(text: impl Into<String>) -> Self {
        NoteKind::Remark.saying(text)
    }

    /// The texts of several notes as one paragraph.
    pub fn join(notes: &[Self]) -> String {
        Vec::from_iter(notes.iter().map(|note| note.text.as_str())).join(" ")
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredNote {
    WithKind {
        text: String,
        kind: NoteKind,
    },
    /// Format versions 1 to 3 have only the text. Their reader works out the kind afterwards.
    Text(String),
}

impl From<StoredNote> for Note {
    fn from(stored: StoredNote) -> Self {
        match stored {
            StoredNote::WithKind { text, kind } => Self { text, kind },
            StoredNote::Text(text) => Self::remark(text),
        }
    }
}
