//! Profiles with round figures, for the reports and the exports.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// A test's name, a symbol, a path and a source line.
pub const AWKWARD: &str = r#"../../</script><!-- "a" 'b'; [u8; 3] -- &amp; `x` /* scripts */ 分配 größe"#;

#[derive(Default)]
pub struct Writer {
    strings: Vec<String>,
    frames: Vec<Value>,
    stacks: Vec<Value>,
    tests: Vec<Value>,
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn quality(lost_events: u64, cut_stacks: u64) -> Value {
    json!({"complete": lost_events == 0, "lost_events": lost_events, "duplicate_events": 0, "cut_stacks": cut_stacks})
}

impl Writer {
    /// Frames are `function@file@line`, outermost first. A region is `region NAME@@0`.
    pub fn site(&mut self, frames: &[&str], figures: Value) -> Value {
        let mut stack = 0;
        for frame in frames {
            let [function, file, line] = frame.split('@').collect::<Vec<_>>()[..] else { panic!("{frame}") };
            let (origin, name) =
                (if file.starts_with("library/") { "std" } else { "user" }, self.strings.len());
            self.strings.extend([function.to_owned(), file.to_owned()]);
            self.frames.push(match file {
                "" => json!([name, null, null, "region", false]),
                _ => json!([name, name + 1, line.parse::<u32>().unwrap(), origin, false]),
            });
            self.stacks.push(json!([stack, self.frames.len() - 1]));
            stack = self.stacks.len();
        }
        with(figures, json!({"stack": stack}))
    }

    pub fn test(&mut self, name: &str, sites: &[Value], more: Value) {
        let usual = json!({
            "package": "demo", "kind": "lib", "binary": "demo", "name": name, "status": "passed", "hook": "malloc",
            "coverage": {"calls": true, "sizes": true, "frees": true}, "quality": quality(0, 0), "sites": sites,
        });
        self.tests.push(with(usual, more));
    }

    pub fn save(self, path: PathBuf, lost_events: u64) -> PathBuf {
        let profile = json!({
            "format": "alloc-flame-profile", "version": 1,
            "recording": {
                "source": "builtin", "unfiltered": true, "probes": [], "warnings": [], "quality": quality(lost_events, 0),
            },
            "strings": self.strings, "frames": self.frames, "stacks": self.stacks, "tests": self.tests,
            "excerpts": {
                "src/index.rs": {"19": "    for key in keys {", "20": "        all.push(key);", "21": "    }"},
                "src/long.rs": {"3": "tokens.push(Token::new(kind, start..end, text.trim_end_matches(char::is_whitespace), line, column, the_end));"},
                AWKWARD: {"1": AWKWARD},
            },
        });
        std::fs::write(&path, profile.to_string()).unwrap();
        path
    }
}

const RUN: &str = "demo::run@src/lib.rs@5";
const CLONE: [&str; 3] =
    [RUN, "demo::parse@src/parser.rs@88", "alloc::string::String::clone@library/string.rs@1"];
const PUSH: [&str; 3] = [RUN, "demo::index@src/index.rs@20", "alloc::vec::Vec<T,A>::push@library/vec.rs@1"];

/// The tests whose figures are all known. In the head: 1,046 calls, 9,050 bytes, 3,000 at peak, and
/// 64 leaked in 2 blocks.
fn exact_tests(is_head: bool) -> Writer {
    let mut writer = Writer::default();
    let push = json!({
        "allocations": 94, "reallocations": 6, "frees": 92, "bytes": 3000, "peak": 3000, "leaked": 64, "leaked_blocks": 2,
        "sizes": [32, 2048], "lifetimes": [5, 0, 87, 0, 0, 0, 0, 0], "growth": {"steps": 6, "to_bytes": 2048},
    });
    let clones = json!({"allocations": if is_head { 900 } else { 200 }, "bytes": 1000});
    let mut sites = vec![writer.site(&CLONE, clones), writer.site(&PUSH, push)];
    if !is_head {
        sites.push(writer.site(&[RUN, "demo::legacy@src/old.rs@3"], json!({"allocations": 100})));
    }
    let timeline =
        json!({"step": 500, "live_bytes": [100, 3000, 900, 64], "peak_at": 750, "operations": 1992});
    writer.test("parse_large", &sites, json!({"timeline": timeline}));

    let site = writer.site(&CLONE, json!({"allocations": 37, "bytes": 5000}));
    writer.test("parse_small", &[site], json!({}));
    let figures = json!({"allocations": if is_head { 5 } else { 4 }, "bytes": 10});
    let site = writer.site(&[&format!("{AWKWARD}@{AWKWARD}@1")], figures);
    writer.test(AWKWARD, &[site], json!({}));
    let site = writer.site(&[RUN], json!({"allocations": 4, "bytes": 40}));
    let runs = [4, 6].map(|count| json!({"allocations": count, "reallocations": 0}));
    writer.test("random", &[site], json!({"runs": runs}));
    writer.test("broken", &[], json!({"status": "failed"}));
    let unseen = json!({"calls": false, "sizes": false, "frees": false});
    writer.test("slow", &[], json!({"status": "ignored", "coverage": unseen}));
    writer
}

pub fn base(folder: &Path) -> PathBuf {
    exact_tests(false).save(folder.join("base.json"), 0)
}

pub fn exact(folder: &Path) -> PathBuf {
    exact_tests(true).save(folder.join("exact.json"), 0)
}

/// [`exact`], and a test with 3 calls of unknown size that lost events.
pub fn head(folder: &Path) -> PathBuf {
    let mut writer = exact_tests(true);
    let site = writer.site(&CLONE, json!({"allocations": 3}));
    let coverage = json!({"calls": true, "sizes": false, "frees": false});
    writer.test("lossy", &[site], json!({"coverage": coverage, "quality": quality(7, 2)}));
    writer.save(folder.join("head.json"), 7)
}

pub fn deep(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let mut frames = vec!["demo::recurse@src/lib.rs@1"; 60_000];
    frames.push("demo::bottom@src/lib.rs@2");
    let site = writer.site(&frames, json!({"allocations": 1}));
    writer.test("deep", &[site], json!({}));
    writer.save(folder.join("deep.json"), 0)
}

/// 25,000 light call sites, whose long names do not fit on a page, and a heavy one.
pub fn wide(folder: &Path) -> PathBuf {
    let mut writer = Writer::default();
    let mut site = |callee: &str, allocations: u64| {
        writer.site(
            &["demo::wide@src/lib.rs@1", callee],
            json!({"allocations": allocations, "bytes": allocations / 1000}),
        )
    };
    let mut sites: Vec<Value> =
        (1..=25_000).map(|n| site(&format!("demo::light_{n:0200}@src/light.rs@{n}"), 1)).collect();
    sites.push(site("demo::heavy@src/lib.rs@2", 75_000));
    writer.test("wide", &sites, json!({}));
    writer.save(folder.join("wide.json"), 0)
}
