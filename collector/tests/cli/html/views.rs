//! Profiles for the page's views and for its awkward cases, with figures that can be added by eye.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::profiles::Writer;

const PUSH: &str = "alloc::vec::Vec<T,A>::push@library/vec.rs@1";

/// One function with a light and a heavy line, a light callee, and 120 more tests to scroll through.
pub fn uneven(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let load = "demo::input::files::load@src/lib.rs@12";
    let next = "<demo::lexer::Lexer as core::iter::Iterator>::next@src/lexer.rs@4";
    let stacks: [(&[&str], u64); 5] = [
        (&["demo::main@src/lib.rs@1", PUSH], 24),
        (&["demo::main@src/lib.rs@12", load, PUSH], 20_000_000),
        (&["demo::main@src/lib.rs@13", next, PUSH], 10_000_000),
        (&["demo::main@src/lib.rs@14", "demo::tiny@src/zlib.rs@1"], 6),
        (&["demo::main@src/lib.rs@14", "demo::tinier@src/zlib.rs@2"], 2),
    ];
    let sites = stacks.map(|(frames, bytes)| writer.site(frames, json!({"allocations": 1, "bytes": bytes})));
    writer.test("uneven", &sites, json!({}));

    let shared = json!({"reallocations": 2, "growth": {"steps": 7, "to_bytes": 512}});
    let moved = json!({"allocations": 10, "frees": 1, "lifetimes": [1, 0, 0, 0, 0, 0, 0, 0]});
    let leaks = json!({
        "allocations": 10, "frees": 1, "lifetimes": [1, 0, 0, 0, 0, 0, 0, 0], "leaked": 90, "leaked_blocks": 9,
        "outlived": 90, "region_repeats": 3,
    });
    let sites = [
        writer.site(&["demo::grow@src/a.rs@1", PUSH], shared),
        writer.site(&["demo::make@src/a.rs@2", PUSH], moved),
        writer.site(&["demo::serve@src/a.rs@3", "region request@@0", "demo::keep@src/a.rs@4", PUSH], leaks),
    ];
    writer.test("remarks", &sites, json!({}));
    for number in 1..=120 {
        let site = writer.site(&["demo::filler@src/fill.rs@1"], json!({"allocations": 1}));
        writer.test(&format!("a_module::with_a_long_name::filler_{number:03}"), &[site], json!({}));
    }
    writer.save(folder.join("uneven.json"), 0)
}

fn holder(kind: &str, name: &str, path: &[u32], bytes: u64, blocks: u64) -> Value {
    json!({"root": {"kind": kind, "name": name}, "path": path, "bytes": bytes, "blocks": blocks})
}

/// The test `serve` has everything that `--inspect` and `--guard` add. `plain` has none of that, and
/// `unscoped` does not know the library's calls.
pub fn inspected(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    // Holders and errors refer to stacks by number, and only the first stacks keep their numbers when a
    // profile is read.
    let [map, request, node] = [
        ("cache@src/cache.rs@12", "HashMap<u64, Arc<Request>>"),
        ("parse@src/index.rs@20", "Arc<Request>"),
        ("link@src/node.rs@7", "Rc<Node>"),
    ]
    .map(|(frame, type_)| writer.site(&[&format!("demo::{frame}")], json!({"type": type_})));
    let mut site = |frames: &[&str], type_: &str, library: bool, mut figures: Value| {
        (figures["type"], figures["library"]) = (type_.into(), library.into());
        writer.site(frames, figures)
    };
    let leak = |blocks: u64, bytes: u64| json!({"allocations": blocks, "bytes": bytes, "peak": bytes, "leaked": bytes, "leaked_blocks": blocks});
    let mut lost = leak(2, 80);
    lost["inspected"] = json!({"unreachable": 80});
    let roomy = json!({"unused": 64_000, "room": 65_536, "most_used": 1536, "counts_zeros": true});
    let idle = json!({"held": 20_000, "lag": 1000, "drag": 15_000, "void": 500, "is_sampled": true});
    let (copy, test) = ("demo::copy@src/copy.rs@3", "tests::serve@tests/t.rs@9");
    let sites = [
        site(&["demo::cache@src/cache.rs@12"], "HashMap<u64, Arc<Request>>", true, leak(1, 1000)),
        site(&["demo::parse@src/index.rs@20"], "Arc<Request>", true, leak(90, 9000)),
        site(&["demo::link@src/node.rs@7"], "Rc<Node>", true, lost),
        site(
            &["demo::read@src/io.rs@5"],
            "Vec<u8>",
            true,
            json!({"allocations": 1, "bytes": 65_536, "inspected": roomy}),
        ),
        site(
            &["demo::read@src/io.rs@6"],
            "Vec<u8>",
            true,
            json!({"allocations": 1, "bytes": 20_000, "inspected": idle}),
        ),
        site(&[copy, PUSH], "Vec<Token>", true, json!({"allocations": 300, "bytes": 300})),
        site(&[copy, PUSH], "Vec<u8>", true, json!({"allocations": 100, "bytes": 900})),
        // The library calls back into a line of the test, which the test also runs by itself.
        site(&["demo::each@src/each.rs@1", test], "String", true, json!({"allocations": 5, "bytes": 50})),
        site(&[test], "String", false, json!({"allocations": 500, "bytes": 5000})),
    ];
    let held = [
        holder("static", "CACHE", &[0, 1], 9000, 90),
        holder("static", "CACHE", &[0], 1000, 1),
        holder("unreachable", "a cycle", &[2], 80, 2),
    ];
    let at_peak = [holder("stack", "serve", &[1], 10_080, 93)];
    let overrun = json!({"kind": "overrun", "count": 1, "block": {"size": 100}, "offsets": [100, 100], "allocated": request});
    let places = [map, request, node];
    let more = json!({
        "coverage": {"calls": true, "sizes": true, "frees": true, "contents": true, "uses": true},
        "knows_library": true, "is_guarded": true, "errors": [overrun],
        "snapshots": [{"at": "peak", "places": places, "holders": at_peak}, {"at": "end", "places": places, "holders": held}],
    });
    writer.test("serve", &sites, more);
    let site = writer.site(&[copy, PUSH], json!({"allocations": 100, "library": true, "type": "Vec<Token>"}));
    writer.test("plain", &[site], json!({"knows_library": true}));
    let site = writer.site(&[test], json!({"allocations": 7}));
    writer.test("unscoped", &[site], json!({"status": "failed"}));
    writer.save(folder.join("inspected.json"), 0)
}

/// One side of a change with every kind of test. The head's lines are two further down.
pub fn reviewed(folder: &Path, is_head: bool) -> PathBuf {
    let mut writer = Writer::default();
    let side = |base: u64, head: u64| if is_head { head } else { base };
    let frame = format!("demo::parse@src/long.rs@{}", side(1, 3));
    let mut test = |name: &str, allocations: u64, peak: u64, more: Value| {
        let figures = json!({"allocations": allocations, "bytes": peak, "peak": peak, "library": true, "type": "Vec<Token>"});
        let site = writer.site(&[&frame, PUSH], figures);
        writer.test(name, &[site], super::profiles::with(json!({"knows_library": true}), more));
    };
    test("grows", side(100, 700), side(1000, 1100), json!({}));
    test("shrinks", side(50, 40), side(123_456_789, 23_456_789), json!({}));
    test("same_peak", side(10, 12), 300, json!({}));
    test("same", 5, 7000, json!({}));
    test(
        "random",
        4,
        10,
        json!({"runs": [{"allocations": 4, "reallocations": 0}, {"allocations": 6, "reallocations": 0}]}),
    );
    test("breaks", 1, 20, json!({"status": if is_head { "failed" } else { "passed" }}));
    test(if is_head { "new" } else { "old" }, side(3, 9), side(30, 90), json!({}));
    writer.save(folder.join(if is_head { "after.json" } else { "before.json" }), 0)
}

/// A server over 8 seconds: a slow leak, a cache that is full after 2, and a queue that drains.
pub fn growing(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let mut site = |frame: &str, type_: &str, live: fn(u64) -> u64| {
        let points =
            Vec::from_iter((1..=8).map(|at| json!([at * 1000, [live(at), at, 0, live(at.min(2)), 0]])));
        let series = json!({"points": points, "born": {"2000": live(8)}});
        writer.site(&[frame], json!({"allocations": 8, "type": type_, "series": series}))
    };
    let sites = [
        site("demo::log_in@src/index.rs@20", "Session", |second| second * 10_000),
        site("demo::cache@src/cache.rs@12", "Page", |second| second.min(2) * 4_000_000),
        site("demo::queue@src/queue.rs@2", "Job", |second| (9 - second) * 30_000),
    ];
    let resident = |at| {
        (at != 3)
            .then(|| json!({"total": 20_000_000, "files": 2_000_000, "live": 8_110_000, "kept": 9_000_000}))
    };
    let more = json!({
        "coverage": {"calls": true, "sizes": true, "frees": true, "history": true},
        "history": {"times": Vec::from_iter((0..=8).map(|at| at * 1000)), "resident": Vec::from_iter((0..=8).map(resident))},
    });
    writer.test("server", &sites, more);
    writer.save(folder.join("growing.json"), 0)
}

/// Under `--sample 1000`: a program with two sites, and one of which no call was picked.
pub fn sampled(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let sites = [("demo::parse@src/index.rs@20", 400_000), ("demo::cache@src/cache.rs@12", 2000)].map(|(frame, bytes)| {
        let variances = json!({"interval": 1000, "heaviest": 10, "calls": bytes / 10, "bytes": bytes * 1000, "leaked": bytes * 1000});
        let figures = json!({"allocations": bytes / 100, "bytes": bytes, "leaked": bytes, "leaked_blocks": bytes / 100, "sampled": variances});
        writer.site(&[frame], figures)
    });
    let more = json!({"coverage": {"calls": true, "sizes": true, "frees": true, "sample_bytes": 1000}});
    writer.test("server", &sites, more.clone());
    writer.test("quiet", &[], more);
    writer.save(folder.join("sampled.json"), 0)
}

/// Three tests whose lines are generic, in several regions, of several types, partly the library's, or tied.
pub fn mixed(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let [small, large] = ["demo::parse::<u8>@src/parse.rs@7", "demo::parse::<u64>@src/parse.rs@7"];
    let (get, put, helper) = ("get@@0", "put@@0", "tests::helper@tests/t.rs@2");
    let stacks: [(&[&str], Option<&str>, bool); 7] = [
        (&[get, small, PUSH], Some("Vec<u8>"), true),
        (&[put, large, PUSH], Some("Vec<u64>"), true),
        (&[large, PUSH], Some("Vec<u64>"), true),
        (&[get, "demo::each@src/each.rs@1", helper, PUSH], Some("Vec<u8>"), true),
        (&[helper, PUSH], None, false),
        (&[put, "demo::z@src/a.rs@9"], Some("String"), true),
        (&["demo::a@src/a.rs@10"], None, true),
    ];
    let tests = [
        ("get_one", [10, 20, 40, 3, 50, 5, 5]),
        ("get_two", [1, 0, 2, 90, 7, 0, 33]),
        ("put_one", [0, 4, 0, 0, 300, 61, 28]),
    ];
    for (name, counts) in tests {
        let reached = stacks.iter().zip(counts).zip(1..).filter(|&((_, calls), _)| calls > 0);
        let sites = Vec::from_iter(reached.map(|((&(frames, type_, library), calls), number)| {
            let figures = json!({
                "allocations": calls, "bytes": calls * number * 8, "peak": 1000 - calls * 3, "leaked": calls % 4,
                "type": type_, "library": library,
            });
            writer.site(frames, figures)
        }));
        writer.test(name, &sites, json!({"knows_library": true}));
    }
    writer.save(folder.join("mixed.json"), 0)
}

/// Two processes under `--sample 1000 --every 1s`. Each has a leak of 10 kB a second, a large cache that
/// turns over and seems to gain twice as much, a queue that drains, and a buffer that stays as it is.
pub fn sampled_growth(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let lines: [(&str, &str, i64, i64, i64); 4] = [
        ("demo::leak@src/index.rs@20", "Session", 0, 10_000, 0),
        ("demo::cache@src/cache.rs@12", "Page", 50_000_000, 20_000, 50_000_000),
        ("demo::queue@src/queue.rs@2", "Job", 30_000, -3000, 0),
        ("tests::setup@tests/t.rs@1", "Page", 9000, 0, 0),
    ];
    for name in ["first", "second"] {
        let sites = lines.map(|(frame, type_, start, gain, turnover)| {
            let bytes = |second: i64| start + second * (gain.max(0) + turnover);
            let points = Vec::from_iter((1..=8).map(|at| json!([at * 1000, [start + at * gain, at, 0, bytes(at), 0]])));
            let figures = json!({
                "allocations": 8, "bytes": bytes(8), "type": type_, "library": frame.starts_with("demo"),
                "series": {"points": points, "sample_bytes": 1000}, "sampled": {"interval": 1000, "bytes": bytes(8) * 1000},
            });
            writer.site(&[frame], figures)
        });
        let more = json!({
            "coverage": {"calls": true, "sizes": true, "frees": true, "history": true, "sample_bytes": 1000},
            "history": {"times": Vec::from_iter((0..=8).map(|at| at * 1000)), "resident": vec![Value::Null; 9]},
            "knows_library": true,
        });
        writer.test(name, &sites, more);
    }
    writer.save(folder.join("sampled-growth.json"), 0)
}
