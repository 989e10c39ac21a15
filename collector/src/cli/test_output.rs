//! What `alloc-flame test` leaves behind and prints.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::profile::{self, Metric, Profile, Status};
use crate::project::review::Record;
use crate::report::render::change::{self, Report};
use crate::report::render::{self, Format, Request};
use crate::report::select::{self, Detail};
use crate::support::io::{output, terminal};
use crate::support::text::{counted, grouped};

pub const PROFILE: &str = Record::HEAD_PROFILE;
const PAGE: &str = "index.html";
const GRAPHS: &str = "flamegraphs";
const DIFF_PAGE: &str = "diff.html";
const DIFFS: [(&str, change::Format); 4] = [
    (DIFF_PAGE, change::Format::Html),
    ("diff.svg", change::Format::Svg),
    ("diff.md", change::Format::Markdown),
    ("diff.json", change::Format::Json),
];
const TABLE_ROWS: usize = 10;

fn write_files(profile: &Profile, folder: &Path) -> Result<()> {
    let request = || Request::new(profile, Metric::Calls, Detail::Trimmed);
    output::write_file(&folder.join(PROFILE), &profile::to_bytes(profile)?)?;
    std::thread::scope(|scope| {
        let graphs = scope.spawn(|| render::replace_per_test(request(), Format::Svg, &folder.join(GRAPHS)));
        let page = render::render(&request(), Format::Html)
            .and_then(|page| output::write_file(&folder.join(PAGE), &page));
        graphs.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(page)
    })
}

/// Says how the tests went and where the files are.
fn conclude(profile: &Profile, folder: &Path, page: &str, open: bool) {
    terminal::say(format_args!("\n{}; doctests are left out", outcome(profile)));
    let here = std::env::current_dir().unwrap_or_default();
    for (label, name) in [("report", page), ("flamegraphs", GRAPHS), ("profile", PROFILE)] {
        let path = folder.join(name);
        terminal::say(format_args!("{label:>11}: {}", path.strip_prefix(&here).unwrap_or(&path).display()));
    }
    if open {
        open_in_browser(&folder.join(page));
    }
}

pub fn write(profile: &Profile, folder: &Path, open: bool) -> Result<()> {
    write_files(profile, folder)?;
    profile.recording.warnings.iter().chain(&select::profile_caveats(profile)).for_each(terminal::warn);
    if profile.tests.iter().any(|test| test.status != Some(Status::Ignored)) {
        let request = Request::new(profile, Metric::Calls, Detail::Trimmed);
        output::emit(None, render::summary(&request, TABLE_ROWS).as_bytes())?;
    }
    conclude(profile, folder, PAGE, open);
    Ok(())
}

/// The head's files, and beside them the base's profile and the diff in every format.
pub fn write_review(report: Report, record: &Record, folder: &Path, open: bool) -> Result<()> {
    write_files(report.diff.head, folder)?;
    output::write_file(&folder.join(Record::BASE_PROFILE), &profile::to_bytes(report.diff.base)?)?;
    for (name, format) in DIFFS {
        output::write_file(&folder.join(name), &report.render(format)?)?;
    }
    record.write(folder)?;
    output::emit(None, &report.render(change::Format::Text)?)?;
    conclude(report.diff.head, folder, DIFF_PAGE, open);
    Ok(())
}

/// Removes what an earlier `--base` wrote, which would pass for the result of this run.
pub fn remove_review(folder: &Path) {
    if Record::read(folder).is_ok_and(|record| record.is_some()) {
        for name in DIFFS.map(|(name, _)| name).into_iter().chain([Record::BASE_PROFILE, Record::FILE]) {
            let _ = std::fs::remove_file(folder.join(name));
        }
    }
}

/// `96 tests: 95 passed, 1 ignored`.
fn outcome(profile: &Profile) -> String {
    let statuses = [Status::Passed, Status::Failed, Status::Crashed, Status::TimedOut, Status::Ignored];
    let count = |status| profile.tests.iter().filter(|test| test.status == Some(status)).count() as u64;
    let parts: Vec<String> = statuses
        .into_iter()
        .filter(|&s| count(s) > 0)
        .map(|s| format!("{} {}", grouped(count(s)), s.name()))
        .collect();
    let total = counted(profile.tests.len() as u64, "test");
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
