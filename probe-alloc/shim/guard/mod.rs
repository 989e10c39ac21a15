//! The shim's part of `--guard`: it finds damage, and the collector names the block.
//!
//! `calls` stands in for libc's allocator. Each `block` lies between two red zones, is listed in the `table`,
//! and waits in `quarantine` once it is freed. `sweep` checks all blocks: at intervals, at the exit, and when
//! one of the `signals` ends the program. `layouts` learns the layouts that Rust's allocator is given,
//! `history` keeps the stacks of recent frees, and `protect` puts chosen blocks against a read-only page.
//! `shared` serves the other entry points of a library that provides `malloc`.

mod block;
mod calls;
mod history;
mod layouts;
mod protect;
mod quarantine;
mod report;
mod shared;
mod signals;
mod sweep;
mod table;

pub use calls::install;
pub use layouts::handle as handle_layouts;
pub use signals::change_action;

use crate::next::Sigaction;
use crate::recorder::wire::guard::{GuardReport, Layouts};

pub fn started(layouts: Layouts) {
    layouts::set_kind(layouts);
    if layouts == Layouts::OfCustom {
        history::note_own_allocator();
    }
    protect::prepare();
    report::send(GuardReport::Started(layouts));
}

pub fn constructed(real_sigaction: Option<Sigaction>) {
    real_sigaction.into_iter().for_each(signals::catch_all);
}

pub fn exiting() {
    sweep::at_end();
}
