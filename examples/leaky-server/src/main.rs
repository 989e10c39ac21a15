//! An HTTP server that never forgets a session, beside a cache that is much larger and does no harm.
//!
//! ```text
//! leaky-server serve [PORT]             prints its address on loopback, and serves until it is ended
//! leaky-server load PORT SECONDS [RATE] sends RATE requests a second, or as many as it can
//! ```

mod load;
mod server;

use std::io;
use std::time::Duration;

// Only `collect --backend ebpf --pid` needs this.
#[cfg(feature = "probes")]
#[global_allocator]
static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();

const USAGE: &str = "usage: leaky-server serve [PORT] | load PORT SECONDS [RATE]";

fn main() -> io::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let numbers: Option<Vec<u16>> = words.iter().skip(1).map(|word| word.parse().ok()).collect();
    let seconds = |count: u16| Duration::from_secs(count.into());
    let runtime = tokio::runtime::Runtime::new()?;
    match (words.first().map(String::as_str), numbers.as_deref()) {
        (Some("serve"), Some(&[])) => runtime.block_on(server::serve(0)),
        (Some("serve"), Some(&[port])) => runtime.block_on(server::serve(port)),
        (Some("load"), Some(&[port, time])) => runtime.block_on(load::run(port, seconds(time), None)),
        (Some("load"), Some(&[port, time, rate @ 1..=u16::MAX])) => {
            runtime.block_on(load::run(port, seconds(time), Some(rate)))
        }
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, USAGE)),
    }
}
