//! What a reader must be told beside the figures.

use std::collections::BTreeMap;

use super::estimates;
use crate::profile::{Metric, NoteKind, Profile, Quality, Status, Test};
use crate::support::text::{counted, grouped};

pub const NO_SCOPE: &str = "the library scope is unknown";

pub const HEAP_ERRORS: &str = "heap errors";

fn quality_caveats(quality: Quality) -> Vec<String> {
    let mut caveats = Vec::new();
    match (quality.complete, quality.lost_events) {
        (_, Some(lost @ 1..)) => caveats.push(format!("incomplete: {} lost", counted(lost, "event"))),
        (Some(false), _) => caveats.push("incomplete".to_owned()),
        (None, _) => caveats.push("may be incomplete: this recording cannot show lost events".to_owned()),
        (Some(true), _) => {}
    }
    if quality.cut_stacks > 0 {
        caveats.push(format!("{} with a cut stack", counted(quality.cut_stacks, "event")));
    }
    if quality.duplicate_events > 0 {
        caveats.push(format!("{} dropped", counted(quality.duplicate_events, "duplicate event")));
    }
    caveats
}

/// Short phrases about the whole recording; empty when it is exact.
pub fn profile_caveats(profile: &Profile) -> Vec<String> {
    let mut caveats = quality_caveats(profile.recording.quality);
    caveats.extend(profile.recording.sample_bytes.map(estimates::caveat));
    let probes = &profile.recording.probes;
    if !probes.is_empty() && probes.iter().all(|probe| probe.ends_with("_locked")) {
        caveats.push("covers measurements only".to_owned());
    }
    caveats.extend(profile.recording.selection.iter().map(|calls| format!("covers only {calls}")));
    caveats.extend(profile.recording.period.iter().map(|time| format!("covers only {time}")));
    if let Some(partition) = &profile.recording.partition {
        caveats.push(format!("holds {} of the suite's {} partitions", partition.parts.len(), partition.of));
    }
    caveats
}

/// Says why the metric's figures are estimates, if those of some test are.
pub fn estimate<'a>(mut tests: impl Iterator<Item = &'a Test>, metric: Metric) -> Option<String> {
    let cause = if metric.is_timed() {
        "small blocks are sampled"
    } else if !metric.needs_inspection() {
        "blocks from before the attach are matched to sites by their size"
    } else {
        "zeros in a zeroed block count as never written"
    };
    let test = tests.find(|test| test.is_estimated(metric))?;
    estimates::explanation(test, metric)
        .or_else(|| Some(format!("{} is in part an estimate: {cause}", metric.name())))
}

/// Each cause for which `--inspect` lacks figures, once, with the entries that it hit.
pub fn inspection_caveats(profile: &Profile) -> Vec<String> {
    let mut hit: BTreeMap<&str, (&str, u64)> = BTreeMap::new();
    for test in &profile.tests {
        for note in test.notes.iter().filter(|note| note.kind == NoteKind::NotInspected) {
            hit.entry(&note.text).or_insert((&test.key.name, 0)).1 += 1;
        }
    }
    let sentence = |(note, (first, count))| match count {
        1 => format!("`{first}`: {note}"),
        _ => format!("`{first}` and {} more: {note}", grouped(count - 1)),
    };
    hit.into_iter().map(sentence).collect()
}

/// Short phrases about one test; empty when it passed and its figures are exact.
pub fn test_caveats(test: &Test) -> Vec<String> {
    let mut caveats = Vec::new();
    match test.status {
        Some(Status::Ignored) => return vec!["ignored".to_owned()],
        Some(status) if status.is_failure() => caveats.push(status.name().to_owned()),
        _ => {}
    }
    if !test.errors.is_empty() {
        caveats.push(HEAP_ERRORS.to_owned());
    }
    if !test.coverage.calls {
        caveats.push(if test.lacks_scope() { NO_SCOPE } else { "allocations could not be seen" }.to_owned());
        return caveats;
    }
    caveats.extend(quality_caveats(test.quality));
    if let Some(runs) = test.runs.as_ref().filter(|runs| runs.vary()) {
        let varying = [Metric::Calls, Metric::Bytes, Metric::Peak, Metric::Leaked]
            .into_iter()
            .find_map(|metric| Some((metric, runs.range(metric).filter(|(low, high)| low != high)?)));
        caveats.push(match varying {
            Some((metric, (low, high))) => {
                format!("unstable: {} {} to {}", metric.name(), grouped(low), grouped(high))
            }
            None => "unstable".to_owned(),
        });
    }
    caveats
}
