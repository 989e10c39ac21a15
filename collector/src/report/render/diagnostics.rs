//! Advice for other tools to show at its lines: as cargo's JSON messages for an editor, or as SARIF for code
//! scanning.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::json::pretty;
use crate::profile::{Profile, TestKey};
use crate::report::advice::{Advice, SiteAdvice};
use crate::support::text::printable;

/// The characters of a path that a URI must spell out.
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// One piece of advice at its line.
struct Mark<'a> {
    advice: &'a Advice<'a>,
    file: &'a str,
    line: u32,
    source: Option<&'a str>,
}

impl Mark<'_> {
    /// The columns of the line's code, in characters from 1. The second is past its end.
    fn columns(&self) -> [usize; 2] {
        let source = self.source.unwrap_or_default().trim_end();
        let end = source.chars().count() + 1;
        [end - source.trim_start().chars().count(), end]
    }

    /// What the advice rests on, and what it saves.
    fn facts(&self) -> Vec<String> {
        let (advice, saves) = (self.advice, format!("the fix saves {}", self.advice.saves.phrase(None)));
        advice.condition().into_iter().chain(advice.words().notes).chain([advice.extent(), saves]).collect()
    }
}

/// Advice without a line cannot be marked, and is left out.
fn marks<'a>(sites: &'a [SiteAdvice], profile: &'a Profile) -> impl Iterator<Item = Mark<'a>> {
    let pieces = sites.iter().flat_map(|it| it.advice.iter().map(move |advice| (&it.site.key, advice)));
    pieces.filter_map(|(key, advice)| {
        let (file, line) = (key.file.as_ref()?, key.line?);
        let source = profile.excerpts.get(file).and_then(|lines| lines.get(&line)).map(String::as_str);
        Some(Mark { advice, file, line, source })
    })
}

fn diagnostic(level: &str, message: &str) -> Value {
    let message = printable(message);
    json!({ "message": message, "code": null, "level": level, "spans": [], "children": [], "rendered": null })
}

/// A profile does not have byte offsets, so those are 0. Editors go by the line and the columns.
fn span(mark: &Mark) -> Value {
    let [start, end] = mark.columns();
    let text =
        mark.source.map(|text| json!({ "text": text, "highlight_start": start, "highlight_end": end }));
    json!({
        "file_name": mark.file, "byte_start": 0, "byte_end": 0,
        "line_start": mark.line, "line_end": mark.line, "column_start": start, "column_end": end,
        "is_primary": true, "text": Vec::from_iter(text), "label": null,
        "suggested_replacement": null, "suggestion_applicability": null, "expansion": null,
    })
}

/// `key` is that of a test, whose package and target the message is filed under.
fn compiler_message(mark: &Mark, key: &TestKey) -> Value {
    let (words, facts) = (mark.advice.words(), mark.facts());
    let (kind, place) =
        (mark.advice.kind.name(), format!("{}:{}:{}", mark.file, mark.line, mark.columns()[0]));
    let lines = [format!("warning[{kind}]: {}", words.message), format!(" --> {place}")];
    let lines = lines.into_iter().chain(facts.iter().map(|it| format!("  = note: {it}")));
    let lines = lines.chain([format!("  = help: {}", words.fix), String::new()]);
    let children = facts.iter().map(|fact| diagnostic("note", fact)).chain([diagnostic("help", &words.fix)]);

    let mut message = diagnostic("warning", &words.message);
    message["$message_type"] = "diagnostic".into();
    message["code"] = json!({ "code": format!("alloc_flame::{kind}"), "explanation": null });
    message["spans"] = json!([span(mark)]);
    message["children"] = children.collect();
    message["rendered"] = String::from_iter(lines.map(|line| format!("{}\n", printable(&line)))).into();
    let name = key.binary.as_deref().unwrap_or(&key.name);
    json!({
        "reason": "compiler-message",
        "package_id": key.package.as_deref().unwrap_or(name),
        "target": {
            "kind": [key.kind.as_deref().unwrap_or("bin")], "crate_types": ["bin"], "name": name, "src_path": mark.file,
        },
        "message": message,
    })
}

/// One message a line, as `cargo check --message-format=json` prints them.
pub fn rustc(sites: &[SiteAdvice], profile: &Profile) -> Vec<u8> {
    let key = profile.tests.first().map(|test| test.key.clone()).unwrap_or_default();
    String::from_iter(marks(sites, profile).map(|mark| format!("{}\n", compiler_message(&mark, &key))))
        .into_bytes()
}

fn sarif_result(mark: &Mark, workspace: &Path) -> Value {
    let words = mark.advice.words();
    let text = [vec![words.message], mark.facts(), vec![format!("help: {}", words.fix)]].concat().join("; ");
    // In SARIF's messages, brackets make a link and braces a placeholder.
    let text = printable(&text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    let text = text.replace('{', "{{").replace('}', "}}");
    let path = workspace.join(mark.file);
    let uri = utf8_percent_encode(&path.to_string_lossy(), ESCAPED_IN_URI).to_string();
    let mut region = json!({ "startLine": mark.line });
    if let (Some(_), [start, end]) = (mark.source, mark.columns()) {
        (region["startColumn"], region["endColumn"]) = (start.into(), end.into());
    }
    json!({
        "ruleId": mark.advice.kind.name(),
        "level": "note",
        "message": { "text": text },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": region } }],
        "properties": { "saves": mark.advice.saves },
    })
}

/// Code scanning takes paths from the repository's root, and `workspace` is the workspace's path from there.
pub fn sarif(sites: &[SiteAdvice], profile: &Profile, workspace: &Path) -> Result<Vec<u8>> {
    let kinds = BTreeSet::from_iter(marks(sites, profile).map(|mark| mark.advice.kind.name()));
    let rule =
        |kind| json!({ "id": kind, "shortDescription": { "text": format!("Avoidable allocation: {kind}") } });
    let rules = Vec::from_iter(kinds.into_iter().map(rule));
    pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "alloc-flame", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": Vec::from_iter(marks(sites, profile).map(|mark| sarif_result(&mark, workspace))),
        }],
    }))
}
