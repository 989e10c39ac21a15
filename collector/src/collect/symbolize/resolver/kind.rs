//! Whether a stack is the library's, and whether it is one-time work, for the ledger to know as it counts.

use super::Resolver;
use crate::collect::event::{RawStack, Trace};
use crate::profile::Origin;
use crate::support::locked;
use crate::support::toolchain::one_time::initialiser;

impl Resolver<'_> {
    /// Only for a suite of tests is the workspace known before the recording ends.
    pub fn can_tell_library(&self) -> bool {
        self.symbols.judge.is_some()
    }

    /// Both are false unless [`Self::can_tell_library`].
    pub fn is_library_and_once(&mut self, trace: &Trace, stack: RawStack) -> (bool, bool) {
        let Some(judge) = &self.symbols.judge else { return (false, false) };
        let stack = self.stack(trace, stack, &[]).id;
        let (mut is_library, mut is_once) = (false, false);
        for id in self.stacks.outwards(stack) {
            let frame = self.stacks.frame(id);
            let (is_own, runs_once) = *self.frame_kinds.entry(id).or_insert_with(|| {
                let is_own =
                    frame.origin == Origin::User && locked(judge).is_library(frame, &self.source_paths);
                (is_own, initialiser(&frame.function).is_some())
            });
            // Frames inside the allocator do not count, since a workspace's own allocator is on every stack.
            is_library = frame.origin != Origin::Allocator && (is_library || is_own);
            is_once |= runs_once;
        }
        (is_library, is_once)
    }
}
