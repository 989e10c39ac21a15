//! Catches the signals that end a program. The shim's handler runs first, but `sigaction` shows the program
//! only its own, because Rust's runtime, for one, sets a handler only where it finds none.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::report::send_with_stack;
use super::{protect, sweep};
use crate::next::Sigaction;
use crate::recorder::os::sys;
use crate::recorder::wire::guard::GuardReport;

const SIGSEGV: c_int = 11;
/// `SIGSEGV`, `SIGILL`, `SIGTRAP`, `SIGABRT`, `SIGBUS`, `SIGFPE`, and the `SIGINT` and `SIGTERM` that end a
/// long run.
const CAUGHT: [c_int; 8] = [SIGSEGV, 4, 5, 6, 7, 8, 2, 15];
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SA_SIGINFO: u32 = 4;
const SA_ONSTACK: u32 = 0x0800_0000;
const SA_RESETHAND: u32 = 0x8000_0000;

/// A `struct sigaction`, as both glibc and musl have it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: u32,
    padding: u32,
    restorer: usize,
}

const DEFAULT: Action = Action { handler: SIG_DFL, mask: [0; 16], flags: 0, padding: 0, restorer: 0 };

/// The start of a `siginfo_t`.
#[repr(C)]
struct Info {
    numbers: [c_int; 4],
    address: usize,
}

const ACTION_WORDS: usize = size_of::<Action>() / 8;

/// An [`Action`] as atomic words, because a signal can arrive on one thread while another changes it.
struct Asked([AtomicU64; ACTION_WORDS]);

impl Asked {
    fn get(&self) -> Action {
        // SAFETY: an `Action` is all integers, so any words make a valid one.
        unsafe { transmute(self.0.each_ref().map(|word| word.load(Relaxed))) }
    }

    fn set(&self, action: Action) {
        // SAFETY: an `Action` is all integers, with its padding as a field, so each byte is initialised.
        let words: [u64; ACTION_WORDS] = unsafe { transmute(action) };
        self.0.iter().zip(words).for_each(|(stored, word)| stored.store(word, Relaxed));
    }
}

/// The action that the program has set for each signal of `CAUGHT`. All zeros is the default action.
static ASKED: [Asked; CAUGHT.len()] = [const { Asked([const { AtomicU64::new(0) }; _]) }; _];
static REAL: OnceLock<Sigaction> = OnceLock::new();

unsafe extern "C" {
    safe fn raise(signal: c_int) -> c_int;
}

fn asked(signal: c_int) -> Option<&'static Asked> {
    ASKED.get(CAUGHT.iter().position(|&caught| caught == signal)?)
}

pub fn catch_all(real: Sigaction) {
    REAL.get_or_init(|| real);
    for signal in CAUGHT {
        let mut found = DEFAULT;
        // SAFETY: `found` has the layout of a `struct sigaction`, and the other pointers are null.
        unsafe {
            real(signal, null(), (&raw mut found).cast());
            change_action(signal, (&raw const found).cast(), null_mut());
        }
    }
}

/// Does the work of `sigaction`, or returns `None` for a signal that the shim leaves alone.
///
/// # Safety
/// `new` and `old` must each be null or point to a `struct sigaction`.
pub unsafe fn change_action(signal: c_int, new: *const c_void, old: *mut c_void) -> Option<c_int> {
    let (real, asked, ours) = (REAL.get()?, asked(signal)?, handle as *const () as usize);
    // Signals are blocked, so that no handler runs on this thread while its action is half written.
    // SAFETY: `new` and `old` are null or point to a `struct sigaction`, whose layout `Action` has.
    sys::with_signals_blocked(|| unsafe {
        let (new, earlier, mut found) = (new.cast::<Action>().as_ref().copied(), asked.get(), DEFAULT);
        let in_front = |new: Action| match new.handler {
            SIG_IGN => new,
            SIG_DFL => Action { handler: ours, flags: SA_SIGINFO | SA_ONSTACK, ..DEFAULT },
            _ => Action { handler: ours, flags: new.flags & !SA_RESETHAND | SA_SIGINFO, ..new },
        };
        let set = new.map(in_front);
        new.filter(|new| new.handler != ours).inspect(|&new| asked.set(new));
        let status = real(
            signal,
            set.as_ref().map_or(null(), |set| std::ptr::from_ref(set).cast()),
            (&raw mut found).cast(),
        );
        if let Some(old) = old.cast::<Action>().as_mut() {
            *old = if found.handler == ours { earlier } else { found };
        }
        Some(status)
    })
}

extern "C" fn handle(signal: c_int, info: &Info, context: *mut c_void) {
    if signal == SIGSEGV && protect::lift(info.address).is_some() {
        return send_with_stack(GuardReport::Faulted { address: info.address as u64 });
    }
    let (Some(real), Some(asked)) = (REAL.get(), asked(signal)) else { return };
    // SAFETY: `action.handler` is a function that the program set for this signal. One that takes a single
    // argument ignores the others.
    unsafe {
        let action = asked.get();
        if action.handler > SIG_IGN {
            if action.flags & SA_RESETHAND != 0 {
                asked.set(DEFAULT);
            }
            return transmute::<usize, extern "C" fn(c_int, &Info, *mut c_void)>(action.handler)(
                signal, info, context,
            );
        }
        sweep::at_end();
        real(signal, std::ptr::from_ref(&DEFAULT).cast(), null_mut());
        raise(signal);
    }
}
