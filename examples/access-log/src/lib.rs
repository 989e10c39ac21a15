//! Parses a web server's access log and summarises it. The code is ordinary, with the usual
//! avoidable allocations left in, so that its flamegraphs have something to show.

mod parser;
mod summary;

pub use parser::{Request, parse_line, parse_log, status_of};
pub use summary::{hits_by_path, render_table};

/// A made-up log of `lines` requests.
pub fn sample_log(lines: usize) -> String {
    const TARGETS: [&str; 4] = ["/", "/docs/install", "/search?q=heap%20profiler&page=2", "/api/items?id=7"];
    let line = |n: usize| {
        format!("192.0.2.{} GET {} {}\n", n % 200, TARGETS[n % 4], if n % 10 == 9 { 404 } else { 200 })
    };
    (0..lines).map(line).collect()
}
