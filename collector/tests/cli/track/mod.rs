//! `alloc-flame track`, on a small C program whose memory use is known.

mod figures;
mod signals;

use std::process::Command;
use std::sync::OnceLock;

use crate::support::{Run, cache_dir, fixture, has_program};

/// The path of the compiled `fixtures/track/subject.c`, or `None` where the test must be skipped.
fn subject() -> Option<&'static str> {
    static PATH: OnceLock<String> = OnceLock::new();
    let build = || {
        // Other test processes may be running it, so it is replaced in one step.
        let folder = tempfile::tempdir_in(cache_dir("track")).unwrap();
        let (fresh, path) = (folder.path().join("subject"), cache_dir("track").join("subject"));
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Wextra", "-pthread", "-o"]).arg(&fresh).arg(fixture("track/subject.c"));
        compiler.run().exits(0);
        std::fs::rename(fresh, &path).unwrap();
        path.into_os_string().into_string().unwrap()
    };
    has_program("cc").then(|| PATH.get_or_init(build).as_str())
}
