//! Heap errors as text, and as part of a test's JSON, whose field names are a public contract.

use std::fmt::Write;

use serde::Serialize;

use crate::profile::{ErrorKind, Layout, Profile, Test};
use crate::report::select::errors::{self, ErrorStack, LineError};
use crate::report::select::wording::{first_few, plain};
use crate::report::select::{Detail, View};
use crate::support::text::counted;

const FRAMES_SHOWN: usize = 6;
const ERRORS_SHOWN: usize = 20;

/// `in a, b, c and 7 more`.
pub fn in_tests(labels: &[&str], quote: fn(&str) -> String) -> String {
    format!("in {}", first_few(labels, |label| quote(label)))
}

/// The heading of one of an error's stacks, and a line for each frame, innermost first.
pub fn stack_lines(stack: &ErrorStack) -> (String, Vec<String>) {
    let line = |(name, frame): &(_, &crate::profile::Frame)| {
        plain(&format!("{name}{}", frame.location().map(|at| format!("  {at}")).unwrap_or_default()))
    };
    // Enough frames are shown to reach the line that the heading names, however deep in a dependency the
    // stack ends.
    let named = stack.frames.iter().position(|(_, frame)| Some(*frame) == stack.place).unwrap_or(0);
    let shown = FRAMES_SHOWN.max(named + 1);
    let more = stack.frames.len().checked_sub(shown).filter(|&more| more > 0);
    let more = more.map(|more| format!("and {}", counted(more as u64, "more frame")));
    (
        plain(&format!("{} at {}", stack.verb, stack.location())),
        stack.frames.iter().take(shown).map(line).chain(more).collect(),
    )
}

/// The errors as text, which is empty if there are none. Errors that were found without `--guard` are
/// warnings.
pub fn text(errors: &[(LineError, Vec<&str>)], are_warnings: bool) -> String {
    let mut text = String::new();
    for (error, labels) in errors.iter().take(ERRORS_SHOWN) {
        let level = if are_warnings { "warning" } else { "error" };
        let _ = writeln!(text, "\n{level}: {}\n  {}", error.sentence(plain), in_tests(labels, plain));
        for (heading, frames) in error.stacks().map(stack_lines) {
            let _ = writeln!(text, "  {heading}");
            text.extend(frames.iter().map(|frame| format!("      {frame}\n")));
        }
    }
    if let Some(more @ 1..) = errors.len().checked_sub(ERRORS_SHOWN) {
        let _ = writeln!(
            text,
            "\nand {}; `render --format json` has all",
            counted(more as u64, "more heap error")
        );
    }
    if are_warnings && !errors.is_empty() {
        text.push_str("\n--guard finds more such errors, and gives all their stacks\n");
    }
    text
}

pub fn of_profile(profile: &Profile) -> String {
    text(&errors::of_profile(&View::new(profile, Detail::Trimmed)), !profile.fails_guard())
}

#[derive(Serialize)]
struct FrameEntry {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct StackEntry {
    file: Option<String>,
    line: Option<u32>,
    /// Innermost first.
    frames: Vec<FrameEntry>,
}

#[derive(Serialize)]
pub struct Entry {
    kind: ErrorKind,
    file: Option<String>,
    line: Option<u32>,
    count: u64,
    message: String,
    #[serde(rename = "type")]
    type_: Option<String>,
    size: Option<u64>,
    align: Option<u64>,
    freed_as: Option<Layout>,
    offsets: Option<(i64, i64)>,
    allocated: Option<StackEntry>,
    freed: Option<StackEntry>,
    culprit: Option<StackEntry>,
}

fn stack(stack: &ErrorStack) -> StackEntry {
    let frames = stack.frames.iter().map(|(name, frame)| FrameEntry {
        function: name.to_string(),
        file: frame.file.as_deref().map(Into::into),
        line: frame.line,
    });
    let place = stack.place;
    StackEntry {
        file: place.and_then(|frame| frame.file.as_deref()).map(Into::into),
        line: place.and_then(|frame| frame.line),
        frames: frames.collect(),
    }
}

/// A test's errors for JSON. `None` if the test ran without `--guard` and no error came to light.
pub fn json(test: &Test, profile: &Profile) -> Option<Vec<Entry>> {
    let entry = |error: LineError| Entry {
        kind: error.example.kind,
        file: error.place().and_then(|frame| frame.file.as_deref()).map(Into::into),
        line: error.place().and_then(|frame| frame.line),
        count: error.count,
        message: error.sentence(str::to_owned),
        type_: error.type_().map(Into::into),
        size: error.example.block.map(|block| block.size),
        align: error.example.block.and_then(|block| block.align),
        freed_as: error.example.freed_as,
        offsets: error.example.offsets,
        allocated: error.allocated.as_ref().map(stack),
        freed: error.freed.as_ref().map(stack),
        culprit: error.culprit.as_ref().map(stack),
    };
    let errors = errors::of_test(&View::new(profile, Detail::Trimmed), test);
    (test.is_guarded || !errors.is_empty()).then(|| errors.into_iter().map(entry).collect())
}
