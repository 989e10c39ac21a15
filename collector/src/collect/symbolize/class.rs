//! The facts about a stack that decide which test its events belong to. They are gathered frame by frame,
//! from the outermost inwards.

use std::sync::Arc;

use super::case_part::CasePart;
use crate::collect::event::RawStack;
use crate::profile::{Frame, Origin};
use crate::support::text::symbol;
use crate::support::toolchain::{helpers, libtest, stdlib, system};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Class {
    pub has_frames: bool,
    /// Some frame has a real name, so the absence of libtest's frames is meaningful.
    pub has_names: bool,
    /// The stack passes through libtest.
    pub has_harness: bool,
    /// The stack is on libtest's main thread, which starts the tests.
    pub is_runner: bool,
    /// The stack is inside a test function.
    pub is_in_test: bool,
    /// The stack has frames of the workspace or its dependencies.
    pub has_own_code: bool,
    /// The stack is inside `untracked`, libtest's output capture or the printing of a backtrace.
    pub is_excluded: bool,
    pub has_region: bool,
    /// The stack ends at a coroutine's entry. It lacks no frame, but does not show who resumed it.
    pub is_in_coroutine: bool,
    /// libtest is starting a process to run a test in, as it does where a panic aborts.
    pub delegates_test: bool,
    /// The stack has frames of the workspace.
    pub has_user_code: bool,
    /// The stack is inside an implementation of `Clone::clone`.
    pub is_cloning: bool,
    pub case_part: CasePart,
    /// The first function that libtest calls in the test, spelled as libtest names tests.
    pub test_name: Option<Arc<str>>,
    /// That function is the closure that `#[test]` generates, so the name is certainly a test's.
    pub is_name_certain: bool,
    has_own_code_in_test: bool,
    is_in_allocator: bool,
    is_printing: bool,
    is_in_spawn_hook: bool,
    is_panicking: bool,
    is_in_panic_hook: bool,
    reaches_start: bool,
    is_known_cut: bool,
    /// The unwinder found the outermost frame, and that is the next one to be entered.
    awaits_outermost: bool,
}

pub fn is_region(frame: &Frame) -> bool {
    frame.origin == Origin::Helper && frame.function.ends_with(helpers::REGION_FRAME)
}

impl Class {
    pub(super) fn of_root(root: RawStack) -> Self {
        Self {
            reaches_start: [RawStack::WHOLE, RawStack::UNJUDGED, RawStack::COROUTINE].contains(&root),
            is_known_cut: root == RawStack::CUT,
            is_in_coroutine: root == RawStack::COROUTINE,
            awaits_outermost: root == RawStack::WHOLE,
            ..Self::default()
        }
    }

    /// Whether outer frames that matter are missing. A stack that shows its test's start is not cut.
    pub fn is_cut(&self) -> bool {
        !self.reaches_start && (self.has_names || self.is_known_cut)
    }

    /// Whether the stack shows where its thread or test started.
    pub fn is_whole(&self) -> bool {
        self.reaches_start && self.has_names && !self.is_in_coroutine
    }

    pub(super) fn enter(&mut self, frame: &Frame, is_named: bool) {
        let name = &*frame.function;
        // The loader runs the libraries' constructors, from an entry that has no unwind table.
        self.reaches_start |=
            self.is_known_cut && !self.has_frames && name.starts_with(system::UNNAMED_IN_LOADER);
        self.has_frames = true;
        self.has_names |= is_named && frame.origin != Origin::System;
        if self.is_in_allocator {
            return;
        }
        self.case_part = self.case_part.enter(frame);
        self.is_cloning |= stdlib::is_clone(name);
        self.has_user_code |= frame.origin == Origin::User;
        let is_backtrace_start = name.contains(stdlib::BACKTRACE_START);
        let is_start = is_backtrace_start || system::starts_thread(name) || name.contains(system::LIBC_START);
        self.reaches_start |= is_start;
        // Threads start in libc. An outermost frame anywhere else is the entry of a stack that a library made.
        let is_outermost = std::mem::take(&mut self.awaits_outermost);
        self.is_in_coroutine |= is_outermost && is_named && frame.origin != Origin::System;
        self.is_in_coroutine &= !is_start && !stdlib::starts_thread_or_main(name);
        match frame.origin {
            // libtest passes its output capture on to every new thread, a test's own included.
            Origin::Harness if self.is_in_spawn_hook => self.is_excluded = true,
            // libtest's panic hook is a closure in its main function, but runs on whichever thread panics.
            Origin::Harness if self.is_panicking => {}
            Origin::Harness if is_backtrace_start => (self.has_harness, self.is_in_test) = (true, true),
            Origin::Harness => {
                self.has_harness = true;
                self.is_runner |= !self.is_in_test && libtest::is_on_main_thread(name);
            }
            Origin::Allocator => self.is_in_allocator = true,
            Origin::Helper => {
                self.is_excluded |= name.ends_with(helpers::UNTRACKED_FRAME);
                self.has_region |= is_region(frame);
            }
            Origin::Std => self.enter_std(name),
            Origin::User | Origin::Dependency => {
                if self.is_in_test && !self.has_own_code_in_test {
                    let segments = symbol::segments(name);
                    let path: Vec<&str> =
                        segments.iter().copied().take_while(|part| !symbol::is_generated(part)).collect();
                    self.is_name_certain = path.len() + 1 == segments.len();
                    self.test_name =
                        path.get(1..).filter(|path| !path.is_empty()).map(|path| path.join("::").into());
                }
                self.has_own_code_in_test = self.is_in_test;
                // A `Display` impl that allocates is the test's doing, also when its output is captured.
                (self.has_own_code, self.is_printing) = (true, false);
            }
            Origin::System | Origin::Region | Origin::Marker => {}
        }
    }

    fn enter_std(&mut self, name: &str) {
        self.reaches_start |= stdlib::starts_thread_or_main(name);
        self.is_in_spawn_hook |= stdlib::runs_spawn_hooks(name);
        self.delegates_test |= self.has_harness && !self.is_in_test && stdlib::builds_command(name);
        self.is_printing |= stdlib::prints_to_capture(name);
        self.is_panicking |= stdlib::calls_panic_hook(name);
        self.is_in_panic_hook |= stdlib::is_panic_hook(name);
        let is_captured_output = stdlib::writes_to_vec(name) && (self.is_printing || self.is_in_panic_hook);
        self.is_excluded |= is_captured_output || stdlib::prints_backtrace(name);
    }
}
