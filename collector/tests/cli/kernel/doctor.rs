//! `alloc-flame doctor`.

use super::subject::{built, turn};
use crate::support::{Run, alloc_flame};

/// The mark, `ok` or `problem`, of each line about `subject`.
fn marks<'a>(report: &'a str, subject: &str) -> Vec<&'a str> {
    let lines = report.lines().filter_map(|line| line.trim().split_once(' '));
    let about = lines.filter(|(_, rest)| rest.trim_start().starts_with(&format!("{subject}  ")));
    about.map(|(mark, _)| mark).collect()
}

#[test]
#[ignore = "slow"]
fn binaries_and_missing_tools_get_a_fix_for_each_problem() {
    let _turn = super::subject::wait_for_turn();
    let mut doctor = alloc_flame(["doctor"]);
    let report = doctor.args([built("load"), built("plain")]).env("PATH", "").run().exits(0).stdout;
    assert_eq!(marks(&report, "builtin backend"), ["ok"], "{report}");
    assert_eq!(marks(&report, "perf"), ["problem"], "{report}");
    assert_eq!(marks(&report, "probes"), ["ok", "problem"], "{report}");
    assert_eq!(marks(&report, "debug info"), ["ok", "ok"], "{report}");
    assert_eq!(report.matches("  problem ").count(), report.matches("  fix: ").count());
    alloc_flame(["doctor", "Cargo.toml"]).run().exits(2).says("Cargo.toml").says("not an ELF");
}

#[test]
#[ignore = "slow"]
fn the_kernel_backends_are_tried_on_a_real_process() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let report = alloc_flame(["doctor"]).run().exits(0).stdout;
    assert_eq!([marks(&report, "ebpf backend"), marks(&report, "perf backend")], [["ok"]; 2], "{report}");
}
