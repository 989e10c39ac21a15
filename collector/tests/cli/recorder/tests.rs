//! What counts for a test that panics, or that has threads or children which go on without it.

use crate::support::entry;
use crate::zoo::{self, LOCKED, SHIM, figures};

#[test]
fn a_panic_or_a_shared_pool_moves_no_call_to_the_wrong_entry() {
    let folder = tempfile::tempdir().unwrap();
    let binary = zoo::binary(SHIM, "outlasting", &[], folder.path());
    let profiled = zoo::collect(&binary, &["--test-threads=1", "recovers", "pool"]).exits(0);
    let names = ["(unattributed)", "pool_first", "pool_second", "recovers"];
    assert_eq!(names.map(|name| profiled.under(name, "zoo::churn", "calls")), [500, 10, 0, 10]);
    let report = profiled.totals();
    assert_eq!(report["tests"].as_array().unwrap().len(), names.len());
    assert!(entry(&report, "pool_first")["notes"].to_string().contains("outlived it"));
}

#[test]
#[ignore = "slow"]
fn a_scoped_threads_locals_are_no_leak_and_only_own_children_cost_a_verdict() {
    for build in [SHIM, LOCKED] {
        let profiled = zoo::test(build, &["--test=outlasting", "--", "--skip=elsewhere"]).exits(0);
        assert_eq!(["calls", "leaked"].map(|metric| profiled.under("scoped", "zoo::block", metric)), [1, 0]);
        let report = profiled.totals();
        for (name, is_complete) in [("hides_foreign_child", true), ("hides_own_child", false)] {
            assert_eq!(entry(&report, name)["complete"], is_complete);
            assert!(entry(&report, name)["notes"].to_string().contains("without LD_PRELOAD"));
        }
        assert_eq!(report["complete"], false);
    }
}

#[test]
fn a_test_that_runs_in_another_process_is_charged_for_both() {
    let profiled = zoo::test(SHIM, &["--test=outlasting", "elsewhere"]).exits(0);
    assert_eq!(profiled.under("runs_elsewhere", "zoo::churn", "calls"), 40);
    assert!(profiled.under("runs_elsewhere", "run_self", "calls") > 0);
    assert!(entry(&profiled.totals(), "runs_elsewhere")["notes"].to_string().contains("another process"));
}

#[test]
#[ignore = "slow"]
fn measure_and_the_collector_agree_on_random_programs() {
    let folder = tempfile::tempdir().unwrap();
    let binary = zoo::binary(LOCKED, "random_programs", &[], folder.path());
    let profiled = zoo::collect(&binary, &["--nocapture", "--test-threads=1"]).exits(0);
    let (report, mut compared) = (profiled.totals(), 0);
    for (name, measured) in
        profiled.ran.stderr.lines().filter_map(|line| line.strip_prefix("measured ")?.split_once(' '))
    {
        assert_eq!(format!("{:?}", figures(entry(&report, name))), measured, "{name}");
        compared += 1;
    }
    assert_eq!(compared, 28);
}
