//! Tells whether a stack is inside the case that a harness other than libtest runs, or in the harness itself.

use crate::profile::{Frame, Origin};
use crate::support::harnesses::{criterion, divan, doctest, mimic};
use crate::support::text::symbol;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CasePart {
    /// No frame belongs to a harness.
    #[default]
    Outside,
    /// The stack passes through a harness, which may have called the program's set-up code.
    Harness,
    /// The stack is in the loop that calls a benchmark's routine, and that allocates for its own samples.
    TimingLoop,
    Case,
    /// The stack is in the case, which is starting a thread.
    Spawning,
}

impl CasePart {
    /// The part that the stack is in after it calls into `frame`.
    pub(super) fn enter(self, frame: &Frame) -> Self {
        let name = &*frame.function;
        let is_harness = || {
            let harnesses = [mimic::CRATE, criterion::CRATE, divan::CRATE];
            harnesses.iter().any(|harness| name.contains(harness))
                && symbol::home_crates(name).first().is_some_and(|home| harnesses.contains(home))
        };
        let is_spawn = || {
            name.starts_with("pthread_create") || name.contains("std::thread::") && name.contains("::spawn")
        };
        match self {
            Self::Case if is_spawn() => Self::Spawning,
            Self::Case | Self::Spawning => self,
            _ if name.starts_with(mimic::RUNS_CASE) || doctest::owns(name) => Self::Case,
            Self::TimingLoop
                if matches!(frame.origin, Origin::User | Origin::Dependency) && !is_harness() =>
            {
                Self::Case
            }
            Self::TimingLoop => self,
            _ if !is_harness() => self,
            _ if name.trim_start_matches('<').starts_with(criterion::RUNS_CASE) => Self::TimingLoop,
            _ if name.contains(divan::RUNS_CASE) => Self::TimingLoop,
            _ => Self::Harness,
        }
    }
}
