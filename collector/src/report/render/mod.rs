//! Profiles as files that people and other tools read. Each format returns its bytes.
//!
//! A `request` goes to the module of its `format`, once or, through `files`, for each test.
//! `change` does the same for a diff, `sites` for a ranking of call sites, `advice` for their fixes, and `why` for holders.
//! `diagnostics` gives advice to editors and code scanning, and `log` shows a range of commits. `terminal` draws a program that is still running.

pub mod advice;
pub mod change;
mod diagnostics;
pub mod errors;
mod files;
mod folded;
mod format;
mod html;
pub mod json;
pub mod log;
mod over_time;
mod pprof;
mod prune;
mod request;
pub mod sites;
mod svg;
mod table;
pub mod terminal;
mod text;
pub mod why;

use anyhow::Result;

pub use files::{emit, update_flamegraphs, write_per_test};
pub use format::Format;
pub use html::page_and_advice;
pub use pprof::scrape;
pub use request::Request;
pub use text::summary;

pub fn render(request: &Request, format: Format) -> Result<Vec<u8>> {
    match format {
        Format::Svg => svg::flamegraph(request)?.draw(),
        Format::Html => Ok(page_and_advice(request)?.0),
        Format::Folded => {
            let mut text = Vec::new();
            folded::write(request, &mut text)?;
            Ok(text)
        }
        Format::Json => json::report(request),
        Format::Text => Ok(text::report(request).into_bytes()),
        Format::Pprof => pprof::export(request, 0),
    }
}
