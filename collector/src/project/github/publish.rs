//! Publishes a finished comparison as a job summary, annotations and a comment.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::environment::variable;
use super::{Event, comment};
use crate::project::review::{Repository, SavedReview, git};
use crate::report::budget::Selection;
use crate::report::diff::Diff;
use crate::report::render::change::annotations::{self, Anchor};
use crate::report::render::change::{self, COMMENT_BYTES, DiffReport, SUMMARY_BYTES};
use crate::support::io::{output, terminal};
use crate::support::text::shell_word;

/// Room in the summary for the reason why there is no comment.
const REMARK_BYTES: usize = 4096;
const LONGEST_URL: usize = 2048;

pub struct Options<'a> {
    /// Distinguishes this report's comment from those of other jobs.
    pub name: &'a str,
    pub graphs_url: Option<&'a str>,
    pub comment: bool,
}

struct Texts {
    summary: String,
    comment: String,
    /// A fallback for when GitHub rejects the full comment.
    brief: String,
    annotations: String,
}

fn link(text: &str, url: &str) -> Result<String> {
    ensure!(
        url.len() <= LONGEST_URL
            && url.starts_with("http")
            && !url.contains(|c: char| c.is_whitespace() || "<>".contains(c)),
        "`{url:.200}` cannot be linked to; give an http or https address without spaces"
    );
    Ok(format!("[{text}](<{url}>)"))
}

/// The links, and which commits were compared.
fn footer(options: &Options, saved: Option<&SavedReview>, event: &Event) -> Result<String> {
    let run = || {
        let [server, repository, id] =
            ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(variable);
        Some(format!("{}/{}/actions/runs/{}", server?, repository?, id?))
    };
    let short = |commit: &str| change::code(&format!("{commit:.12}"));
    let parts = [
        options.graphs_url.map(|url| link("Flamegraphs", url)).transpose()?,
        run().map(|url| link("Job summary and log", &url)).transpose()?,
        saved.map(|saved| format!("base {}", short(&saved.commit))),
        event.pull_request_head().map(|head| format!("head {}", short(head))),
        Some(change::code(options.name)),
    ];
    Ok(format!("\n{}\n", parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")))
}

/// Tells the author what to run on their own machine to accept the growth.
fn how_to_accept(saved: &SavedReview) -> String {
    let flags: String = saved.arguments.iter().map(|flag| format!(" {}", shell_word(flag))).collect();
    let command = if saved.uses_nextest { "nextest" } else { "test" };
    let review = change::code(&format!("alloc-flame {command} --base {:.12}{flags}", saved.commit));
    format!(
        "\nIf this growth is intended, run {review}, then `alloc-flame accept`, and commit the file that it writes.\n"
    )
}

/// Returns a function that maps a line of the checkout to its place in the pull request. GitHub numbers lines
/// as in the pull request's last commit, while the checkout has the target's newer commits merged in.
fn locator(saved: &SavedReview, event: &Event) -> Result<impl Fn(&str, u32) -> Option<Anchor> + use<>> {
    let (root, workspace) = (Repository::around(&saved.workspace)?.root, saved.workspace.canonicalize()?);
    let to_own = event.pull_request_head().and_then(|head| git::edits_between("HEAD", head, &root).ok());
    Ok(move |file: &str, line| {
        let path = workspace.join(file).canonicalize().ok()?;
        let inside = path.strip_prefix(&root).ok()?.to_str()?;
        let (file, line) =
            to_own.as_ref().map_or(Some((inside, line)), |edits| edits.follow(inside, line))?;
        Some((file.to_owned(), line))
    })
}

fn texts(folder: &Path, options: &Options, event: &Event) -> Result<Texts> {
    let saved = SavedReview::read(folder)?;
    let footer = footer(options, saved.as_ref(), event)?;
    let Some(saved) = saved else {
        // The failure is published too, or the previous commit's comment would pass for this one's.
        terminal::warn(format_args!("{} holds no result of `alloc-flame test --base`", folder.display()));
        let text =
            format!("### Allocations\n\nThe comparison could not be made. The job's log says why.\n{footer}");
        let (summary, comment) = (text.clone(), text.clone());
        return Ok(Texts { summary, comment, brief: text, annotations: String::new() });
    };
    let [base, head] = SavedReview::profiles(folder)?;
    let budgets = saved.budgets()?;
    let [base, head] = Selection { budgets: budgets.as_ref(), flags: &saved.flags }.of_both(&base, &head);
    let diff = Diff::new(&base, &head, &saved.edits()?);
    let verdict = budgets.map(|budgets| budgets.review(&diff));
    let can_accept = verdict.as_ref().is_some_and(|verdict| verdict.has_growth_to_accept());
    let full_footer = if can_accept { how_to_accept(&saved) } else { String::new() } + &footer;
    let report = DiffReport { diff: &diff, verdict: verdict.as_ref() };
    Ok(Texts {
        summary: change::markdown(report, &full_footer, SUMMARY_BYTES - REMARK_BYTES),
        comment: change::markdown(report, &full_footer, COMMENT_BYTES - comment::marker(options.name).len()),
        brief: format!(
            "{}\nGitHub refused the full report as a comment. The job summary has it.\n{footer}",
            change::heading(report)
        ),
        annotations: annotations::commands(report, locator(&saved, event)?),
    })
}

/// Publishes what `test --base` left in `folder`. A comment that cannot be posted is no error.
pub fn publish(folder: &Path, options: &Options) -> Result<()> {
    let event = Event::of_this_run()?;
    let mut texts = texts(folder, options, &event)?;
    output::emit(None, texts.annotations.as_bytes())?;
    if let Some(number) = event.pull_request().filter(|_| options.comment)
        && let Err(error) = comment::put(number, &comment::marker(options.name), &texts.comment, &texts.brief)
    {
        let remark = format!("No comment was posted: {error:#}");
        terminal::warn(&remark);
        texts.summary += &format!("\n{}\n", change::prose(&format!("{remark:.500}")));
    }
    let path = variable("GITHUB_STEP_SUMMARY")
        .context("GITHUB_STEP_SUMMARY is not set, so there is no job summary to write")?;
    let append =
        || File::options().append(true).create(true).open(&path)?.write_all(texts.summary.as_bytes());
    append().with_context(|| format!("cannot write the job summary to {path}"))
}
