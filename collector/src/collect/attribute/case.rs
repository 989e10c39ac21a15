//! A program that runs one case through a harness other than libtest. Its entry gets only the
//! case's events: those whose stack shows the case, and those of threads that work while it runs.

use std::ffi::OsString;

use super::owner::Owner;
use crate::collect::event::{ThreadId, Trace};
use crate::collect::symbolize::{CasePart, Class};

pub struct OnlyCase {
    /// The file name of the harness's executable.
    program: OsString,
    /// The first process to run the harness. Any other is a child of the case, and all its calls count.
    pid: Option<u32>,
    /// The thread that has entered the case and has shown no stack outside it since.
    running_on: Option<ThreadId>,
    has_spawned: bool,
}

impl OnlyCase {
    pub fn new(program: OsString) -> Self {
        Self { program, pid: None, running_on: None, has_spawned: false }
    }

    /// The owner of an event of thread `id` that would otherwise be its program's.
    pub fn owner(&mut self, trace: &Trace, id: ThreadId, class: &Class) -> Owner {
        let thread = trace.thread(id);
        let (process, whole) = (trace.process(thread.process), Owner::Program(thread.process));
        let name = process.program.as_ref().and_then(|path| path.file_name());
        let is_harness = !process.is_fork
            && name == Some(&self.program)
            && process.pid.is_some_and(|pid| *self.pid.get_or_insert(pid) == pid);
        if !is_harness {
            return whole;
        }
        match class.case_part {
            CasePart::Case | CasePart::Spawning => {
                self.running_on.get_or_insert(id);
                self.has_spawned |= class.case_part == CasePart::Spawning;
                whole
            }
            // The way into the case is among the frames that were cut off, or on the stack of the coroutine's caller.
            _ if class.is_cut() || class.is_in_coroutine => whole,
            CasePart::Outside if thread.tid != process.pid && self.running_on != Some(id) => {
                // A thread pool from the harness's set-up may still be starting. It runs none of the workspace's code then.
                let is_cases_work = self.running_on.is_some() && (self.has_spawned || class.has_user_code);
                match (is_cases_work, class.has_user_code) {
                    (true, _) => whole,
                    (false, true) => Owner::Unattributed(thread.process),
                    (false, false) => Owner::Nobody,
                }
            }
            CasePart::TimingLoop => Owner::Nobody,
            CasePart::Outside | CasePart::Harness => {
                self.running_on.take_if(|running_on| *running_on == id);
                Owner::Nobody
            }
        }
    }
}
