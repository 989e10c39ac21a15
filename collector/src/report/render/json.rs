//! Each test's totals as JSON. The field names are a public contract.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::Request;
use crate::profile::{Hook, Quality, Runs, Source, Status, Test, TestKey, Totals};

/// A test as `render` and `diff` print it.
#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    key: &'a TestKey,
    status: Option<Status>,
    #[serde(flatten)]
    totals: Totals,
    #[serde(flatten)]
    quality: Quality,
    hook: Option<Hook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<&'a Runs>,
    notes: &'a [String],
}

impl<'a> Entry<'a> {
    pub fn new(test: &'a Test) -> Self {
        Self {
            key: &test.key,
            status: test.status,
            totals: test.totals(),
            quality: test.quality,
            hook: test.hook,
            runs: test.runs.as_ref(),
            notes: &test.notes,
        }
    }
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    quality: Quality,
    source: Source,
    probes: &'a BTreeSet<String>,
    warnings: &'a BTreeSet<String>,
    tests: Vec<Entry<'a>>,
}

pub fn pretty(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub(super) fn report(request: &Request) -> Result<Vec<u8>> {
    let recording = &request.view.profile.recording;
    pretty(&Report {
        quality: recording.quality,
        source: recording.source,
        probes: &recording.probes,
        warnings: &recording.warnings,
        tests: request.tests.iter().map(|entry| Entry::new(entry.test)).collect(),
    })
}
