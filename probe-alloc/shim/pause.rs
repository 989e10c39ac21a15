//! Holds a thread while the collector looks at the process's memory.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use crate::recorder::os::sys;
use crate::recorder::transport::{chunks, connection};

/// How often a waiting thread looks whether the collector still lives.
const PATIENCE: Duration = Duration::from_millis(250);

/// Takes a ticket, has `announce` send it, and waits until the collector resumes that ticket. A sampled
/// program waits only briefly.
pub fn until_resumed(announce: impl FnOnce(u32) -> Option<()>) -> Option<()> {
    let header = &connection::current()?.header;
    let ticket = header.tickets.fetch_add(1, Relaxed).wrapping_add(1);
    announce(ticket)?;
    chunks::wake_collector(header);
    loop {
        let resumed = header.resumed(ticket).load(Acquire);
        // A later ticket can have overwritten this one's place, which also lets this thread go on.
        if resumed.wrapping_sub(ticket) as i32 >= 0 || chunks::is_collector_gone(header) {
            return Some(());
        }
        let has_timed_out = !sys::futex_wait(header.resumed(ticket), resumed, PATIENCE);
        if has_timed_out && header.sample_bytes.load(Relaxed) != 0 {
            return None;
        }
    }
}
