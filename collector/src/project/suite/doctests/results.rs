//! Turns rustdoc's report on the stubs into the list of doctests to run.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::compiler::{CHECKSUM, MARKER, PROGRAM, WAS_RUN};
use crate::profile::{Note, NoteKind, Status, TestKey};
use crate::project::suite::case::{Case, Plan, Run};
use crate::project::suite::harness::Harness;
use crate::project::suite::launch::Launch;
use crate::support::elf::Elf;

const ONLY_COMPILED: &str = "It is only compiled, as `no_run` or `compile_fail` asks, and passed.";
const NOT_COMPILED: &str = "It did not compile as it should.";
/// rustdoc says this only when it is allowed unstable flags.
const WRONG_ERROR_CODE: &str = "Some expected error codes were not found";

/// A line of libtest's JSON.
#[derive(Deserialize)]
struct Event {
    r#type: String,
    event: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    stdout: String,
}

fn plan(event: &Event, launch: &Launch, all: &Path, checks_codes: bool) -> Result<Plan> {
    let folder = event.stdout.lines().find_map(|line| line.strip_prefix(MARKER)).map(|name| all.join(name));
    if let Some(folder) = folder.filter(|folder| folder.join(WAS_RUN).exists()) {
        let mut launch = launch.clone();
        launch.program = folder.join(PROGRAM);
        let harness = Harness::of_doctest(&Elf::open(&launch.program)?);
        return Ok(Plan::Run(Run {
            // The stub always succeeds, so rustdoc reports a failure only if it expected a panic.
            must_fail: event.event == "failed",
            body: std::fs::read_to_string(folder.join(CHECKSUM))?.parse().ok(),
            ..Run::new(Arc::new(launch), harness, Vec::new())
        }));
    }
    if event.event == "ok" || !checks_codes && event.stdout.contains(WRONG_ERROR_CODE) {
        let note = Some(NoteKind::OnlyCompiled.saying(ONLY_COMPILED));
        return Ok(Plan::Settled { status: Status::Ignored, note, output: String::new() });
    }
    let output = event.stdout.split_inclusive('\n').filter(|line| !line.starts_with(MARKER)).collect();
    Ok(Plan::Settled { status: Status::Failed, note: Some(Note::remark(NOT_COMPILED)), output })
}

/// Returns `None` if rustdoc's report is cut short. `launch` is the template for every doctest's launch.
pub fn cases(
    report: &str,
    key: &TestKey,
    launch: &Launch,
    all: &Path,
    checks_codes: bool,
    were_ignored: bool,
) -> Result<Option<Vec<Case>>> {
    let (mut cases, mut has_ended) = (Vec::new(), false);
    for event in report.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok()) {
        let key = TestKey { name: event.name.clone(), ..key.clone() };
        match (&*event.r#type, &*event.event) {
            ("suite", event) => has_ended = event != "started",
            ("test", "ignored") => cases.push(Case { key, is_ignored: true, plan: Plan::IGNORED }),
            ("test", "ok" | "failed") => {
                let plan = plan(&event, launch, all, checks_codes)?;
                cases.push(Case { key, is_ignored: were_ignored, plan });
            }
            _ => {}
        }
    }
    // A macro can give several doctests one name. Sorting by their code numbers them alike in every run.
    cases.sort_by_cached_key(|case| (case.key.name.clone(), case.run().map(|run| run.body)));
    for namesakes in cases.chunk_by_mut(|a, b| a.key == b.key) {
        for (number, case) in (1..).zip(namesakes).skip(1) {
            case.key.name += &format!(" #{number}");
        }
    }
    Ok(has_ended.then_some(cases))
}
