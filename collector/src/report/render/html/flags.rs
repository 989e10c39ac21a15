//! The facts about a test that a page shows as badges. Their words and colours are in `page/widgets.js`.

use serde::Serialize;

use crate::profile::{Status, Test};
use crate::report::diff::Change;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    Changed,
    Unchanged,
    Added,
    Removed,
    OverBudget,
    Ignored,
    Failed,
    Flaky,
    HeapErrors,
    NotMeasured,
    Incomplete,
    Sampled,
    CutStacks,
    Unstable,
    Unexplained,
    MapsMemory,
}

impl Flag {
    pub fn of_change(change: Change) -> Self {
        match change {
            Change::Changed => Self::Changed,
            Change::Unchanged => Self::Unchanged,
            Change::Unstable => Self::Unstable,
            Change::Added => Self::Added,
            Change::Removed => Self::Removed,
            Change::Failed => Self::Failed,
            Change::Ignored => Self::Ignored,
            Change::Incomplete => Self::Incomplete,
        }
    }

    pub fn of_test(test: &Test) -> Vec<Self> {
        if test.status == Some(Status::Ignored) {
            return vec![Self::Ignored];
        }
        let quality = test.quality;
        let flags = [
            (Self::Failed, test.status.is_some_and(Status::is_failure)),
            (Self::Flaky, test.flaky),
            (Self::HeapErrors, !test.errors.is_empty()),
            (Self::NotMeasured, !test.coverage.calls),
            (Self::Incomplete, quality.complete == Some(false) || quality.lost_events > Some(0)),
            (Self::Sampled, test.coverage.sample_bytes.is_some()),
            (Self::CutStacks, quality.cut_stacks > 0),
            (Self::Unstable, test.runs.as_ref().is_some_and(|runs| runs.vary())),
            (Self::Unexplained, test.unexplained.is_some_and(|it| it.bytes > 0)),
            (Self::MapsMemory, test.maps_memory()),
        ];
        flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag)).collect()
    }
}
