//! A suite with all that a page has a view for besides plain allocations, and a change to it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::profiles::{Writer, with};

const PARSE: &str = "demo::<impl demo::tree::Document>::parse@src/parse.rs@30";
const CLONE: &str = "alloc::string::String::clone@library/string.rs@1";
const LAZY: &str = "std::sync::lazy_lock::LazyLock<T,F>::force@library/lazy_lock.rs@1";
const BOX: &str = "alloc::boxed::Box<T>::new@library/boxed.rs@1";

fn site(writer: &mut Writer, frames: &[&str], type_: &str, figures: Value) -> Value {
    writer.site(frames, with(figures, json!({"type": type_, "library": true})))
}

fn test(writer: &mut Writer, name: &str, sites: &[Value], more: Value) {
    let coverage = json!({"calls": true, "sizes": true, "frees": true, "mappings": true, "contents": true});
    let usual = json!({"knows_library": true, "coverage": coverage, "unexplained": {}});
    writer.test(name, sites, with(usual, more));
}

/// `parse_a` and `parse_b` make short strings and share one-time work. The other tests are named for what they show.
pub fn suite(folder: &Path) -> PathBuf {
    let writer = &mut Writer::default();
    // Holders and errors refer to stacks by number, and only the first stacks keep their numbers.
    let pair = "demo::pair@src/index.rs@20";
    let place = writer.site(&[pair], json!({"type": "Box<Node>"}));
    for (name, words, room) in [("parse_a", 3000, 100_000), ("parse_b", 1000, 8000)] {
        let short = json!({"allocations": words, "frees": words, "bytes": 8 * words, "sizes": [8, 8]});
        let table = json!({"allocations": 40, "bytes": 400});
        let used = if name == "parse_a" { 0 } else { 2016 };
        let inspected = json!({"unused": room - used, "room": room, "most_used": used});
        let buffer = json!({"allocations": 1, "bytes": room, "inspected": inspected});
        let sites = [
            site(writer, &[PARSE, "demo::word@src/long.rs@3", CLONE], "String", short),
            site(writer, &[PARSE, "demo::node@src/node.rs@5", BOX], "Box<Node>", json!({"allocations": 50})),
            site(writer, &[LAZY, "demo::TABLE@src/table.rs@2", BOX], "Box<Entry>", table),
            site(writer, &["demo::read@src/io.rs@5"], "Vec<u8>", buffer),
        ];
        test(writer, name, &sites, json!({}));
    }

    let mapping = json!({"bytes": 200_000_000, "peak": 200_000_000, "mapped": {"blocks": 1}});
    let sites = [site(writer, &["demo::map@src/map.rs@7"], "mapped memory", mapping)];
    test(writer, "maps", &sites, json!({}));
    test(writer, "hides", &[], json!({"unexplained": {"bytes": 64_000_000}}));
    test(writer, "wobbles", &[], json!({"flaky": true}));

    let sites = [(CLONE, "String", 900), (BOX, "Box<Node>", 100)].map(|(call, type_, bytes)| {
        site(writer, &[pair, call], type_, json!({"allocations": 1, "bytes": bytes, "peak": bytes}))
    });
    let holders =
        [json!({"root": {"kind": "static", "name": "ROOT"}, "path": [0], "bytes": 100, "blocks": 1})];
    let scans = ["peak", "end"].map(|at| json!({"at": at, "places": [place], "holders": holders}));
    let error =
        json!({"kind": "overrun", "count": 1, "block": {"size": 8}, "offsets": [8, 8], "culprit": place});
    test(writer, "holds", &sites, json!({"snapshots": scans, "is_guarded": true, "errors": [error]}));
    std::mem::take(writer).save(folder.join("suite.json"), 0)
}

/// A line that makes 3 calls in a static's initialiser and 500 outside it, and a recursion 1,000 frames deep.
pub fn partly_once(folder: &Path) -> PathBuf {
    let (writer, word) = (&mut Writer::default(), "demo::word@src/long.rs@3");
    let recursion = [vec!["demo::descend@src/deep.rs@2"; 1000], vec![BOX]].concat();
    let sites = [
        site(writer, &[LAZY, word, CLONE], "String", json!({"allocations": 3})),
        site(writer, &[PARSE, word, CLONE], "String", json!({"allocations": 500})),
        site(writer, &[LAZY, "demo::TABLE@src/table.rs@2", BOX], "Box<Entry>", json!({"allocations": 40})),
        site(writer, &recursion, "Box<Node>", json!({"allocations": 600})),
    ];
    test(writer, "mixed", &sites, json!({}));
    std::mem::take(writer).save(folder.join("once.json"), 0)
}

/// Two tests that reach one line from different statics, with 3 and 4 calls, and a test that a search can leave out.
pub fn two_statics(folder: &Path) -> PathBuf {
    let writer = &mut Writer::default();
    for (name, initialiser, calls) in
        [("uses_a", "demo::A@src/a.rs@1", 3), ("uses_b", "demo::B@src/b.rs@1", 4)]
    {
        let frames = [LAZY, initialiser, "demo::word@src/long.rs@3", CLONE];
        let sites = [site(writer, &frames, "String", json!({"allocations": calls}))];
        test(writer, name, &sites, json!({}));
    }
    test(writer, "other", &[], json!({}));
    std::mem::take(writer).save(folder.join("statics.json"), 0)
}

/// One side of a change to 60 tests, one of which spawns a binary. The head adds a test that fails.
pub fn crowded(folder: &Path, is_head: bool) -> PathBuf {
    let writer = &mut Writer::default();
    let sites =
        [site(writer, &[PARSE, CLONE], "String", json!({"allocations": if is_head { 9 } else { 5 }}))];
    (0..60).for_each(|number| test(writer, &format!("case_{number}"), &sites, json!({})));
    test(writer, "case_0 > tool", &sites, json!({"parent": "case_0"}));
    if is_head {
        test(writer, "newcomer", &sites, json!({"status": "failed"}));
    }
    std::mem::take(writer).save(folder.join(if is_head { "crowded.json" } else { "calm.json" }), 0)
}

/// A line that holds 10 MB of pages and does not grow. Its few keys rise by as much as its pages fall.
pub fn plateau(folder: &Path) -> PathBuf {
    let writer = &mut Writer::default();
    let sites = [("Page", 10_000_000, -100), ("Key", 400_000, 100)].map(|(type_, start, gain)| {
        let points =
            Vec::from_iter((1..=8).map(|at| json!([at * 1000, [start + at * gain, at, 0, start, 0]])));
        site(
            writer,
            &["demo::cache@src/cache.rs@12"],
            type_,
            json!({"allocations": 8, "series": {"points": points}}),
        )
    });
    let more = json!({
        "coverage": {"calls": true, "sizes": true, "frees": true, "history": true},
        "history": {"times": Vec::from_iter((0..=8).map(|at| at * 1000)), "resident": vec![Value::Null; 9]},
    });
    writer.test("server", &sites, more);
    std::mem::take(writer).save(folder.join("plateau.json"), 0)
}
