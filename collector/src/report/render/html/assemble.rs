//! Joins the template, the styles, the scripts and the data into one file.

use anyhow::{Context, Result};

use super::data::PageData;

/// The texts of these files in `page/`.
macro_rules! page_files {
    ($($name:literal)*) => { &[$(include_str!(concat!("page/", $name))),*] };
}

const TEMPLATE: &str = include_str!("page/index.html");
const STYLES: &[&str] = page_files! {
    "theme.css" "layout.css" "lists.css" "sites.css" "flame.css" "graphs.css" "history.css"
};
/// A script comes after those that it imports. They end up in one scope, so no two may declare the same name.
const SCRIPTS: &[&str] = page_files! {
    "data.js" "dom.js" "format.js" "visit.js" "route.js" "widgets.js" "scope.js" "tree.js" "find.js"
    "flamegraph.js" "flame-panel.js" "timeline.js" "history.js" "narrowing.js" "site-lists.js" "links.js"
    "advice.js" "site-details.js" "site-rows.js" "sites.js" "findings.js" "holders.js" "test-table.js" "errors.js" "overview.js"
    "test-page.js" "main.js"
};

/// A module without the `import` statements at its start.
fn without_imports(script: &str) -> &str {
    let last = script.rfind("\nimport ").map_or("", |start| &script[start..]);
    last.split_once(';').map_or(script, |(_, body)| body)
}

/// JSON that cannot end its `<script>` element or open a comment in it.
fn push_json(page: &mut Vec<u8>, report: &PageData) -> Result<()> {
    let json = serde_json::to_vec(report)?;
    let mut start = 0;
    for at in memchr::memchr_iter(b'<', &json) {
        page.extend_from_slice(&json[start..at]);
        page.extend_from_slice(br"\u003c");
        start = at + 1;
    }
    page.extend_from_slice(&json[start..]);
    Ok(())
}

pub fn page(report: &PageData) -> Result<Vec<u8>> {
    let split = |text: &'static str, slot: &str| {
        text.split_once(slot).with_context(|| format!("the report's template lacks {slot}"))
    };
    let (head, rest) = split(TEMPLATE, "/* styles */")?;
    let (body, rest) = split(rest, "\"data\"")?;
    let (between, end) = split(rest, "/* scripts */")?;

    let mut page = [head, &STYLES.concat(), body].concat().into_bytes();
    push_json(&mut page, report)?;
    for part in [between].into_iter().chain(SCRIPTS.iter().copied().map(without_imports)).chain([end]) {
        page.extend_from_slice(part.as_bytes());
    }
    Ok(page)
}
