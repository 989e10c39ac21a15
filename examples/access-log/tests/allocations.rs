//! Each test measures one operation, and asserts figures that were counted by reading the code.

use std::alloc::System;

use access_log::{hits_by_path, parse_line, parse_log, render_table, sample_log, status_of};
use probe_alloc::{LockedAllocator, Stats, memory_measured};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

/// Allocations, reallocations and bytes. They are printed for `scripts/perf-flamegraphs.sh`.
fn figures(stats: Stats) -> (usize, usize, usize) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    println!("measured {name} {} {} {}", stats.allocations, stats.reallocations, stats.bytes_allocated);
    (stats.allocations, stats.reallocations, stats.bytes_allocated)
}

#[test]
fn parse_one_line() {
    let stats = memory_measured(&GLOBAL, || assert!(parse_line("192.0.2.1 GET /docs/install 200").is_some()));
    // Four fields of 16 bytes, the client's 9 bytes, and a path that grows from 8 bytes to 16.
    assert_eq!(figures(stats), (3, 1, 64 + 9 + 16));
}

#[test]
fn parse_large() {
    let log = sample_log(400);
    let stats = memory_measured(&GLOBAL, || assert_eq!(parse_log(&log).len(), 400));
    // Every four lines: 12 for fields, clients and paths, and 8 for two queries and their strings.
    // Three of those strings outgrow 8 bytes, and the list of requests doubles from 4 to 512.
    let (fields, paths, queries) = (400 * 64, 100 * (8 + 16 + 8 + 16), 100 * (2 * 4 * 48 + 5 * 8 + 16));
    let clients = 2 * (10 * 9 + 90 * 10 + 100 * 11);
    assert_eq!(figures(stats), (100 * 20 + 1, 100 * 3 + 7, fields + paths + queries + clients + 512 * 80));
}

#[test]
fn count_hits_by_path() {
    let requests = parse_log(&sample_log(100));
    let stats = memory_measured(&GLOBAL, || assert_eq!(hits_by_path(&requests).len(), 4));
    // A copy of every request's path, needed or not, and one tree node of 11 keys and values.
    assert_eq!(figures(stats), (100 + 1, 0, 25 * (1 + 13 + 7 + 10) + 11 * (24 + 8) + 16));
}

#[test]
fn render_the_table() {
    let hits = hits_by_path(&parse_log(&sample_log(100)));
    let stats = memory_measured(&GLOBAL, || assert_eq!(render_table(&hits).lines().count(), 4));
    // One string for each row, and the table.
    assert_eq!(figures(stats).0, 4 + 1);
}

#[test]
fn status_needs_no_allocation() {
    let stats = memory_measured(&GLOBAL, || assert_eq!(status_of("192.0.2.1 GET / 404"), Some(404)));
    assert_eq!(figures(stats), (0, 0, 0));
}
