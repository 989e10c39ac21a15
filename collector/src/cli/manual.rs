//! `alloc-flame completions` and `alloc-flame man`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::support::io::output;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame completions bash > ~/.local/share/bash-completion/completions/alloc-flame
  alloc-flame completions fish > ~/.config/fish/completions/alloc-flame.fish")]
pub struct Completions {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame man | man -l -
  alloc-flame man --out-dir ~/.local/share/man/man1")]
pub struct Man {
    /// Write a page for every command into this folder
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
}

pub fn completions(args: Completions, mut command: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "alloc-flame", &mut script);
    output::emit(None, &script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(args: Man, command: clap::Command) -> Result<ExitCode> {
    if let Some(folder) = args.out_dir {
        output::create_dir(&folder)?;
        clap_mangen::generate_to(command, &folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        output::emit(None, &page)?;
    }
    Ok(ExitCode::SUCCESS)
}
