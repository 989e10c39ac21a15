//! Why a test lacks a figure, and how to get it.

use super::{Caveat, NO_HISTORY, SelectedTest};
use crate::profile::{Metric, NoteKind};
use crate::support::text::printable;

pub const USE_INSPECT: &str = "record it with --inspect";

/// What the recording noted about the figures of `--inspect` that the test lacks.
pub fn not_inspected(test: &SelectedTest) -> Option<String> {
    let note = test.notes.iter().find(|note| note.kind == NoteKind::NotInspected)?;
    Some(printable(note.text.trim_end_matches('.')).into_owned())
}

/// The words that follow "unknown:". The test must not know `metric`.
pub fn why_unknown(test: &SelectedTest, metric: Metric) -> String {
    let coverage = test.coverage;
    let reason = if !test.ran() {
        "the test did not run"
    } else if !coverage.calls {
        return if test.lacks_scope() { Caveat::NoScope } else { Caveat::Unseen }.to_string();
    } else if metric.is_timed() && coverage.contents {
        "no run could be cut into windows, or /proc/PID/clear_refs is missing. A test with a harness of its own must work for a tenth of a second or more"
    } else if metric == Metric::Temporary && coverage.sample_bytes.is_some() {
        "it takes every call, so record without --sample"
    } else if metric.needs_history() {
        NO_HISTORY
    } else if metric.needs_inspection() {
        return not_inspected(test).unwrap_or_else(|| USE_INSPECT.to_owned());
    } else if !coverage.sizes && metric != Metric::Frees {
        "the recorded events carry no sizes. Use `--metric calls`, or record probe-alloc's probes and keep their arguments (`trace` in `perf script -F`)"
    } else {
        "no free was recorded. Use `--metric calls`, or record the dealloc probes too"
    };
    reason.to_owned()
}
