//! A project's own `GlobalAlloc`, and static executables.

use super::{STATIC, assert_exact, assert_unknown, built, test};
use crate::support::{Run, entry, host_target};
use crate::zoo::{self, LOCKED, figures};

const OWN: [&str; 3] = ["bump", "counting", "in_dependency"];

#[test]
#[ignore = "slow"]
fn own_allocators_are_exact_without_lto() {
    for profile in ["--profile=dev", "--release"] {
        let profiled = test("own", &[profile], &[]).exits(0);
        OWN.into_iter().chain(["system"]).for_each(|binary| assert_exact(&profiled, binary));
    }
}

#[test]
#[ignore = "slow"]
fn static_executables_are_exact_with_lld_and_with_gnu_ld() {
    let profiled = test("static", &["--test=system", "--test=bump"], &[STATIC]).exits(0);
    ["system", "bump"].into_iter().for_each(|binary| assert_exact(&profiled, binary));
    assert_exact(&test("static", &["--test=system", "--profile=fat"], &[STATIC]).exits(0), "system");

    let flags = format!("{} -Crelocation-model=static -Clink-arg=-fuse-ld=bfd", STATIC.1);
    assert_exact(&test("gnu-ld", &["--test=counting"], &[("RUSTFLAGS", &flags)]).exits(0), "counting");
}

#[test]
#[ignore = "slow"]
fn a_locked_allocator_takes_over_from_the_linked_recorder() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = zoo::test_command(LOCKED, folder.path());
    let ran = command.args([&host_target(), "--test=counted", "same_first"]).env(STATIC.0, STATIC.1).run();
    let totals = zoo::Profiled { ran, folder }.exits(0).totals();
    let two = entry(&totals, "same_first_15_bytes::two");
    assert_eq!((figures(two), &two["notes"]), ([22, 0, 22, 22, 1, 0], &serde_json::json!([])));
}

#[test]
#[ignore = "slow"]
fn an_allocator_that_is_seen_in_part_has_no_figures() {
    let profiled = test("own", &["--profile=fat", "--test=in_dependency", "--test=counting"], &[]).exits(2);
    assert_unknown(&profiled, "in_dependency", "`declares::Arena` is changed by LTO");
    assert_unknown(&profiled, "counting", "`counting::Counting` is changed by LTO");
    assert!(profiled.render(&[]).contains("Not measured"));

    for (binary, flag, cause) in [
        ("bump", "-Cdebuginfo=1", "`bump::Bump` is inlined"),
        ("in_dependency", "-Cdebuginfo=0", "may be inlined"),
    ] {
        let program = built("plain", &["--release", "--test", binary], &[flag, "-Cstrip=none"]);
        assert_unknown(&zoo::collect(&program, &[]).exits(2), binary, cause);
    }
    let stripped = built("plain", &["--release", "--test=in_dependency"], &["-Cstrip=symbols"]);
    zoo::collect(&stripped, &[]).exits(2).ran.says("an allocator of its own and is stripped");
}

#[test]
#[ignore = "slow"]
fn a_locked_allocator_around_an_own_one_is_exact() {
    let totals = zoo::test(zoo::LOCKED_RELEASE, &["--test=wrapped"]).exits(0).totals();
    assert_eq!(figures(entry(&totals, "five")), [5, 0, 5, 40, 8, 0]);
}

#[test]
#[ignore = "slow"]
fn collect_sees_an_own_allocator_in_an_unoptimised_program() {
    let program = built("plain", &["--test=in_dependency"], &[]);
    let totals = zoo::collect(&program, &["alone"]).exits(0).totals();
    assert_eq!(figures(entry(&totals, "alone")), [1005, 1, 1004, 88_276, 70_001, 11]);
}
