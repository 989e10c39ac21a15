//! The self-contained HTML report.

use anyhow::{Result, bail};

use super::Request;
use crate::diff::Diff;

pub fn report(_request: &Request) -> Result<Vec<u8>> {
    bail!("the HTML report is not built yet")
}

pub fn comparison(_diff: &Diff) -> Result<Vec<u8>> {
    bail!("the HTML report is not built yet")
}
