//! Advice, as text in the form of rustc's messages, or as JSON. The field names are a public contract.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::json::pretty;
use super::{Request, diagnostics};
use crate::profile::{Metric, Profile, Quality, Scope};
use crate::report::advice::{Advice, Advised, Advisor, Saving, SiteAdvice, Words};
use crate::report::select::{CallSite, Grouper, Grouping, SelectedTest, View};
use crate::support::text::{counted, printable};

/// How many call sites the text has, unless `--top` says otherwise.
const SITES_SHOWN: usize = 10;
const SITES_IN_SUMMARY: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// All of the advice, with every test that it was seen in
    Json,
    /// Cargo's JSON messages, for rust-analyzer and other editors
    Rustc,
    /// SARIF 2.1, for GitHub's code scanning
    Sarif,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    quality: Quality,
    warnings: &'a BTreeSet<String>,
    /// Whether the kinds that need `--inspect` were looked for.
    inspected: bool,
    /// The tests that ran, and were not recorded in enough detail for advice.
    unknown_tests: Vec<&'a str>,
    /// The figures of the selected calls.
    total: Saving,
    /// What all of the advice saves.
    saves: Saving,
    advice: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    kind: &'static str,
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
    call: Option<&'a str>,
    #[serde(rename = "type")]
    type_: Option<&'a str>,
    message: String,
    notes: Vec<String>,
    fix: String,
    seen: u64,
    blocks: u64,
    callers: &'a [String],
    saves: Saving,
    tests: &'a [&'a str],
}

fn entry<'a>(CallSite { key, function, .. }: &'a CallSite, advice: &'a Advice) -> Entry<'a> {
    let Words { message, notes, fix } = advice.words();
    Entry {
        kind: advice.kind.name(),
        file: key.file.as_deref(),
        line: key.line,
        function: function.as_deref(),
        call: key.call.as_deref(),
        type_: advice.type_.as_deref(),
        message,
        notes,
        fix,
        seen: advice.seen,
        blocks: advice.blocks,
        callers: &advice.callers,
        saves: advice.saves,
        tests: &advice.tests,
    }
}

/// The advice for the call sites of `tests`.
pub(super) fn find<'t>(
    view: &'t View,
    tests: impl IntoIterator<Item = &'t SelectedTest<'t>>,
    ranks_by: Option<Metric>,
) -> Advised<'t> {
    let (grouper, mut advisor) = (Grouper::new(view, Grouping::Line), Advisor::new(view.profile));
    advisor.ranks_by = ranks_by;
    advisor.advise(tests.into_iter().map(|test| grouper.group(test)))
}

/// The figures that savings are shares of, with the words for whose they are.
pub(super) fn whole<'t>(
    advised: &Advised,
    mut tests: impl Iterator<Item = &'t SelectedTest<'t>>,
) -> (Saving, &'static str) {
    (advised.whole, if tests.any(|test| test.scope() == Scope::Library) { "the library's" } else { "all" })
}

/// One call site: its simplest fix in full, and the others after it.
fn paragraph(
    SiteAdvice { site, advice, .. }: &SiteAdvice,
    profile: &Profile,
    whole: (Saving, &str),
) -> String {
    let number = site.key.line.unwrap_or(0);
    let margin = " ".repeat(number.to_string().len());
    let mut lines = Vec::new();
    for (index, advice) in advice.iter().enumerate() {
        let (Words { message, notes, fix }, kind) = (advice.words(), advice.kind.name());
        if index == 0 {
            lines.push(format!("advice[{kind}]: {message}"));
            lines.push(format!("{margin}--> {}", site.key.location().unwrap_or_default()));
            let excerpt = site.key.file.as_ref().and_then(|file| profile.excerpts.get(file)?.get(&number));
            if let Some(source) = excerpt {
                let source = format!("{number} | {}", source.trim_end().replace('\t', "    "));
                lines.extend([format!("{margin} |"), source, format!("{margin} |")]);
            }
        } else {
            lines.push(format!("{margin} or advice[{kind}]: {message}"));
        }
        let saves = format!("that saves {}", advice.saves.phrase(Some(whole)));
        let facts = advice.condition().into_iter().chain(notes).chain([
            advice.extent(),
            format!("help: {fix}"),
            saves,
        ]);
        lines.extend(facts.map(|fact| format!("{margin} = {fact}")));
    }
    lines.iter().map(|line| format!("{}\n", printable(line))).chain(["\n".to_owned()]).collect()
}

pub(super) fn total(advised: &Advised, whole: (Saving, &str)) -> String {
    let sites = counted(advised.sites.len() as u64, "call site");
    format!("Advice for {sites} saves {} in all", advised.saves.phrase(Some(whole)))
}

/// `workspace` is the path from the repository's root to the workspace. Only SARIF needs it.
pub fn report(
    request: &Request,
    ranks_by: Option<Metric>,
    format: Format,
    workspace: &Path,
) -> Result<Vec<u8>> {
    let (ran, profile) = (request.ran(), request.view.profile);
    let advised = find(&request.view, ran.iter().copied(), ranks_by);
    let unknown_tests = ran.iter().filter(|test| !Advisor::can_judge(test.coverage));
    let unknown_tests = Vec::from_iter(unknown_tests.map(|test| &*test.label));
    let inspected = ran.iter().any(|test| test.coverage.contents);
    let shown = &advised.sites[..advised.sites.len().min(request.top.unwrap_or(usize::MAX))];
    if format == Format::Rustc {
        return Ok(diagnostics::rustc(shown, profile));
    } else if format == Format::Sarif {
        return diagnostics::sarif(shown, profile, workspace);
    } else if format == Format::Json {
        return pretty(&Document {
            quality: profile.recording.overall_quality(),
            warnings: &request.profile.warnings,
            inspected,
            unknown_tests,
            total: advised.whole,
            saves: advised.saves,
            advice: shown
                .iter()
                .flat_map(|it| it.advice.iter().map(|advice| entry(&it.site, advice)))
                .collect(),
        });
    }

    let (most, whole) = (request.top.unwrap_or(SITES_SHOWN), whole(&advised, ran.iter().copied()));
    let mut text = String::from_iter(advised.sites.iter().take(most).map(|it| paragraph(it, profile, whole)));
    let _ = match advised.sites.len() {
        0 => writeln!(text, "No advice: the run shows no change that would save enough."),
        all if all > most => writeln!(text, "{}; --top {all} shows the rest.", total(&advised, whole)),
        _ => writeln!(text, "{}.", total(&advised, whole)),
    };
    let mut notes = request.profile.notes();
    if !unknown_tests.is_empty() {
        let tests = counted(unknown_tests.len() as u64, "test");
        notes.push(format!("{tests} left out: advice needs every call, with its size, and every free"));
    }
    if !inspected {
        let how = request.why_not_inspected();
        notes.push(format!(
            "this profile can show only `reuse`, `reserve` and `inline`; for the other kinds, {how}"
        ));
    }
    if !advised.sites.is_empty() {
        notes.push(
            "advice speaks only of what this run did, so check it against your other inputs".to_owned(),
        );
    }
    text.extend(notes.iter().map(|note| format!("note: {}\n", printable(note))));
    Ok(text.into_bytes())
}

/// The best few pieces of advice, for the end of `test`. It is empty if there is none.
pub(super) fn summary(advised: &Advised, whole: (Saving, &str)) -> String {
    if advised.sites.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{}; see `alloc-flame advise`:\n", total(advised, whole));
    for SiteAdvice { site, advice, .. } in advised.sites.iter().take(SITES_IN_SUMMARY) {
        let Some(best) = advice.iter().rev().max_by_key(|advice| advice.saves) else { continue };
        let (place, kind) = (site.key.location().unwrap_or_default(), best.kind.name());
        let _ =
            writeln!(text, "  {}", printable(&format!("{place}  advice[{kind}]: {}", best.words().message)));
    }
    text
}

/// The library's calls are the ones worth advice, if the profile knows of any.
pub fn default_scope(profile: &Profile) -> Scope {
    let has_library =
        profile.tests.iter().any(|test| test.knows_library && test.sites.iter().any(|site| site.library));
    if has_library { Scope::Library } else { Scope::All }
}
