//! The self-contained HTML report: the files in `page/`, with the figures as JSON.
//!
//! `profile` and `comparison` fill in the page's `data`. Its lists of `rows` come from `sites`, `calls` and `causes`,
//! its flamegraphs from `stacks`, and its first sentences from `attention`. `shrink` keeps the data small, and
//! `assemble` writes the file.

mod advice;
mod assemble;
mod attention;
mod calls;
mod causes;
mod comparison;
mod data;
mod findings;
mod flags;
mod history;
mod holders;
mod profile;
mod rows;
mod shrink;
mod sites;
mod stacks;

use anyhow::Result;

pub use findings::{Budgets, Finding, Review, SourceLine};

use super::Request;
use crate::report::diff::Diff;
use shrink::PART_BYTES;

/// The page, and the best of its advice as text for the terminal.
pub fn page_and_advice(request: &Request) -> Result<(Vec<u8>, String)> {
    let page = profile::page(request, PART_BYTES);
    Ok((assemble::page(&page)?, page.advice.summary))
}

pub fn comparison(diff: &Diff, review: Review) -> Result<Vec<u8>> {
    assemble::page(&comparison::page(diff, review, PART_BYTES))
}
