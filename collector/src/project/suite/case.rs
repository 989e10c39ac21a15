//! One test of a suite, and how to run it.

use std::process::Command;
use std::sync::Arc;

use super::harness::Harness;
use super::launch::Launch;
use crate::profile::{Note, Status, TestKey};

#[derive(Clone, Debug)]
pub struct Case {
    pub key: TestKey,
    /// The test is marked as ignored in its source. A flag may still select it to run.
    pub(super) is_ignored: bool,
    pub(super) plan: Plan,
}

#[derive(Clone, Debug)]
pub(super) enum Plan {
    Run(Run),
    /// The outcome is already known, and there is nothing to run.
    Settled {
        status: Status,
        note: Option<Note>,
        output: String,
    },
}

impl Plan {
    pub const IGNORED: Self = Self::Settled { status: Status::Ignored, note: None, output: String::new() };
}

#[derive(Clone, Debug)]
pub(super) struct Run {
    pub launch: Arc<Launch>,
    pub harness: Harness,
    /// The arguments that make the harness run only this test.
    pub arguments: Vec<String>,
    /// The user's filter, as libtest takes it.
    pub filter: Arc<[String]>,
    /// Set for a `should_panic` doctest, which has no harness to invert its exit status.
    pub must_fail: bool,
    /// A checksum of a doctest's code.
    pub body: Option<u32>,
}

impl Run {
    pub fn new(launch: Arc<Launch>, harness: Harness, arguments: Vec<String>) -> Self {
        Self { launch, harness, arguments, filter: Arc::default(), must_fail: false, body: None }
    }

    pub fn command(&self) -> Command {
        let mut command = self.harness.command(&self.launch);
        command.args(&self.arguments);
        command
    }
}

impl Case {
    pub(super) fn run(&self) -> Option<&Run> {
        match &self.plan {
            Plan::Run(run) => Some(run),
            Plan::Settled { .. } => None,
        }
    }
}
