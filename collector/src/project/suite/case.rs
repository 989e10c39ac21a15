//! One test of a suite, and how to run it.

use std::process::Command;
use std::sync::Arc;

use super::harness::Harness;
use super::launch::Launch;
use crate::profile::{Note, Status, TestKey};

#[derive(Clone, Debug)]
pub struct Case {
    pub key: TestKey,
    /// Its source marks it so. It may be selected to run all the same.
    pub(super) is_ignored: bool,
    pub(super) plan: Plan,
}

#[derive(Clone, Debug)]
pub(super) enum Plan {
    Run(Run),
    /// It has an outcome, and nothing to run.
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
    /// On these the harness runs it alone.
    pub arguments: Vec<String>,
    /// The user's filter, as libtest takes it.
    pub filter: Arc<[String]>,
    /// A doctest with `should_panic`, which no harness looks after.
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
