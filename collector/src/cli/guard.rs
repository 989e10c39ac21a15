//! What `test` and `collect` say about `--guard`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::profile::Profile;
use crate::report::select::{Detail, View, errors};
use crate::support::io::terminal;
use crate::support::text::{counted, printable, shell_word};

/// Gives the count of errors, and what was not checked. It says nothing of a run without `--guard`.
pub fn conclude(profile: &Profile) {
    let notes = profile.tests.iter().flat_map(|test| &test.notes);
    let limits: BTreeSet<_> = notes.filter(|note| note.kind.limits_guard()).collect();
    limits.into_iter().for_each(terminal::warn);
    if profile.tests.iter().any(|test| test.is_guarded) {
        let count = errors::of_profile(&View::new(profile, Detail::Trimmed)).len() as u64;
        terminal::say(format_args!("--guard found {}", counted(count, "heap error")));
    }
}

/// Prints the command that finds the lines which made the bad writes, if any is unknown.
pub fn offer_to_protect(profile: &Profile, output: Option<&Path>, command: &[OsString]) {
    let keys: Vec<String> = profile.keys_to_protect().iter().map(ToString::to_string).collect();
    if !keys.is_empty() {
        let output = output.unwrap_or(Path::new("/dev/null")).to_string_lossy();
        let words: Vec<_> =
            command.iter().map(|word| shell_word(&word.to_string_lossy()).to_string()).collect();
        let line = format!("--protect {} -o {} -- {}", keys.join(","), shell_word(&output), words.join(" "));
        terminal::say(format_args!(
            "To find the line that wrote, run:\n  alloc-flame collect --guard {}",
            printable(&line)
        ));
    }
}
