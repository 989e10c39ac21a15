//! Heap errors by the line that allocated the block, and the words for them.

use std::sync::Arc;

use super::{View, blame};
use crate::profile::{ErrorKind, Frame, FrameId, HeapError, Layout, Origin, Site, Test};
use crate::support::text::{counted, grouped};

/// One of an error's stacks.
pub struct ErrorStack<'a> {
    /// What happened to the block at this stack, such as `allocated`.
    pub verb: &'static str,
    /// The frame that reports name for this stack.
    pub place: Option<&'a Frame>,
    /// The trimmed frames, innermost first, each with the name to show.
    pub frames: Vec<(Arc<str>, &'a Frame)>,
}

impl ErrorStack<'_> {
    /// `src/lib.rs:4`, or else the function.
    pub fn location(&self) -> String {
        let place = self.place.map(|frame| frame.location().unwrap_or_else(|| frame.function.to_string()));
        place.unwrap_or_else(|| "an unknown place".into())
    }
}

/// The errors of one kind in the blocks of one line.
pub struct LineError<'a> {
    /// The first such error whose culprit is known, or else the very first.
    pub example: &'a HeapError,
    pub count: u64,
    pub allocated: Option<ErrorStack<'a>>,
    pub freed: Option<ErrorStack<'a>>,
    pub culprit: Option<ErrorStack<'a>>,
}

fn stack<'a>(
    view: &View<'a>,
    verb: &'static str,
    site: &Site,
    pick: fn(&View, &[FrameId]) -> Option<usize>,
) -> ErrorStack<'a> {
    let ids = view.frame_ids(site.stack);
    let place = pick(view, &ids).map(|at| view.frame(ids[at]));
    // The stack of a fault ends in the kernel's signal trampoline, which says nothing about the error.
    let frames = ids.into_iter().rev().map(|id| (view.name(id), view.frame(id)));
    let frames = frames.skip_while(|(name, frame)| frame.origin == Origin::System && name.starts_with('['));
    ErrorStack { verb, place, frames: frames.collect() }
}

fn bytes((first, last): (i64, i64), side: &str) -> String {
    let offsets =
        if first == last { format!("offset {first}") } else { format!("offsets {first} to {last}") };
    format!("{} written {side} ({offsets})", counted(last.abs_diff(first).saturating_add(1), "byte"))
}

fn layout(Layout { size, align }: Layout) -> String {
    let align = align.map(|align| format!(" and alignment {}", grouped(align)));
    format!("size {}{}", grouped(size), align.unwrap_or_default())
}

impl<'a> LineError<'a> {
    fn new(view: &View<'a>, error: &'a HeapError) -> Self {
        let culprit_verb = match error.kind {
            kind if kind.is_write() => "written",
            ErrorKind::DoubleFree => "freed again",
            _ => "freed",
        };
        // A write is the fault of the code that makes it, even in a dependency.
        let pick_culprit = if error.kind.is_write() { blame::innermost_code } else { blame::user_code };
        Self {
            example: error,
            count: error.count,
            allocated: error.allocated.as_ref().map(|site| stack(view, "allocated", site, blame::user_code)),
            freed: error.freed.as_ref().map(|site| stack(view, "freed", site, blame::user_code)),
            culprit: error.culprit.as_ref().map(|site| stack(view, culprit_verb, site, pick_culprit)),
        }
    }

    /// The call site that allocated the block, or the bad free of a pointer to none.
    pub fn place(&self) -> Option<&'a Frame> {
        self.allocated.as_ref().or(self.culprit.as_ref())?.place
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let key =
            |it: &Self| it.place().map(|at| (&at.file, at.line, at.line.is_none().then_some(&at.function)));
        self.example.kind == other.example.kind && key(self) == key(other)
    }

    /// The error's stacks, with the most telling one first.
    pub fn stacks(&self) -> impl Iterator<Item = &ErrorStack<'a>> {
        [&self.culprit, &self.freed, &self.allocated].into_iter().flatten()
    }

    pub fn type_(&self) -> Option<&'a str> {
        self.example.allocated.as_ref()?.type_.as_deref()
    }

    /// `overrun at lib.c:9: a Vec<u8> of 10 bytes from src/lib.rs:4 had 1 byte written past its end (offset 10)`.
    pub fn sentence(&self, quote: fn(&str) -> String) -> String {
        let HeapError { kind, block, freed_as, offsets, .. } = *self.example;
        let subject = self.allocated.as_ref().map(|allocated| {
            let size = block.map(|block| format!(" of {}", counted(block.size, "byte"))).unwrap_or_default();
            let noun = self.type_().map_or_else(|| "block".into(), quote);
            format!("the {noun}{size} from {}", quote(&allocated.location()))
        });
        let (is_known, subject) = (subject.is_some(), subject.unwrap_or_else(|| "a block".into()));
        let hit = |side| offsets.map(|offsets| bytes(offsets, side)).unwrap_or_default();
        let what = match kind {
            ErrorKind::Overrun => format!("{subject} had {}", hit("past its end")),
            ErrorKind::Underrun => format!("{subject} had {}", hit("before its start")),
            ErrorKind::WriteAfterFree => format!("{subject} had {}", hit("after its free")),
            ErrorKind::DoubleFree => format!("{subject} was freed twice"),
            ErrorKind::InvalidFree => match offsets.filter(|_| is_known) {
                Some((offset, _)) => {
                    format!("the pointer is {} into {subject}", counted(offset.unsigned_abs(), "byte"))
                }
                None => "the pointer is not that of any block".into(),
            },
            ErrorKind::WrongLayout => {
                let align =
                    block.and_then(|block| block.align).map(|align| format!(" has alignment {align}, and"));
                format!(
                    "{subject}{} was given back with {}",
                    align.unwrap_or_default(),
                    freed_as.map(layout).unwrap_or_default()
                )
            }
            ErrorKind::WrongAllocator if block.is_some_and(|block| block.align.is_some()) => {
                format!("{subject} came from Rust's allocator, and was given to C's")
            }
            ErrorKind::WrongAllocator => {
                format!("{subject} came from C's allocator, and was given to Rust's")
            }
        };
        let at = self.culprit.as_ref().map(|culprit| format!(" at {}", quote(&culprit.location())));
        let times = (self.count > 1).then(|| format!("; {} times", grouped(self.count)));
        format!("{}{}: {what}{}", kind.phrase(), at.unwrap_or_default(), times.unwrap_or_default())
    }
}

/// The errors of several tests, with like ones merged. Each comes with the labels of the tests that have it.
pub fn across<'a, 't>(
    view: &View<'a>,
    tests: impl IntoIterator<Item = (&'t str, &'a Test)>,
) -> Vec<(LineError<'a>, Vec<&'t str>)> {
    let mut all: Vec<(LineError, Vec<&str>)> = Vec::new();
    for (label, error) in
        tests.into_iter().flat_map(|(label, test)| test.errors.iter().map(move |it| (label, it)))
    {
        let error = LineError::new(view, error);
        let Some((known, labels)) = all.iter_mut().find(|(known, _)| known.is_like(&error)) else {
            all.push((error, vec![label]));
            continue;
        };
        let count = known.count.saturating_add(error.count);
        if known.culprit.is_none() && error.culprit.is_some() {
            *known = error;
        }
        known.count = count;
        labels.extend((labels.last() != Some(&label)).then_some(label));
    }
    all
}

pub fn of_test<'a>(view: &View<'a>, test: &'a Test) -> Vec<LineError<'a>> {
    across(view, [("", test)]).into_iter().map(|(error, _)| error).collect()
}

/// The errors of all the profile's tests.
pub fn of_profile<'a>(view: &View<'a>) -> Vec<(LineError<'a>, Vec<&'a str>)> {
    across(view, view.profile.tests.iter().map(|test| (test.key.name.as_str(), test)))
}
