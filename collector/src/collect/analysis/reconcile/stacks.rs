//! The stacks of one process's threads: where each is, who started its thread, and how much of it was used.
//!
//! libc gives the address of a stack that is no longer needed to a later thread. So there are about as many
//! stacks here as have ever been mapped at one time.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::collect::event::{RawStack, ThreadId};

/// How far a stack's ends may lie from where the shim reckons them, because of its guard and thread-locals.
const SLACK_BYTES: u64 = 128 << 10;

/// The call that started a thread.
#[derive(Clone, Copy)]
pub struct Spawn {
    pub thread: ThreadId,
    pub stack: RawStack,
}

#[derive(Clone, Copy)]
pub struct Stack {
    pub bytes: u64,
    pub spawn: Option<Spawn>,
    pub has_ended: bool,
    /// The most that a thread which has ended on it may have had resident.
    most_used_bytes: u64,
}

#[derive(Default)]
pub struct Stacks {
    /// Threads that are being started, by their place in the order of starts.
    expected: FxHashMap<u64, Spawn>,
    /// The top of each running thread's stack.
    running: FxHashMap<ThreadId, u64>,
    by_top: BTreeMap<u64, Stack>,
}

impl Stacks {
    pub fn expect(&mut self, number: u64, spawn: Spawn) {
        self.expected.insert(number, spawn);
    }

    pub fn begin(&mut self, thread: ThreadId, number: u64, top: u64, bytes: u64) {
        let most_used_bytes = self.by_top.get(&top).map_or(0, |earlier| earlier.most_used_bytes);
        let spawn = self.expected.remove(&number);
        self.by_top.insert(top, Stack { bytes, spawn, has_ended: false, most_used_bytes });
        self.running.insert(thread, top);
    }

    /// A thread that leaves by `pthread_exit` does not say how much it used, so that may be all of its stack.
    pub fn end(&mut self, thread: ThreadId, used_bytes: Option<u64>) {
        if let Some(stack) = self.running.remove(&thread).and_then(|top| self.by_top.get_mut(&top)) {
            stack.most_used_bytes = stack.most_used_bytes.max(used_bytes.unwrap_or(stack.bytes));
            stack.has_ended = true;
        }
    }

    /// The most that the threads which have ended can have had resident at one time.
    pub fn most_used_bytes(&self) -> u64 {
        self.by_top.values().map(|stack| stack.most_used_bytes).fold(0, u64::saturating_add)
    }

    /// The stacks in a mapping, with their addresses. That of a thread which has ended may have been unmapped
    /// since, so it counts only if the mapping still begins at its guard.
    pub fn within(&self, mapping: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Stack)> {
        self.by_top.range(mapping.clone()).filter_map(move |(&top, stack)| {
            let bottom = top.saturating_sub(stack.bytes);
            let begins_mapping = bottom.abs_diff(mapping.start) <= SLACK_BYTES;
            let start = if begins_mapping { mapping.start } else { bottom.max(mapping.start) };
            (begins_mapping || !stack.has_ended)
                .then(|| (start..top.saturating_add(SLACK_BYTES).min(mapping.end), stack))
        })
    }
}
