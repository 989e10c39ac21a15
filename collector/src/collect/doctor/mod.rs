//! Checks of this machine and of binaries. Each problem comes with its fix.

mod binary;
mod machine;

use std::fmt;

pub use binary::check_binary;
pub use machine::check_machine;

pub struct Finding {
    subject: &'static str,
    state: String,
    /// `None` when all is well.
    fix: Option<String>,
}

impl Finding {
    fn fine(subject: &'static str, state: impl Into<String>) -> Self {
        Self { subject, state: state.into(), fix: None }
    }

    fn problem(subject: &'static str, state: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { subject, state: state.into(), fix: Some(fix.into()) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mark = if self.fix.is_some() { "problem" } else { "ok" };
        writeln!(out, "  {mark:<8} {:<16} {}", self.subject, self.state)?;
        self.fix.iter().try_for_each(|fix| writeln!(out, "{:28}fix: {fix}", ""))
    }
}
