//! Messages for people. They all go to stderr, and a closed stderr is no error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::support::text::{printable_lines, shell_word};

const ANSI_RED: u8 = 31;
const ANSI_YELLOW: u8 = 33;

pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(&message.to_string()));
}

pub fn warn(message: impl Display) {
    labelled("warning", ANSI_YELLOW, message);
}

pub fn error(message: impl Display) {
    labelled("error", ANSI_RED, message);
}

fn labelled(label: &str, ansi_colour: u8, message: impl Display) {
    let message = printable_lines(&message.to_string());
    let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let _ = if io::stderr().is_terminal() && !plain {
        writeln!(io::stderr(), "\x1b[1;{ansi_colour}m{label}\x1b[0m: {message}")
    } else {
        writeln!(io::stderr(), "{label}: {message}")
    };
}

/// A bar for `steps` steps. It is drawn only on a terminal.
pub fn progress(verb: &str, steps: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{verb} [{{bar:30}}] {{pos}}/{{len}} {{wide_msg}}"))?;
    Ok(ProgressBar::new(steps as u64).with_style(style.progress_chars("=> ")))
}

/// Shows another program's output as it was written.
pub fn relay(output: &[u8]) {
    if !output.is_empty() {
        let _ = io::stderr().write_all(output).and_then(|()| writeln!(io::stderr()));
    }
}

/// The command line that started this program, for a message to suggest. It has the program's full
/// path, because sudo does not search the user's `PATH`.
pub fn this_command() -> String {
    let words = std::env::args_os().skip(1);
    words.fold(this_program(), |line, word| format!("{line} {}", shell_word(&word.to_string_lossy())))
}

pub fn this_command_with_sudo() -> String {
    format!("sudo {}", this_command())
}

/// This program's full path, quoted for the shell.
pub fn this_program() -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "alloc-flame".into());
    shell_word(&program.to_string_lossy()).into_owned()
}
