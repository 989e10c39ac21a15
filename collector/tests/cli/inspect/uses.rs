//! Lag, drag and void.

use std::path::Path;

use super::{Build, by_line, collect, compile};
use crate::support::{Run, alloc_flame, cache_dir, fixture, repository};

const BYTES: u64 = 1 << 20;
const UNUSED: (&str, &str, &str) = ("unused", "nearly_empty", "at most 100 used");

/// Each verdict is a metric, the one buffer that has much of it, and the advice for that buffer alone.
fn assert_verdicts(package: &Path, verdicts: &[(&str, &str, &str)]) {
    let source = std::fs::read_to_string(package.join("src/main.rs")).unwrap();
    let line_of = |name: &str| {
        source.lines().position(|line| line.contains(&format!(" {name} = "))).unwrap() as u64 + 1
    };
    let profile = collect(&compile(package, Build::Release), &[]);
    let text = alloc_flame(["render", "--format=text", "--metric=bytes"]).arg(&profile).run().exits(0).stdout;
    for &(metric, buffer, fix) in verdicts {
        let mut found = by_line(&profile, "main.rs", &["--metric", metric]);
        found.retain(|_, bytes| *bytes > BYTES / 3);
        assert_eq!(found.into_keys().collect::<Vec<_>>(), [line_of(buffer)], "{metric} in {text}");
        let advised: Vec<_> = text.lines().filter(|line| line.contains(fix)).collect();
        assert!(
            advised.len() == 1 && advised[0].contains(&format!("main.rs:{} ", line_of(buffer))),
            "{text}"
        );
        alloc_flame(["diff", "--metric", metric]).arg(&profile).arg(&profile).run().exits(0);
    }
}

#[test]
fn five_equal_buffers_each_get_their_own_verdict() {
    let verdicts = [
        ("lag", "lagging", "allocate it later"),
        ("drag", "dragging", "drop it sooner"),
        ("void", "void", "do without it"),
        UNUSED,
    ];
    assert_verdicts(&fixture("inspect/paced"), &verdicts);
}

/// The example sleeps for fixed times, so this is its only verdict that a busy machine cannot change.
#[test]
fn the_example_reserves_too_much() {
    assert_verdicts(&repository().join("examples/idle-buffers"), &[UNUSED]);
}

#[test]
fn a_short_test_has_the_same_figures_in_each_run() {
    let run = || {
        let (folder, mut command) =
            (tempfile::tempdir().unwrap(), alloc_flame(["test", "--locked", "--inspect"]));
        command.arg("--target-dir").arg(cache_dir("inspect/brief")).arg("--out-dir").arg(folder.path());
        command.current_dir(fixture("inspect/brief")).run().exits(0);
        let profile = folder.path().join("profile.json");
        ["lag", "drag", "void"].map(|metric| by_line(&profile, "lib.rs", &["--metric", metric]))
    };
    let first = run();
    assert_eq!(first, run());
    // The run includes some of libtest, and its first 4% go to filling a buffer.
    for (figures, (line, percents)) in first.iter().zip([(9, 55..=75), (10, 55..=75), (11, 80..=96)]) {
        let idle = Vec::from_iter(figures.iter().filter(|&(_, &bytes)| bytes > 8192 / 10));
        assert!(
            matches!(idle[..], [(&at, &bytes)] if at == line && percents.contains(&(bytes * 100 / 8192))),
            "{first:?}"
        );
    }
}
