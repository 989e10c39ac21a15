//! Joins the template, the styles, the scripts and the data into one file.

use anyhow::{Context, Result};

use super::data::PageData;

const TEMPLATE: &str = include_str!("page/index.html");
const STYLES: [&str; 7] = [
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
    include_str!("page/lists.css"),
    include_str!("page/sites.css"),
    include_str!("page/flame.css"),
    include_str!("page/graphs.css"),
    include_str!("page/history.css"),
];
/// Each after those that it imports. They end up in one scope, so no two may declare the same name.
const SCRIPTS: [&str; 24] = [
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/visit.js"),
    include_str!("page/route.js"),
    include_str!("page/widgets.js"),
    include_str!("page/scope.js"),
    include_str!("page/tree.js"),
    include_str!("page/find.js"),
    include_str!("page/flamegraph.js"),
    include_str!("page/flame-panel.js"),
    include_str!("page/timeline.js"),
    include_str!("page/history.js"),
    include_str!("page/narrowing.js"),
    include_str!("page/site-lists.js"),
    include_str!("page/site-details.js"),
    include_str!("page/sites.js"),
    include_str!("page/findings.js"),
    include_str!("page/holders.js"),
    include_str!("page/test-table.js"),
    include_str!("page/errors.js"),
    include_str!("page/overview.js"),
    include_str!("page/test-page.js"),
    include_str!("page/main.js"),
];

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
    for part in [between].into_iter().chain(SCRIPTS.map(without_imports)).chain([end]) {
        page.extend_from_slice(part.as_bytes());
    }
    Ok(page)
}
