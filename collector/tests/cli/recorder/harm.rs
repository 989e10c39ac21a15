//! Programs that an unwinder inside `malloc` could hang or crash.

use super::{assert_one_unknown, build, build_with, unknown};
use crate::support::{entry, has_program};
use crate::zoo;

/// The stacks of the five counted calls, and how many stacks were cut.
fn stacks(hazard: &str) -> (Vec<String>, u64) {
    let profiled = zoo::collect("timeout".as_ref(), &["300", build("hazards", &[]).text(), hazard]).exits(0);
    assert_eq!(profiled.under("hazards", "counted", "calls"), 5);
    let stacks = profiled.folded("hazards", &["--full"]).into_iter().map(|(stack, _)| stack);
    let cut = entry(&profiled.totals(), "hazards")["cut_stacks"].as_u64().unwrap();
    (stacks.filter(|stack| stack.contains("counted")).collect(), cut)
}

#[cfg(target_arch = "x86_64")]
#[test]
fn code_of_a_jit_and_wrong_tables_cut_the_stack() {
    for hazard in ["jit", "wrong-tables"] {
        let (stacks, cut) = stacks(hazard);
        assert!(
            stacks.iter().all(|stack| stack.starts_with("(stack cut);") && stack.contains(";once;")),
            "{stacks:?}"
        );
        assert_eq!(cut, 5);
    }
}

#[test]
fn a_handler_on_a_small_stack_has_its_whole_stack() {
    let (stacks, cut) = stacks("signal-stack");
    assert!(stacks.iter().all(|stack| stack.contains(";main;") && stack.contains(";handler;")), "{stacks:?}");
    assert_eq!(cut, 0);
}

#[test]
fn the_loaders_lock_is_not_needed() {
    assert_eq!(stacks("loader-lock").1, 0);
}

#[test]
fn stacks_of_coroutines_can_come_and_go() {
    let (stacks, cut) = stacks("coroutines");
    assert!(stacks.iter().all(|stack| stack.split(';').any(|frame| frame == "once")), "{stacks:?}");
    assert!(cut == 0 || cfg!(not(target_arch = "x86_64")));
}

#[test]
fn a_sanitizer_build_is_counted_or_refused_by_name() {
    if !has_program("gcc") {
        return;
    }
    for sanitizer in ["-fsanitize=address", "-fsanitize=undefined"] {
        let profiled = build_with("gcc", "load", &[sanitizer]).collect(&["crowd", "10", "2"]).exits(0);
        assert_eq!((profiled.under("load", "counted", "calls"), unknown(&profiled)), (20, vec![]));
    }
    let linked_in = build_with("gcc", "load", &["-fsanitize=address", "-static-libasan"]);
    assert_one_unknown(&linked_in.collect(&["alone", "1"]).exits(2), &["AddressSanitizer"]);
}
