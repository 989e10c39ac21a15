//! The choice of a mode, and the moments that one may want to hear of.
//!
//! A mode takes the place of the allocator that the shim passes its calls on to. It therefore lies
//! beneath the recording, sees a `LockedAllocator`'s calls to `malloc` too, and costs nothing while off.

use std::mem::offset_of;
use std::sync::OnceLock;

use crate::next::Next;
use crate::patch::Handler;
use crate::recorder::transport::connection;
use crate::recorder::wire::guard::Layouts;
use crate::recorder::wire::shared::{ENVIRONMENT, Header, Mode};
use crate::{environment, guard, inspect};

static CHOSEN: OnceLock<Mode> = OnceLock::new();

/// It is read from the file, as it must be known before the first allocation. A variable in the
/// environment would change the figures of a program that reads them all.
fn asked_for() -> Option<Mode> {
    // SAFETY: this is the program's own environment.
    let path = unsafe { environment::value(environment::current(), ENVIRONMENT) }?;
    let word = connection::peek(path, offset_of!(Header, mode))?;
    [Mode::Inspect, Mode::Guard].into_iter().find(|&mode| mode as u64 == word)
}

/// Returns what the shim is to pass its calls on to. Call it once.
pub fn choose(mut next: Next) -> Next {
    let installed = asked_for().filter(|mode| match mode {
        Mode::Inspect => inspect::install(&mut next).is_some(),
        Mode::Guard => {
            guard::install(&mut next);
            true
        }
        Mode::Plain => true,
    });
    CHOSEN.get_or_init(|| installed.unwrap_or_default());
    next
}

fn is(mode: Mode) -> bool {
    CHOSEN.get() == Some(&mode)
}

/// What is to stand in front of Rust's global allocator.
pub fn layouts_handler() -> Option<Handler> {
    is(Mode::Guard).then_some(guard::handle_layouts)
}

/// The collector has been reached.
pub fn started(layouts: Layouts) {
    if is(Mode::Inspect) {
        inspect::started();
    } else if is(Mode::Guard) {
        guard::started(layouts);
    }
}

/// libc is set up, and this is the main thread. It may be called again.
pub fn constructed(next: &Next) {
    if is(Mode::Inspect) {
        inspect::constructed();
    } else if is(Mode::Guard) {
        guard::constructed(next.sigaction);
    }
}

/// On a new thread, before its function. `number` is its place in the order of starts.
#[inline(always)]
pub fn thread_started(number: u64, parent_tid: u32) {
    if is(Mode::Inspect) {
        inspect::thread_started(number, parent_tid);
    }
}

/// The program has called `_exit`.
pub fn exiting_at_once() {
    if is(Mode::Inspect) {
        inspect::exiting_at_once();
    } else if is(Mode::Guard) {
        guard::exiting_at_once();
    }
}
