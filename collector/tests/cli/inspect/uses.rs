//! Lag, drag and void.

use super::{Build, by_line, collect, compile};
use crate::support::{Run, alloc_flame, repository};

#[test]
fn five_equal_buffers_each_get_their_own_verdict() {
    const BYTES: u64 = 1 << 20;
    let package = repository().join("examples/idle-buffers");
    let source = std::fs::read_to_string(package.join("src/main.rs")).unwrap();
    let line_of = |name: &str| {
        source.lines().position(|line| line.contains(&format!(" {name} = "))).unwrap() as u64 + 1
    };
    let profile = collect(&compile(&package, Build::Release), &[]);
    let text = alloc_flame(["render", "--format=text", "--metric=bytes"]).arg(&profile).run().exits(0).stdout;
    for (metric, buffer, fix) in [
        ("lag", "lagging", "allocate it later"),
        ("drag", "dragging", "drop it sooner"),
        ("void", "void", "do without it"),
        ("unused", "nearly_empty", "at most 100 used"),
    ] {
        let mut found = by_line(&profile, "main.rs", &["--metric", metric]);
        found.retain(|_, bytes| *bytes > BYTES / 3);
        assert_eq!(found.into_keys().collect::<Vec<_>>(), [line_of(buffer)], "{metric} in {text}");
        let advised: Vec<_> = text.lines().filter(|line| line.contains(fix)).collect();
        assert!(
            advised.len() == 1 && advised[0].contains(&format!("main.rs:{} ", line_of(buffer))),
            "{text}"
        );
    }
    alloc_flame(["diff", "--metric=drag"]).arg(&profile).arg(&profile).run().exits(0);
}
