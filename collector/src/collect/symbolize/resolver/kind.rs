//! Whether a stack is the library's, and whether it is one-time work, for the ledger to know as it counts.

use super::Resolver;
use crate::collect::event::{RawStack, Trace};
use crate::profile::Origin;
use crate::support::locked;
use crate::support::toolchain::one_time::initialiser;

/// What is known of one frame, or of several that call each other.
#[derive(Clone, Copy, Default)]
pub(super) struct Kind {
    is_library: bool,
    is_once: bool,
    is_in_allocator: bool,
}

impl Kind {
    fn calling(self, inner: Self) -> Self {
        Self {
            // Frames inside the allocator do not count, since a workspace's own allocator is on every stack.
            is_library: self.is_library || inner.is_library && !self.is_in_allocator,
            is_once: self.is_once || inner.is_once,
            is_in_allocator: self.is_in_allocator || inner.is_in_allocator,
        }
    }
}

impl Resolver<'_> {
    /// Only for a suite of tests is the workspace known before the recording ends.
    pub fn can_tell_library(&self) -> bool {
        self.symbols.judge.is_some()
    }

    /// Both are false unless [`Self::can_tell_library`].
    pub fn is_library_and_once(&mut self, trace: &Trace, stack: RawStack) -> (bool, bool) {
        let Some(judge) = &self.symbols.judge else { return (false, false) };
        self.kinds.resize(trace.stacks.count(), None);
        let (outer, pending) = Self::pending(trace, stack, |stack| self.kinds[stack.0 as usize].is_some());
        let mut kind = self.kinds[outer.0 as usize].unwrap_or_default();
        for (stack, code) in pending {
            let own = self.resolve(trace, code).kind.unwrap_or_else(|| {
                let frames = self.frame_ids(trace, code);
                let of_frame = |&id| {
                    let frame = self.stacks.frame(id);
                    Kind {
                        is_library: frame.origin == Origin::User
                            && locked(judge).is_library(frame, &self.source_paths),
                        is_once: initialiser(&frame.function).is_some(),
                        is_in_allocator: frame.origin == Origin::Allocator,
                    }
                };
                let own = frames.iter().map(of_frame).fold(Kind::default(), Kind::calling);
                *self.resolve(trace, code).kind.insert(own)
            });
            kind = kind.calling(own);
            self.kinds[stack.0 as usize] = Some(kind);
        }
        (kind.is_library, kind.is_once)
    }
}
