//! A diff, and the verdict of its budgets, as people and other tools read them.
//!
//! Each format has a file. `headline` and `phrases` hold the wording that they share, `tree` the call tree of
//! a change, and `document` fits Markdown into a size limit.

pub mod annotations;
mod document;
mod headline;
mod json;
mod junit;
mod markdown;
mod page;
mod phrases;
mod svg;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use anyhow::Result;

pub(super) use headline::counts;
pub(super) use json::SharedCauseEntry;
pub use junit::junit;
pub use markdown::{COMMENT_BYTES, SUMMARY_BYTES, code, heading, markdown, prose};
pub(super) use phrases::signed;
pub use svg::graph;
pub use text::budgets;

use crate::report::budget::Verdict;
use crate::report::diff::Diff;

const HOW_TO_ACCEPT: &str = "\nIf this growth is intended, run `alloc-flame accept` after `alloc-flame test --base`, \
    and commit the file that it writes.\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For a pull request; it fits a GitHub comment
    Markdown,
    /// Totals, and every test and cause
    Json,
    /// A self-contained report
    Html,
    /// A differential flamegraph
    Svg,
}

impl Format {
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "md" | "markdown" => Self::Markdown,
            "json" => Self::Json,
            "html" | "htm" => Self::Html,
            "svg" => Self::Svg,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct DiffReport<'a> {
    pub diff: &'a Diff<'a>,
    /// This is `None` if there are no budgets.
    pub verdict: Option<&'a Verdict>,
}

impl DiffReport<'_> {
    /// `top` limits the lists of the text and the JSON.
    pub fn render(self, format: Format, top: Option<usize>) -> Result<Vec<u8>> {
        match format {
            Format::Text => Ok(self.text(top, None)),
            Format::Markdown => {
                let can_accept = self.verdict.is_some_and(Verdict::has_growth_to_accept);
                Ok(markdown(self, if can_accept { HOW_TO_ACCEPT } else { "" }, COMMENT_BYTES).into_bytes())
            }
            Format::Json => json::report(self, top),
            Format::Html => super::html::comparison(self.diff, page::review(self)),
            Format::Svg => graph(self.diff, None, None),
        }
    }

    /// The text fits a screen, unless `top` asks for a number of entries under each heading.
    pub fn text(self, top: Option<usize>, how_to_accept: Option<&str>) -> Vec<u8> {
        text::report(self, top, how_to_accept).into_bytes()
    }

    fn warnings(&self) -> impl Iterator<Item = &String> {
        self.diff.warnings.iter().chain(self.verdict.iter().flat_map(|verdict| &verdict.warnings))
    }
}
