//! The result of one check.

use std::fmt;

pub struct Finding {
    subject: &'static str,
    state: String,
    /// `None` when all is well.
    fix: Option<String>,
}

impl Finding {
    pub(super) fn is_fine(&self) -> bool {
        self.fix.is_none()
    }

    pub(super) fn fine(subject: &'static str, state: impl Into<String>) -> Self {
        Self { subject, state: state.into(), fix: None }
    }

    pub(super) fn problem(subject: &'static str, state: impl Into<String>, fix: impl Into<String>) -> Self {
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
