//! All that attribution asks of the symbolizer.

use crate::collect::event::{ProcessId, RawStack, Trace};
use crate::collect::symbolize::{Class, Resolver};
use crate::support::elf::TestEntry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executable {
    WithLibtest,
    WithoutLibtest,
    /// It is missing, stripped, or not the build that was recorded.
    Unknown,
}

pub trait Lookup {
    fn class(&mut self, trace: &Trace, stack: RawStack) -> &Class;

    fn executable(&mut self, trace: &Trace, process: ProcessId) -> Executable;

    /// Shows `read` the executable's own list of tests, which is empty where it cannot be had.
    fn with_tests<R>(&mut self, trace: &Trace, process: ProcessId, read: impl FnOnce(&[TestEntry]) -> R)
    -> R;
}

impl Lookup for Resolver<'_> {
    fn class(&mut self, trace: &Trace, stack: RawStack) -> &Class {
        Resolver::class(self, trace, stack)
    }

    fn executable(&mut self, trace: &Trace, process: ProcessId) -> Executable {
        match self.program(trace, process) {
            Some(binary) if binary.is_libtest() => Executable::WithLibtest,
            Some(binary) if binary.elf.has_symbols() => Executable::WithoutLibtest,
            _ => Executable::Unknown,
        }
    }

    fn with_tests<R>(
        &mut self,
        trace: &Trace,
        process: ProcessId,
        read: impl FnOnce(&[TestEntry]) -> R,
    ) -> R {
        read(self.program(trace, process).as_ref().map_or(&[], |binary| binary.tests()))
    }
}
