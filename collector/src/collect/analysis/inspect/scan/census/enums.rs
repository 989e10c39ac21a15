//! Counts the values of the user's enums in a block, by variant.
//!
//! Only an enum that every element has room for counts, since a block shrinks with no other.

use probe_alloc::wire::pattern::{PATTERN, PERIOD};

use super::elements::{Elements, variant_at};
use crate::collect::symbolize::layout::{Container, Enum, Part, Shape};
use crate::profile::EnumValues;

struct Counter<'a> {
    bytes: &'a [u8],
    /// No value lies at or beyond this offset.
    end: u64,
    /// The slots of a tree's node are `MaybeUninit`s that hold a value or the pattern. Others may hold anything.
    trusts_uninit: bool,
    counted: Vec<(&'a Enum, EnumValues)>,
    /// Some bytes were not a value of their type, so the block does not have that type.
    is_mistyped: bool,
}

/// Adds the enums in the first `end` bytes of a block to `all`.
pub fn count(elements: &Elements, bytes: &[u8], end: u64, all: &mut Vec<EnumValues>) {
    let parts = &elements.layout.parts;
    if parts.iter().all(|part| matches!(part.shape, Shape::Vector { .. } | Shape::Slice { .. })) {
        return;
    }
    let trusts_uninit = elements.container == Container::TreeNode;
    let mut counter = Counter { bytes, end, trusts_uninit, counted: Vec::new(), is_mistyped: false };
    elements.offsets(bytes.len()).for_each(|offset| counter.visit(parts, offset, true));
    for (_, values) in counter.counted.into_iter().filter(|_| !counter.is_mistyped) {
        match all.iter_mut().find(|known| known.is_of_same_type(&values)) {
            Some(known) => known.absorb(&values),
            None => all.push(values),
        }
    }
}

impl<'a> Counter<'a> {
    /// If the parts are not `present`, as inside a `None`, only their room is counted.
    fn visit(&mut self, parts: &'a [Part], start: u64, present: bool) {
        for part in parts {
            let offset = start.saturating_add(part.offset);
            match &part.shape {
                Shape::Enum(enum_) => self.visit_enum(enum_, offset, present),
                Shape::Array { element, count } => {
                    (0..*count)
                        .for_each(|at| self.visit(&element.parts, offset + at * element.bytes, present));
                }
                Shape::Uninit(value) if self.trusts_uninit => self.visit(&value.parts, offset, present),
                Shape::Uninit(_) | Shape::Vector { .. } | Shape::Slice { .. } => {}
            }
        }
    }

    fn visit_enum(&mut self, enum_: &'a Enum, offset: u64, present: bool) {
        let is_written =
            |at: u64| self.bytes.get(at as usize).is_some_and(|&it| it != PATTERN[at as usize % PERIOD]);
        let present = present && offset < self.end && (offset..offset + enum_.bytes).any(is_written);
        let variant = present.then(|| variant_at(enum_, self.bytes, offset)).flatten();
        self.is_mistyped |= present && variant.is_none();
        if let Some(empty) = &enum_.boxable {
            let at =
                self.counted.iter().position(|(known, _)| std::ptr::eq(*known, enum_)).unwrap_or_else(|| {
                    self.counted.push((enum_, empty.clone()));
                    self.counted.len() - 1
                });
            let values = &mut self.counted[at].1;
            (values.slots, values.values) = (values.slots + 1, values.values + u64::from(present));
            variant.and_then(|it| it.rank).into_iter().for_each(|rank| values.largest[rank].values += 1);
        } else if enum_.is_option {
            for some in &enum_.variants {
                self.visit(&some.parts, offset, variant.is_some_and(|it| std::ptr::eq(it, some)));
            }
        }
    }
}
