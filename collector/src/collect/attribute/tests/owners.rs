//! Which entry an event counts in.

use super::recording::{HIDDEN, Recording, Stack, UNATTRIBUTED};
use crate::collect::attribute::lookup::Executable;

fn read_and_live() -> [Recording; 2] {
    [Recording::of_tests(), Recording::of_tests().live()]
}

#[test]
fn a_test_covers_its_function_and_not_libtest_or_untracked_code() {
    for mut recording in read_and_live() {
        let test = recording.thread("one", Some(recording.main));
        recording.event(recording.main, Stack::runner());
        recording.event(test, Stack::thread_start());
        recording.event(test, Stack::around_test());
        recording.event(test, Stack::test("one"));
        recording.event(test, Stack::test("one").calling("probe_alloc::untracked_frame"));
        recording.event(test, Stack::cut("demo::deep"));
        assert_eq!(recording.attribute().owners(), [HIDDEN, HIDDEN, HIDDEN, "one", HIDDEN, "one"]);
    }
}

#[test]
fn libtests_panic_hook_does_not_make_a_thread_the_runner() {
    let hook = |stack: Stack| {
        stack.calling("std::panicking::panic_with_hook").calling("test::test_main::{closure#0}")
    };
    for mut recording in read_and_live() {
        let test = recording.test("one");
        let worker = recording.thread("pool", Some(test));
        for (thread, stack) in [(test, Stack::test("one")), (worker, Stack::worker())] {
            recording.event(thread, hook(stack.clone()));
            recording.event(thread, hook(Stack::cut("demo::deep")));
            recording.event(thread, stack);
        }
        assert_eq!(recording.attribute().owners(), ["one"; 7]);
    }
}

#[test]
fn a_test_that_never_allocates_has_an_entry() {
    let mut recording = Recording::of_tests();
    let seen = recording.thread("seen", None);
    recording.event(seen, Stack::around_test());
    recording.thread("silent", Some(recording.main));
    assert_eq!(recording.attribute().entries(), ["seen"]);
    recording.trace.sees_whole_processes = true;
    assert_eq!(recording.attribute().entries(), ["seen", "silent"]);
}

#[test]
fn a_cut_stack_in_libtest_does_not_make_a_test() {
    let mut recording = Recording::of_tests();
    let thread = recording.thread("demo", None);
    recording.event(thread, Stack::cut("test::formatters::write_result"));
    assert_eq!(recording.attribute().entries(), [UNATTRIBUTED]);
}

#[test]
fn a_thread_joins_the_test_that_started_it_whatever_its_name() {
    for mut recording in read_and_live() {
        let [one, two] = ["one", "two"].map(|name| recording.test(name));
        let child = recording.thread("pool", Some(two));
        let grandchild = recording.thread("one", Some(child));
        recording.event(grandchild, Stack::worker());
        let mut outcome = recording.attribute();
        assert_eq!(outcome.owners(), ["one", "two", "two"]);

        let (attribution, accounts) = (&mut outcome.attribution, &outcome.accounts);
        assert_eq!(attribution.account_of(&recording.trace, grandchild), Some(accounts[1]));
        assert_eq!(attribution.end_thread(one), Some(accounts[0]));
        assert_eq!(attribution.end_thread(grandchild), None);
    }
}

#[test]
fn an_inherited_name_counts_only_if_one_test_alone_has_it() {
    let mut recording = Recording::of_tests();
    for name in ["one", "tests::same_start_a", "tests::same_start_b"] {
        recording.test(name);
    }
    for name in ["one", "tests::same_start_a", "pool"] {
        let worker = recording.thread(name, None);
        recording.event(worker, Stack::worker());
    }
    assert_eq!(recording.attribute().owners()[3..], ["one", UNATTRIBUTED, UNATTRIBUTED]);
}

#[test]
fn the_only_test_gets_every_thread_but_one_named_after_another_test() {
    let mut recording = Recording::of_tests();
    recording.test("only");
    for name in ["pool", "tests::unseen"] {
        let worker = recording.thread(name, None);
        recording.event(worker, Stack::worker());
    }
    assert_eq!(recording.attribute().owners(), ["only", "only", UNATTRIBUTED]);
}

#[test]
fn a_live_thread_stays_with_the_test_that_it_joined() {
    let mut recording = Recording::of_tests().live();
    recording.test("one");
    let worker = recording.thread("pool", None);
    recording.event(worker, Stack::worker());
    recording.test("two");
    recording.event(worker, Stack::worker());
    assert_eq!(recording.attribute().owners(), ["one", "one", "two", "one"]);
    recording.is_read_twice = true;
    assert_eq!(recording.attribute().owners(), ["one", UNATTRIBUTED, "two", UNATTRIBUTED]);
}

#[test]
fn a_live_thread_that_is_starting_up_joins_no_test_yet() {
    let mut recording = Recording::of_tests().live();
    recording.test("one");
    let two = recording.thread("two", None);
    recording.event(two, Stack::thread_start());
    recording.event(two, Stack::test("two"));
    assert_eq!(recording.attribute().owners(), ["one", HIDDEN, "two"]);
}

#[test]
fn a_thread_that_a_constructor_started_is_no_test() {
    for mut recording in read_and_live() {
        let daemon = recording.thread("daemon", Some(recording.main));
        recording.event(daemon, Stack::worker());
        assert_eq!(recording.attribute().entries(), [UNATTRIBUTED]);
    }
}

#[test]
fn tests_that_share_a_thread_are_told_apart_by_their_stacks() {
    let on_main_thread = Recording::of_tests();
    let mut without_ids = Recording::of_tests();
    without_ids.trace.thread_mut(without_ids.main).tid = None;
    for mut recording in [on_main_thread, without_ids] {
        let (runner, main) = (Stack::runner, recording.main);
        for stack in [runner(), runner().running("one"), runner().running("two"), Stack::cut("demo::deep")] {
            recording.event(main, stack);
        }
        recording.event(main, Stack::thread_start());
        assert_eq!(recording.attribute().owners(), [HIDDEN, "one", "two", UNATTRIBUTED, HIDDEN]);
    }
}

#[test]
fn a_thread_id_that_was_used_again_gives_two_tests() {
    let mut recording = Recording::of_tests();
    let thread = recording.test("one");
    recording.event(thread, Stack::test("two"));
    assert_eq!(recording.attribute().owners(), ["one", "two"]);
}

#[test]
fn a_main_thread_that_ran_no_test_is_libtests() {
    let mut recording = Recording::of_tests();
    recording.event(recording.main, Stack::cut("demo::constructor"));
    assert_eq!(recording.attribute().owners(), [HIDDEN]);
}

#[test]
fn a_forked_child_is_not_the_test() {
    for mut recording in read_and_live() {
        let test = recording.test("one");
        let child = recording.process("demo-0123456789abcdef", Some(test));
        recording.process_of(child).is_fork = true;
        recording.event(child, Stack::test("one"));
        assert_eq!(recording.attribute().owners(), ["one", "demo (forked child)"]);
    }
}

#[test]
fn a_program_has_one_entry_whatever_its_threads_look_like() {
    let mut recording = Recording::of("server-0123456789abcdef", Executable::WithoutLibtest);
    recording.test("tests::one");
    recording.event(recording.main, Stack::unreadable());
    assert_eq!(recording.attribute().owners(), ["server", "server"]);
}

#[test]
fn without_the_executable_stacks_and_names_tell_what_a_process_is() {
    let entry = |program: &str, thread: &str, stack: Stack, sees_whole_processes: bool| {
        let mut recording = Recording::of(program, Executable::Unknown);
        recording.trace.sees_whole_processes = sees_whole_processes;
        let thread = recording.thread(thread, None);
        recording.event(thread, stack);
        recording.attribute().entries().join(", ")
    };
    assert_eq!(entry("demo", "one", Stack::test("one"), false), "one");
    assert_eq!(entry("demo", "pool", Stack::worker(), false), "demo");
    assert_eq!(entry("demo", "pool", Stack::unreadable(), false), "pool");
    assert_eq!(entry("demo", "pool", Stack::unreadable(), true), "demo");
    assert_eq!(entry("demo", "tests::one", Stack::unreadable(), true), "tests::one");
    assert_eq!(entry("demo-0123456789abcdef", "one", Stack::unreadable(), true), "one");
}
