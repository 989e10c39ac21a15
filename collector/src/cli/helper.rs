//! `alloc-flame __trace-helper`: the part of the kernel backends that runs as root.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> Result<ExitCode> {
    crate::collect::kernel::serve().map(|()| ExitCode::SUCCESS)
}
