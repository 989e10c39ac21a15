//! `workloads NAME REPEATS [FILE]`: allocates in one of several patterns, and prints the processor
//! time that took, in nanoseconds.

use std::collections::BTreeMap;
use std::hint::black_box;

#[cfg(feature = "locked")]
#[global_allocator]
static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();

#[cfg(feature = "dhat")]
#[global_allocator]
static GLOBAL: dhat::Alloc = dhat::Alloc;

#[cfg(feature = "heapscope")]
#[global_allocator]
static GLOBAL: heapscope::Alloc = heapscope::Alloc::system();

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

fn random_numbers() -> impl Iterator<Item = u64> {
    let step = |&state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), step).map(|state| state >> 24)
}

/// Each of the `depth` lowest bits of `path` picks one of two calls.
#[inline(never)]
fn branch(depth: u32, path: u64) {
    if depth == 0 {
        black_box(Box::new(path));
    } else if path & 1 == 0 {
        left(depth, path);
    } else {
        right(depth, path);
    }
}

#[inline(never)]
fn left(depth: u32, path: u64) {
    branch(depth - 1, path >> 1);
    black_box([0_u8; 8]);
}

/// Its frame is larger than its twin's, so paths differ in their layout too.
#[inline(never)]
fn right(depth: u32, path: u64) {
    branch(depth - 1, path >> 1);
    black_box([1_u8; 40]);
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

    #[cfg(feature = "heapscope")]
    let _profiler =
        heapscope::Profiler::builder().max_depth(usize::MAX).build().expect("there are frame pointers");

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let repeats = arguments[1].parse().expect("REPEATS is a number");
    match arguments[0].as_str() {
        "loop" => deep_loop(30, repeats),
        "paths" => random_numbers().take(repeats).for_each(|path| branch(12, path)),
        "btree" => {
            let mut map = BTreeMap::new();
            map.extend(random_numbers().take(repeats).map(|key| (key, Box::new(key))));
            black_box(map);
        }
        "json" => json(repeats),
        "syn" => rust_source(repeats, &arguments[2]),
        "threads" => std::thread::scope(|scope| {
            for _ in 0..64 {
                scope.spawn(|| deep_loop(30, repeats / 64));
            }
        }),
        other => panic!("no workload is called {other}"),
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    println!("inside {}", time.tv_sec * 1_000_000_000 + time.tv_nsec);
}
