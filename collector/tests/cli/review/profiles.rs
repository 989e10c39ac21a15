//! `diff` and `check` on stored profiles.

use std::fs;
use std::process::Stdio;

use super::scratch::{Scratch, WORDS, words_with_clone};
use crate::support::{Run, entry};

#[test]
fn stored_profiles_are_compared_and_checked() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.command(&["test", "--out-dir", "../a"]).run().exits(0);
    scratch.write(&[("src/lib.rs", &words_with_clone())]);
    scratch.command(&["test", "--out-dir", "../b"]).run().exits(0);
    let (base, head) = ("../a/profile.json", "../b/profile.json");
    let diff = |more: &[&str]| scratch.command(&["diff", base, head]).args(more).run();
    let check = || scratch.command(&["check", head]).run();

    // Without git, the text of the lines tells the new clone from the old one.
    let json = diff(&["--format", "json"]).exits(0).json();
    assert_eq!(entry(&json, "counts")["causes"][0]["line"], 4);
    diff(&["--format", "markdown"]).exits(0).prints("`counts`: +100 calls, +400 bytes at `src/lib.rs:4`");
    diff(&["--format", "svg", "--test", "counts", "--metric", "bytes"])
        .exits(0)
        .prints("total: 400 → 800, +400");
    diff(&["--format", "html"]).exits(0).prints("</html>");
    diff(&["--metric", "bytes"]).exits(2).says("--format svg");
    check().exits(2).says("no alloc-flame.toml");

    // 100 words, their vector, and two clones of each; saved as an editor on Windows would.
    let limit = |calls: u32| {
        format!("\u{feff}[[test]]\r\nname = 'count*'\r\nmax.calls = {calls}\r\n[[test]]\r\nname = 'gone'\r\n")
    };
    scratch.write(&[("alloc-flame.toml", &limit(301))]);
    check().exits(0).says("`gone` matches no test");
    scratch.write(&[("alloc-flame.toml", &limit(300))]);
    check().exits(1).prints("At src/lib.rs:").prints("counts: 301 calls (1 over the limit of 300)");
    diff(&["-o", "../diff.md"]).exits(1).says("At src/lib.rs:4");
    assert!(fs::read_to_string(scratch.path("diff.md")).unwrap().contains("**Over budget**"));
    scratch.command(&["test"]).run().exits(1).prints("1 over the limit of 300");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = scratch.command(&["diff", base, head]).stdout(writer).stderr(Stdio::null()).status();
    assert_eq!(unread.unwrap().code(), Some(1));

    let lossy = fs::read_to_string(scratch.root.join(head))
        .unwrap()
        .replace(r#""complete":true"#, r#""complete":false"#);
    scratch.write(&[(head, &lossy)]);
    check().exits(2).prints("no verdict");
    assert_eq!(entry(&diff(&["--format", "json"]).exits(2).json(), "counts")["change"], "incomplete");

    scratch.write(&[("alloc-flame.toml", "[default]\nmax.cals = 1")]);
    scratch.command(&["test"]).run().exits(2).says("line 2: unknown key `max.cals`");
}
