//! When an entry's figures are unknown, and how entries are named.

use probe_alloc::wire::description::Watch;

use super::Draft;
use super::visibility::{self, Visibility};
use crate::collect::event::Process;
use crate::profile::{Note, NoteKind, Role, Test, TestKey};
use crate::support::elf::Elf;

fn is_whole(change: impl FnOnce(&mut Process), binary: Option<&Elf>, allocations: Option<u64>) -> bool {
    let mut process = Process::default();
    change(&mut process);
    matches!(visibility::of(&process, binary, allocations), Visibility::Whole(None))
}

/// This very test binary has libtest, and std's default allocator.
fn own_binary() -> Elf {
    Elf::open(&std::env::current_exe().unwrap()).unwrap()
}

#[test]
fn what_the_shim_says_that_it_misses_makes_the_figures_unknown() {
    let binary = own_binary();
    for binary in [None, Some(&binary)] {
        assert!(is_whole(|_| {}, binary, Some(1000)));
        assert!(!is_whole(|process| process.is_hidden = true, binary, Some(1000)));
        assert!(!is_whole(|process| process.has_escaping_calls = true, binary, Some(1000)));
    }
    // Only the binary could show that such an allocator has no inlined copy.
    assert!(!is_whole(|process| process.note_watch(Watch::KeepsCalls, None), None, Some(1000)));
}

#[test]
fn a_test_binary_that_hardly_allocates_must_have_another_allocator() {
    let binary = own_binary();
    assert!(!is_whole(|_| {}, Some(&binary), Some(39)));
    assert!(is_whole(|_| {}, Some(&binary), Some(40)));
    // A fork or a sampled run has no count to go by, and another program may well be that quiet.
    assert!(is_whole(|_| {}, Some(&binary), None));
    assert!(is_whole(|_| {}, Some(&Elf::open("/bin/sh".as_ref()).unwrap()), Some(0)));
}

fn entry(name: &str, role: Role) -> Test {
    let key = TestKey { name: name.into(), ..TestKey::default() };
    Test { key, role, coverage: crate::profile::Coverage::FULL, ..Test::default() }
}

#[test]
fn entries_of_one_name_are_numbered() {
    let mut draft = Draft::default();
    draft.profile.tests = ["ls", "sh", "ls", "ls"].map(|name| entry(name, Role::Program)).into();
    let names = Vec::from_iter(draft.into_profile(None).tests.into_iter().map(|test| test.key.name));
    assert_eq!(names, ["ls", "ls #2", "ls #3", "sh"]);
}

#[test]
fn warnings_follow_roles_and_kinds_whatever_the_words() {
    let warnings = |test: Test| {
        let mut draft = Draft::default();
        draft.profile.tests.push(test);
        draft.into_profile(None).recording.warnings.len()
    };
    assert_eq!(warnings(entry("(unattributed)", Role::Test)), 0);
    assert_eq!(warnings(entry("any name", Role::Unattributed)), 1);

    let mut unknown = entry("t", Role::Test);
    unknown.make_unknown([
        Note::remark("--guard is limited: no"),
        NoteKind::PartlyGuarded.saying("other words"),
    ]);
    assert_eq!(warnings(unknown), 1);
}
