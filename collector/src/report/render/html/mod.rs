//! The self-contained HTML report: the files in `page/`, with the figures as JSON.

mod assemble;
mod comparison;
mod data;
mod figures;
mod findings;
mod history;
mod holders;
mod lines;
mod profile;
mod shrink;
mod tables;

use anyhow::Result;

pub use findings::{Budgets, Finding, Review, Spot};

use super::Request;
use crate::report::diff::Diff;

pub fn report(request: &Request) -> Result<Vec<u8>> {
    page(profile::report(request))
}

pub fn comparison(diff: &Diff, review: Review) -> Result<Vec<u8>> {
    page(comparison::report(diff, review))
}

fn page(mut report: data::PageData) -> Result<Vec<u8>> {
    shrink::to_fit(&mut report);
    assemble::page(&report)
}
