//! Export to pprof.

use anyhow::{Result, bail};

use super::Request;

pub(super) fn export(_request: &Request) -> Result<Vec<u8>> {
    bail!("the pprof export is not built yet")
}
