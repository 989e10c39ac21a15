//! What entries are called.

use super::recording::{Recording, Stack};
use crate::collect::attribute::lookup::Executable;
use crate::support::elf::TestEntry;

const LONG: [&str; 2] = ["tests::same_start_a", "tests::same_start_b"];

fn table(entries: &[(&str, u64)]) -> Vec<TestEntry> {
    entries
        .iter()
        .map(|&(name, function_address)| TestEntry { name: name.to_owned(), function_address })
        .collect()
}

#[test]
fn the_threads_full_name_comes_before_the_stacks() {
    let mut recording = Recording::of_tests();
    let [first, _] = LONG.map(|name| recording.test(name));
    recording.trace.thread_mut(first).full_name = Some("tests::same_start_c".into());
    let outcome = recording.attribute();
    assert_eq!(outcome.entries(), ["tests::same_start_c", LONG[1]]);
    assert_eq!(outcome.named[0].key.binary.as_deref(), Some("demo"));
}

#[test]
fn a_cut_name_is_completed_from_the_list_of_tests_or_else_marked() {
    let mut recording = Recording::of_tests();
    let thread = recording.thread(LONG[0], None);
    recording.event(thread, Stack::around_test());
    let outcome = recording.attribute();
    assert_eq!(outcome.entries(), ["tests::same_sta (thread 101)"]);
    assert!(outcome.named[0].notes[0].text.contains("full name"));
    recording.tests = table(&[("other", 1), (LONG[0], 2)]);
    assert_eq!(recording.attribute().entries(), [LONG[0]]);
}

#[test]
fn merged_tests_are_named_in_the_order_of_their_start_if_all_ran() {
    let mut recording = Recording::of_tests();
    recording.tests = table(&[(LONG[0], 1), (LONG[1], 1)]);
    let first = recording.thread(LONG[0], None);
    let second = recording.thread(LONG[1], None);
    recording.event(second, Stack::test(LONG[0]));
    let outcome = recording.attribute();
    assert_eq!(outcome.entries(), ["tests::same_sta (thread 102)"]);
    assert!(outcome.named[0].notes[0].text.contains(&LONG.join(" or ")));
    recording.event(first, Stack::test(LONG[0]));
    assert_eq!(recording.attribute().owners(), [LONG[1], LONG[0]]);
}

#[test]
fn tests_without_allocations_take_the_names_that_are_left_if_all_ran() {
    let mut recording = Recording::of_tests();
    let third = "tests::same_start_c";
    recording.tests = table(&[(LONG[0], 1), (LONG[1], 2), (third, 3)]);
    let first = recording.thread(LONG[0], None);
    recording.event(first, Stack::around_test());
    recording.test(LONG[1]);
    assert_eq!(recording.attribute().entries(), ["tests::same_sta (thread 101)", LONG[1]]);
    let last = recording.thread(third, None);
    recording.event(last, Stack::around_test());
    let outcome = recording.attribute();
    assert_eq!(outcome.entries(), [LONG[0], LONG[1], third]);
    assert!(outcome.named.iter().all(|named| named.notes.is_empty()));
}

#[test]
fn a_raw_identifier_keeps_its_prefix() {
    let mut recording = Recording::of_tests();
    recording.tests = table(&[("a_long_module_name::other", 1), ("a_long_module_name::r#match", 2)]);
    recording.test("a_long_module_name::match");
    assert_eq!(recording.attribute().entries(), ["a_long_module_name::r#match"]);
}

#[test]
fn unreadable_threads_carry_their_id_unless_their_name_is_whole_and_unique() {
    let mut recording = Recording::of("demo", Executable::Unknown);
    for name in ["alone", "twin", "twin", LONG[0]] {
        let thread = recording.thread(name, None);
        recording.event(thread, Stack::unreadable());
    }
    let expected = ["alone", "twin (thread 102)", "twin (thread 103)", "tests::same_sta (thread 104)"];
    assert_eq!(recording.attribute().entries(), expected);
}

#[test]
fn each_run_of_a_program_has_an_entry_even_if_it_never_allocates() {
    let mut recording = Recording::of("/bin/ls", Executable::WithoutLibtest);
    recording.trace.sees_whole_processes = true;
    let superseded = recording.process("/bin/ls", None);
    recording.process_of(superseded).is_superseded = true;
    recording.process("/bin/ls", Some(recording.main));
    assert_eq!(recording.attribute().entries(), ["ls", "ls"]);
}
