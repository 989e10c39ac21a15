//! The shim as the recorder sees it, and who listens to the calls that pass through its `malloc`.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::abi::Host;
use crate::recorder::calls::{Listeners, Reporter};
use crate::recorder::thread::Thread;
use crate::recorder::wire::description::{Hook, Note};
use crate::recorder::wire::mapping::Change;
use crate::recorder::{builtin, probes, process, sample};
use crate::{mode, tls};

pub struct Shim;

impl Host for Shim {
    #[inline(always)]
    fn thread() -> &'static Thread {
        tls::thread()
    }

    fn note(note: Note, text: &[u8]) {
        builtin::note(Self::thread(), note, text);
        if Self::fires_probes() {
            probes::note(Self::thread(), note, text);
        }
    }

    fn before_mapping(change: Change) {
        mode::before_mapping(change);
    }

    /// A `LockedAllocator` that has taken over fires its own probes. Until then the shim fires them.
    fn fires_probes() -> bool {
        process::is_hooked_at(Hook::Malloc)
    }
}

impl Reporter for Shim {}

const NOBODY: u8 = 0;
const EVERY_CALL: u8 = 1;
const SAMPLER: u8 = 2;

static LISTENERS: AtomicU8 = AtomicU8::new(NOBODY);

/// Sets where this process's calls are intercepted. Call it before the program has threads.
pub fn set_hook(hook: Hook) {
    process::set_hook(hook);
    let at_malloc = if sample::is_asked_for() { SAMPLER } else { EVERY_CALL };
    LISTENERS.store(if hook == Hook::Malloc { at_malloc } else { NOBODY }, Relaxed);
}

#[inline(always)]
pub fn listeners() -> Listeners {
    let listeners = LISTENERS.load(Relaxed);
    Listeners { every_call: listeners == EVERY_CALL, sampler: listeners == SAMPLER, is_measured: false }
}
