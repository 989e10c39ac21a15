//! A stand-in for a server whose memory keeps growing. One line allocates every request, so a
//! flamegraph cannot tell the cache, which is bounded, from the leak.
//!
//! ```sh
//! alloc-flame collect --inspect -o profile.json -- target/debug/request-server 5000
//! alloc-flame why profile.json
//! ```
//!
//! With no number of requests, it runs until it is stopped.

mod cache;
mod hooks;
mod parse;

use std::time::Duration;

fn serve(id: u64) {
    let request = parse::request(id);
    if request.is_subscription() {
        hooks::on_change(request);
    } else {
        cache::remember(request);
    }
}

fn main() {
    let requests = std::env::args().nth(1).map(|count| count.parse().expect("give a number of requests"));
    for id in 0..requests.unwrap_or(u64::MAX) {
        serve(id);
        if requests.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    println!("{} subscribers were told", hooks::notify());
}
