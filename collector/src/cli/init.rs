//! `alloc-flame init`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::project::review::Repository;
use crate::project::setup::{self, USUAL_SOURCE, WORKFLOW_FILE};
use crate::project::suite::{CargoFlags, Workspace, nextest_config};
use crate::report::budget::{Budgets, FILE_NAME};
use crate::support::io::{output, terminal};

/// Write budgets and a GitHub workflow for this workspace; overwrites nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame init
  alloc-flame init --action OWNER/alloc-flame/scripts/action@REF")]
pub struct Args {
    /// Where the workflow finds the Action [default: in the submodule that has alloc-flame's source]
    #[arg(long, value_name = "USES", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    action: Option<String>,
}

fn say(verb: &str, path: &Path, here: &Path) {
    terminal::say(format_args!("{verb} {}", path.strip_prefix(here).unwrap_or(path).display()));
}

/// Writes the file unless it exists, and returns whether it did.
fn create(path: &Path, text: &str, here: &Path) -> Result<bool> {
    let is_new = path.symlink_metadata().is_err();
    if is_new {
        output::create_dir(path.parent().unwrap_or(here))?;
        output::write_file(path, text.as_bytes())?;
    }
    say(if is_new { "wrote" } else { "kept the existing" }, path, here);
    Ok(is_new)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let root = Workspace::find(&here, &CargoFlags::default())?.root;
    // A new budgets file would shadow an existing one in a parent folder.
    match Budgets::find(None, &root)? {
        Some(budgets) => say("kept the existing", &budgets.path, &here),
        None => _ = create(&root.join(FILE_NAME), setup::BUDGETS, &here)?,
    }

    let Ok(repository) = Repository::around(&root) else {
        terminal::warn(
            "git finds no repository here, so there is no workflow; run `git init`, then this again",
        );
        return Ok(ExitCode::SUCCESS);
    };
    let action = args.action.or_else(|| setup::find_source(&repository).map(|it| setup::local_action(&it)));
    let usual = setup::local_action(USUAL_SOURCE.as_ref());
    let root = root.canonicalize().with_context(|| format!("cannot find {}", root.display()))?;
    let uses_nextest = nextest_config(&root).is_some();
    let workflow = setup::workflow(
        action.as_ref().unwrap_or(&usual),
        root.strip_prefix(&repository.root)?,
        uses_nextest,
    )?;
    if create(&repository.root.join(WORKFLOW_FILE), &workflow, &here)? && action.is_none() {
        terminal::warn(format_args!(
            "the workflow needs alloc-flame's source; run `git submodule add URL {USUAL_SOURCE}` in the repository's root, or name its repository in the last `uses`"
        ));
    }
    let command = if uses_nextest { "nextest" } else { "test" };
    terminal::say(format_args!("try it with `alloc-flame {command} --workspace --base HEAD`"));
    Ok(ExitCode::SUCCESS)
}
