//! `alloc-flame accept`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::project::review::{Repository, SavedReview, acceptance};
use crate::project::suite::{CargoFlags, Workspace};
use crate::report::budget::{FILE_NAME, Outcome, Selection, Verdict};
use crate::report::diff::Diff;
use crate::report::render::change;
use crate::support::io::{output, terminal};
use crate::support::text::shell_word;

/// Allow the growth that the last review found, for this change only
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame test --base main
  alloc-flame accept

It writes a file in .alloc-flame/, to be committed with the change.")]
pub struct Args {
    /// The --out-dir of `test --base` [default: that of this workspace's last review]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

fn last_folder(here: &Path) -> Result<Option<PathBuf>> {
    Ok(SavedReview::last_folder(&Workspace::find(here, &CargoFlags::default())?.own_dir))
}

/// A sentence on how to accept the review in `folder`, or `None` if it has no growth to accept.
pub fn advice(verdict: &Verdict, here: &Path, folder: &Path) -> Option<String> {
    verdict.has_growth_to_accept().then_some(())?;
    let (mut command, folder) = ("alloc-flame accept".to_owned(), here.join(folder));
    if last_folder(here).ok().flatten().as_ref() != Some(&folder) {
        command += &format!(" {}", shell_word(&folder.to_string_lossy()));
    }
    Some(format!(
        "If this growth is intended, run `{command}` after this review, and commit the file that it writes."
    ))
}

pub fn run(args: Args) -> Result<ExitCode> {
    const AGAIN: &str = "run `alloc-flame test --base REV` first";
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let folder = if args.folder.is_some() { args.folder } else { last_folder(&here)? };
    let folder = folder.with_context(|| format!("the last run here was no finished review; {AGAIN}"))?;
    let record = SavedReview::read(&folder)?
        .with_context(|| format!("{} holds no review; {AGAIN}", folder.display()))?;
    ensure!(
        Repository::around(&record.workspace)?.merge_base(&record.commit).is_ok_and(|it| it == record.commit),
        "the review in {} is of another branch; {AGAIN}",
        folder.display()
    );
    let mut budgets = record
        .budgets()?
        .with_context(|| format!("that review had no budgets; `alloc-flame init` writes an {FILE_NAME}"))?;
    let [base, head] = SavedReview::profiles(&folder)?;
    let [base, head] = Selection { budgets: Some(&budgets), flags: &record.flags }.of_both(&base, &head);
    let diff = Diff::new(&base, &head, &record.edits()?);
    if let Some(text) = budgets.accept(&diff)? {
        let path = acceptance::add(&record.workspace, &text)?;
        output::emit(None, text.as_bytes())?;
        let shown = path.strip_prefix(&here).unwrap_or(&path).display();
        terminal::say(format_args!("\nwrote {shown}; commit it with your change"));
    } else {
        terminal::say("no test is over a `growth` budget, so there is nothing to accept");
    }
    let rest = budgets.review(&diff);
    if rest.outcome() != Outcome::Kept {
        terminal::warn(format_args!(
            "the review still fails. Only growth can be accepted; a `max` is changed in {FILE_NAME}\n{}",
            change::budgets(&rest).trim_end()
        ));
    }
    Ok(ExitCode::SUCCESS)
}
