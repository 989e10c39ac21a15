//! What a site's live blocks held when `--inspect` read them by their types. None of it is their contents.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Frame, is_default};

/// One site's blocks at its test's peak or, for a program that is not a test, at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Census {
    pub blocks: u64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub slack: Slack,
    #[serde(skip_serializing_if = "is_default")]
    pub duplicates: Duplicates,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub enums: Vec<EnumValues>,
}

/// The blocks with spare room that the program never went on to use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slack {
    pub blocks: u64,
    pub bytes: u64,
    /// How many of those bytes were in use.
    pub used: u64,
    /// How many of the other bytes had been written at some time.
    #[serde(skip_serializing_if = "is_default")]
    pub once_written: u64,
    /// The field that owns the blocks, such as `Index::ids`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    pub cause: SlackCause,
}

/// How blocks came to have spare room. A frame is the line of the user's code that did it, if that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlackCause {
    /// A vector is shorter than its capacity.
    #[default]
    Capacity,
    /// `collect` has reused the buffer of a vector of another type.
    Collected(Option<Frame>),
    /// Only slices of a shared buffer are left.
    Sliced(Option<Frame>),
}

/// The blocks that never changed again, and had the same contents as an earlier one from the same line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Duplicates {
    pub blocks: u64,
    pub bytes: u64,
}

/// The values of one enum that lay directly in the blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnumValues {
    /// The enum's name with its module path, and without generic arguments.
    pub path: Arc<str>,
    /// The size of one value.
    pub bytes: u64,
    /// How many values the blocks had room for.
    pub slots: u64,
    pub values: u64,
    /// Its largest variants, from the largest down.
    pub largest: Vec<VariantValues>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariantValues {
    pub name: Arc<str>,
    /// The size of its fields, which is what a `Box` of them would take.
    pub bytes: u64,
    /// The size of the enum if this variant and all before it were boxed.
    pub enum_bytes_if_boxed: u64,
    pub values: u64,
}

impl Census {
    pub fn absorb(&mut self, other: &Self) {
        add([
            (&mut self.blocks, other.blocks),
            (&mut self.bytes, other.bytes),
            (&mut self.duplicates.blocks, other.duplicates.blocks),
            (&mut self.duplicates.bytes, other.duplicates.bytes),
        ]);
        self.slack.absorb(&other.slack);
        for more in &other.enums {
            match self.enums.iter_mut().find(|own| own.is_of_same_type(more)) {
                Some(own) => own.absorb(more),
                None => self.enums.push(more.clone()),
            }
        }
    }
}

impl Slack {
    pub fn spare_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.used)
    }

    /// The field and the cause are those of the side with more spare room.
    pub fn absorb(&mut self, other: &Self) {
        if other.spare_bytes() > self.spare_bytes() {
            (self.field, self.cause) = (other.field.clone(), other.cause.clone());
        }
        add([
            (&mut self.blocks, other.blocks),
            (&mut self.bytes, other.bytes),
            (&mut self.used, other.used),
            (&mut self.once_written, other.once_written),
        ]);
    }
}

impl SlackCause {
    pub fn frame(&self) -> Option<&Frame> {
        match self {
            Self::Capacity => None,
            Self::Collected(frame) | Self::Sliced(frame) => frame.as_ref(),
        }
    }
}

impl EnumValues {
    /// The instances of a generic enum share a path, and are told apart by their sizes.
    pub fn is_of_same_type(&self, other: &Self) -> bool {
        let variants = self.largest.iter().map(|it| (&it.name, it.bytes));
        (&self.path, self.bytes) == (&other.path, other.bytes)
            && variants.eq(other.largest.iter().map(|it| (&it.name, it.bytes)))
    }

    pub fn absorb(&mut self, other: &Self) {
        add([(&mut self.slots, other.slots), (&mut self.values, other.values)]);
        add(self.largest.iter_mut().zip(&other.largest).map(|(own, more)| (&mut own.values, more.values)));
    }
}

fn add<'a>(sums: impl IntoIterator<Item = (&'a mut u64, u64)>) {
    sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
}
