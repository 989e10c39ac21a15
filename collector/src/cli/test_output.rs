//! What `alloc-flame test` leaves behind and prints.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::profile::{self, Metric, NoteKind, Profile, Status, Test};
use crate::project::review::SavedReview;
use crate::report::budget::Verdict;
use crate::report::render::change::{self, DiffReport};
use crate::report::render::{self, Request};
use crate::report::select::{self, Detail, Query, SelectedProfile};
use crate::support::io::{output, terminal};
use crate::support::text::{counted, grouped, printable};
use crate::support::threads::side_by_side;

pub const PROFILE: &str = SavedReview::HEAD_PROFILE;
const PAGE: &str = "index.html";
const GRAPHS: &str = "flamegraphs";
const DIFF_PAGE: &str = "diff.html";
const DIFFS: [(&str, change::Format); 4] = [
    (DIFF_PAGE, change::Format::Html),
    ("diff.svg", change::Format::Svg),
    ("diff.md", change::Format::Markdown),
    ("diff.json", change::Format::Json),
];
const JUNIT: &str = "budgets.junit.xml";
const TABLE_ROWS: usize = 10;

pub struct Output<'a> {
    pub folder: &'a Path,
    /// They narrow the reports, and never the stored profile.
    pub flags: &'a Query,
    pub top: Option<usize>,
    pub open: bool,
    pub has_doctests: bool,
}

impl Output<'_> {
    pub fn write_profile(&self, name: &str, profile: &Profile) -> Result<()> {
        output::write_file(&self.folder.join(name), &profile::to_bytes(profile)?)
    }

    /// Writes the profile and its reports on other threads, while `meanwhile` runs on this one. Also returns
    /// the best advice, which the page has worked out.
    pub fn write_files<T>(
        &self,
        selected: &SelectedProfile,
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(T, String)> {
        let (request, folder) = (|| Request::new(selected, Metric::Calls, Detail::Trimmed), self.folder);
        let page = || {
            let request = Request { scope: self.flags.scope, is_hurried: true, ..request() };
            let (page, advice) = render::page_and_advice(&request)?;
            output::write_file(&folder.join(PAGE), &page).map(|()| advice)
        };
        let graphs = || {
            self.write_profile(PROFILE, selected.stored)?;
            render::update_flamegraphs(request(), &folder.join(GRAPHS))
        };
        let ((graphs, advice), rest) = side_by_side(|| side_by_side(graphs, page), meanwhile);
        let advice = graphs.and(advice)?;
        Ok((rest?, advice))
    }

    /// Says how the tests went and where the files are.
    fn conclude(&self, profile: &Profile, page: &str) {
        let is_only_compiled = |test: &&Test| test.has_note(NoteKind::OnlyCompiled);
        let remark = match profile.tests.iter().filter(is_only_compiled).count() as u64 {
            _ if !self.has_doctests => "; doctests are left out (see --doc)".to_owned(),
            0 => String::new(),
            count => format!(", of which {} only had to be compiled (no_run, compile_fail)", grouped(count)),
        };
        terminal::say(format_args!("\n{}{remark}", outcome(profile)));
        super::guard::conclude(profile);
        let here = std::env::current_dir().unwrap_or_default();
        for (label, name) in [("report", page), ("flamegraphs", GRAPHS), ("profile", PROFILE)] {
            let path = self.folder.join(name);
            terminal::say(format_args!(
                "{label:>11}: {}",
                path.strip_prefix(&here).unwrap_or(&path).display()
            ));
        }
        if self.open {
            open_in_browser(&self.folder.join(page));
        }
    }

    pub fn write(&self, profile: &Profile) -> Result<()> {
        let selected = SelectedProfile { trimming: Some(Default::default()), ..self.flags.apply(profile) };
        let (table, advice) = self.write_files(&selected, || {
            let request = Request::new(&selected, Metric::Calls, Detail::Trimmed);
            Ok(render::summary(&request, self.flags.scope, self.top.unwrap_or(TABLE_ROWS)))
        })?;
        let summary = table + &advice + &render::errors::of_profile(profile);
        selected.warnings.iter().chain(&select::profile_caveats(profile)).for_each(terminal::warn);
        if profile.tests.iter().any(|test| test.status != Some(Status::Ignored)) {
            output::emit(None, summary.as_bytes())?;
        }
        self.conclude(profile, PAGE);
        Ok(())
    }

    /// Writes the base's profile and the diff in every format.
    pub fn write_diff(&self, report: DiffReport) -> Result<()> {
        let base = report.diff.base.stored;
        let write =
            |(name, format)| output::write_file(&self.folder.join(name), &report.render(format, self.top)?);
        let (profile, diffs) = side_by_side(
            || self.write_profile(SavedReview::BASE_PROFILE, base),
            || DIFFS.into_iter().try_for_each(write),
        );
        profile.and(diffs)
    }

    pub fn conclude_review(&self, report: DiffReport, advice: Option<&str>) -> Result<()> {
        // The report comes last, so that its verdict is what stays on the screen.
        self.conclude(report.diff.head.stored, DIFF_PAGE);
        terminal::say("");
        output::emit(None, &report.text(self.top, advice.map(printable).as_deref()))
    }

    pub fn write_junit(&self, verdict: Option<&Verdict>, advice: Option<&str>) -> Result<()> {
        let Some(verdict) = verdict else { return Ok(()) };
        output::write_file(&self.folder.join(JUNIT), change::junit(verdict, advice).as_bytes())
    }
}

/// Removes an earlier verdict, and what an earlier `--base` wrote. They would pass for the result of this run.
pub fn remove_review(folder: &Path) {
    let _ = std::fs::remove_file(folder.join(JUNIT));
    if SavedReview::read(folder).is_ok_and(|record| record.is_some()) {
        for name in
            DIFFS.map(|(name, _)| name).into_iter().chain([SavedReview::BASE_PROFILE, SavedReview::FILE])
        {
            let _ = std::fs::remove_file(folder.join(name));
        }
    }
}

/// `96 tests: 95 passed, 1 ignored`.
fn outcome(profile: &Profile) -> String {
    let statuses = [Status::Passed, Status::Failed, Status::Crashed, Status::TimedOut, Status::Ignored];
    let tests = || profile.tests.iter().filter(|test| test.parent.is_none());
    let count = |status| tests().filter(|test| test.status == Some(status)).count() as u64;
    let parts: Vec<String> = statuses
        .into_iter()
        .filter(|&s| count(s) > 0)
        .map(|s| format!("{} {}", grouped(count(s)), s.name()))
        .collect();
    let total = counted(tests().count() as u64, "test");
    if parts.is_empty() { total } else { format!("{total}: {}", parts.join(", ")) }
}

fn open_in_browser(page: &Path) {
    let browser = std::env::var_os("BROWSER")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| OsString::from("xdg-open"));
    let page = std::path::absolute(page).unwrap_or_else(|_| page.to_owned());
    if let Err(error) = Command::new(&browser)
        .arg(&page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
    {
        terminal::warn(format_args!(
            "cannot run {}: {error}; set BROWSER, or open {} yourself",
            browser.display(),
            page.display()
        ));
    }
}
