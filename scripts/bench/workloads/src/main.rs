//! `workloads NAME REPEATS [FILE]`: allocates in one of four patterns.

use std::hint::black_box;

#[cfg(feature = "locked")]
#[global_allocator]
static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();

#[cfg(feature = "dhat")]
#[global_allocator]
static GLOBAL: dhat::Alloc = dhat::Alloc;

/// Allocates and frees `repeats` blocks, `depth` frames further in.
#[inline(never)]
fn deep_loop(depth: usize, repeats: usize) {
    if depth == 0 {
        for n in 0..repeats {
            black_box(Box::new(n));
        }
    } else {
        deep_loop(depth - 1, repeats);
    }
    black_box(depth);
}

fn json(repeats: usize) {
    let item = |n| {
        format!(
            r#"{{"id":{n},"name":"item {n}","tags":["a","b","c"],"owner":{{"login":"user{n}","roles":[{{"kind":"admin"}}]}}}}"#
        )
    };
    let text = format!("[{}]", (0..1000).map(item).collect::<Vec<_>>().join(","));
    for _ in 0..repeats {
        black_box(serde_json::from_str::<serde_json::Value>(&text).expect("the text is JSON"));
    }
}

fn rust_source(repeats: usize, path: &str) {
    let text = std::fs::read_to_string(path).expect("the file is readable");
    for _ in 0..repeats {
        black_box(syn::parse_file(&text).expect("the file is Rust"));
    }
}

fn main() {
    #[cfg(feature = "dhat")]
    let _profiler = dhat::Profiler::builder().trim_backtraces(None).build();

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let repeats = arguments[1].parse().expect("REPEATS is a number");
    match arguments[0].as_str() {
        "loop" => deep_loop(30, repeats),
        "json" => json(repeats),
        "syn" => rust_source(repeats, &arguments[2]),
        "threads" => std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| deep_loop(30, repeats / 2));
            }
        }),
        other => panic!("no workload is called {other}"),
    }
}
