//! What `alloc-flame test` leaves behind and prints.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::io::{output, terminal};
use crate::profile::{self, Metric, Profile, Status};
use crate::render::{self, Format, Request};
use crate::text::{counted, grouped};
use crate::view::{self, Detail};

pub const PROFILE: &str = "profile.json";
const PAGE: &str = "index.html";
const GRAPHS: &str = "flamegraphs";
const TABLE_ROWS: usize = 10;

pub fn write(profile: &Profile, folder: &Path, open: bool) -> Result<()> {
    let request = || Request::new(profile, Metric::Calls, Detail::Trimmed);
    output::write_file(&folder.join(PROFILE), &profile::to_bytes(profile)?)?;
    std::thread::scope(|scope| {
        let graphs = scope.spawn(|| render::replace_per_test(request(), Format::Svg, &folder.join(GRAPHS)));
        let page = render::render(&request(), Format::Html)
            .and_then(|page| output::write_file(&folder.join(PAGE), &page));
        graphs.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(page)
    })?;

    profile.recording.warnings.iter().chain(&view::profile_caveats(profile)).for_each(terminal::warn);
    if profile.tests.iter().any(|test| test.status != Some(Status::Ignored)) {
        output::emit(None, render::summary(&request(), TABLE_ROWS).as_bytes())?;
    }
    terminal::say(format_args!("\n{}; doctests are left out", outcome(profile)));
    let here = std::env::current_dir().unwrap_or_default();
    for (label, name) in [("report", PAGE), ("flamegraphs", GRAPHS), ("profile", PROFILE)] {
        let path = folder.join(name);
        terminal::say(format_args!("{label:>11}: {}", path.strip_prefix(&here).unwrap_or(&path).display()));
    }
    if open {
        open_in_browser(&folder.join(PAGE));
    }
    Ok(())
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
