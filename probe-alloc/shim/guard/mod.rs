//! The shim's part of `--guard`: it finds damage, and the collector names the block.
//!
//! `calls` stands in for libc's allocator. Each `block` lies between two red zones, is listed in the
//! `table`, and waits in `quarantine` once it is freed. `sweep` checks them all: now and then, at the
//! exit, and when one of the `signals` ends the program. `layouts` hears what Rust's allocator is
//! told, `history` where blocks are freed, and `protect` puts chosen ones against a page that faults.

mod block;
mod calls;
mod history;
mod layouts;
mod protect;
mod quarantine;
mod report;
mod signals;
mod sweep;
mod table;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;

pub use calls::install;
pub use layouts::handle as handle_layouts;
pub use signals::change_action;

use crate::next::Sigaction;
use crate::recorder::wire::guard::{GuardReport, Layouts};
use crate::tls;

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void), data: *mut c_void, module: *mut c_void) -> c_int;
}

pub fn started(layouts: Layouts) {
    layouts::set_kind(layouts);
    if layouts == Layouts::OfCustom {
        history::note_own_allocator();
    }
    protect::prepare();
    report::send(GuardReport::Started(layouts));
}

pub fn constructed(real_sigaction: Option<Sigaction>) {
    static ONCE: Once = Once::new();
    extern "C" fn exiting(_: *mut c_void) {
        sweep::at_end();
    }
    ONCE.call_once(|| {
        // SAFETY: the handler has the type that libc expects. One of no module that is registered
        // this early runs after every other, and after all destructors.
        tls::thread().muted(|| unsafe { __cxa_atexit(exiting, null_mut(), null_mut()) });
        real_sigaction.into_iter().for_each(signals::catch_all);
    });
}

pub fn exiting_at_once() {
    sweep::at_end();
}
