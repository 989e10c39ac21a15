//! Whether a stack is inside an allocator whose blocks the recording counts.

use std::path::Path;
use std::sync::Arc;

use super::Resolver;
use crate::collect::event::{CodeId, ProcessId, RawStack, Trace};
use crate::collect::symbolize::Binary;
use crate::profile::{Hook, Origin};
use crate::support::toolchain::{allocator, helpers};

/// A stack, whether its process has a `LockedAllocator`, and whether a C allocator in it is watched.
pub type Question = (RawStack, bool, bool);

impl Resolver<'_> {
    /// A library that the shim has named, whether or not any stack passes through it.
    pub fn library(&self, path: &Path) -> Option<Arc<Binary>> {
        self.symbols.binary(path, None).ok()
    }

    pub fn is_in_allocator(&mut self, trace: &Trace, process: ProcessId, stack: RawStack) -> bool {
        let process = trace.process(process);
        let is_wrapped = process.hook == Some(Hook::Allocator);
        // The mappings of an allocator that nothing watches are all that is known of its memory, so they count.
        let is_c_watched = is_wrapped || process.watched.c_allocator;
        let question = (stack, is_wrapped, is_c_watched);
        self.in_allocator.get(&question).copied().unwrap_or_else(|| {
            let answer = self.has_allocators_frame(trace, question);
            *self.in_allocator.entry(question).or_insert(answer)
        })
    }

    fn has_allocators_frame(&mut self, trace: &Trace, (stack, is_wrapped, is_c_watched): Question) -> bool {
        let outwards = std::iter::successors(trace.stacks.split(stack), |it| trace.stacks.split(it.0));
        let mut is_caller = true;
        for (_, code) in outwards {
            let mut frames = self.resolve(trace, code).frames.iter().map(|it| &it.frame);
            let is_stand_in = frames.clone().all(|frame| frame.origin == Origin::Helper);
            let is_inside = frames.any(|frame| {
                let is_global =
                    frame.origin == Origin::Allocator || helpers::is_allocators_method(&frame.function);
                is_wrapped && is_global || is_c_watched && allocator::is_internal_to_c(&frame.function)
            });
            if is_inside
                || !is_stand_in && std::mem::take(&mut is_caller) && self.is_allocators_library(trace, code)
            {
                return true;
            }
        }
        false
    }

    /// Whether the code is in a shared library that is an allocator and nothing else. Such a library is
    /// usually stripped, so its functions have no names to go by.
    fn is_allocators_library(&mut self, trace: &Trace, code: CodeId) -> bool {
        let Some(id) = trace.stacks.codes[code.0 as usize].module else { return false };
        let path = &trace.stacks.modules[id.0 as usize].path;
        let is_program = trace.processes.iter().any(|process| process.program.as_ref() == Some(path));
        !is_program && self.trusted(trace, id).is_some_and(|trusted| trusted.binary.elf.exports("malloc"))
    }
}
