use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{cost, from_bytes, packed, to_bytes};
use crate::profile::{Frame, Growth, Note, NoteKind, Origin, Profile, Site, StackId, Test, sample};

fn assert_same(read: &Profile, written: &Profile) {
    assert_eq!(read.stacks.frames(), written.stacks.frames());
    assert!(read.stacks.tree.edges().eq(written.stacks.tree.edges()));
    assert!(read.tests == written.tests);
    assert_eq!((&read.recording, &read.excerpts), (&written.recording, &written.excerpts));
}

fn small() -> Profile {
    sample::profile(&[("t", &[(&["a@f:1", "b"], 1, 8), (&["a@f:1", "c"], 2, 9)])])
}

/// Why [`small`] is refused once `field` unpacks to `bytes`.
fn refusal(field: &str, bytes: &[u8]) -> String {
    let mut document: Value = serde_json::from_slice(&to_bytes(&small()).unwrap()).unwrap();
    document[field] = packed::pack(cost::of_json, |out| out.write_all(bytes)).unwrap().0.into();
    format!("{:#}", from_bytes(document.to_string().as_bytes()).unwrap_err())
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn the_bytes_do_not_depend_on_the_order_of_events(
        stacks in vec(vec("[ab;\"é]{1,2}(@[fg]:[12])?", 0..5), 1..12),
    ) {
        let stacks: Vec<Vec<&str>> = stacks.iter().map(|stack| stack.iter().map(String::as_str).collect()).collect();
        let mut sites: Vec<sample::SampleSite> = stacks.iter().zip(1..).map(|(stack, n)| (&stack[..], n, n * 8)).collect();
        let bytes = to_bytes(&sample::profile(&[("t", &sites)])).unwrap();
        sites.reverse();
        prop_assert_eq!(&to_bytes(&sample::profile(&[("t", &sites)])).unwrap(), &bytes);
        prop_assert_eq!(&to_bytes(&from_bytes(&bytes).unwrap()).unwrap(), &bytes);
    }

    #[test]
    fn what_is_written_reads_back_equal(
        steps in vec((prop_oneof![Just(0), 0..400_usize], 0..300_u32, any::<bool>()), 0..400),
        figures in vec((any::<usize>(), any::<[u64; 8]>(), any::<Option<(u64, u64)>>()), 0..20),
        text in any::<String>(),
    ) {
        let mut profile = sample::profile(&[("a", &[]), ("b", &[])]);
        let mut stacks = vec![StackId::EMPTY];
        for (back, line, inlined) in steps {
            let frame = Frame { line: Some(line), inlined, ..Frame::named(&text, Origin::User) };
            let frame = profile.stacks.intern(&frame);
            stacks.push(profile.stacks.push(stacks[stacks.len().saturating_sub(back + 1)], frame));
        }
        for (pick, lifetimes, sizes) in figures {
            let [allocations, reallocations, frees, bytes, peak, leaked, to_bytes, outlived] = lifetimes;
            profile.tests[pick % 2].sites.to_mut().push(Site {
                stack: stacks[pick % stacks.len()],
                growth: Some(Growth { steps: pick as u32, to_bytes }),
                allocations, reallocations, frees, bytes, peak, leaked, outlived, lifetimes, sizes,
                ..Site::default()
            });
        }
        profile.excerpts.entry(text.as_str().into()).or_default().insert(7, text.clone());
        profile.recording.warnings.insert(text);
        assert_same(&from_bytes(&to_bytes(&profile).unwrap()).unwrap(), &profile);
    }
}

#[test]
fn a_cut_or_a_changed_letter_in_a_packed_part_never_changes_a_figure() {
    let bytes = to_bytes(&small()).unwrap();
    let start = memchr::memmem::find(&bytes, b",\"stacks\"").unwrap();
    for at in start..bytes.len() - 1 {
        assert!(from_bytes(&bytes[..at]).is_err());
        let mut changed = bytes.clone();
        changed[at] = if bytes[at] == b'A' { b'B' } else { b'A' };
        from_bytes(&changed).iter().for_each(|read| assert_same(read, &small()));
        let mut shortened = bytes.clone();
        shortened.drain(at..(at + 4).min(bytes.len()));
        assert!(from_bytes(&shortened).is_err());
    }
}

#[test]
fn stacks_that_make_no_tree_are_refused() {
    let too_deep = vec![0; 65_537];
    let cases: [(&[u8], &str); 8] = [
        (&[0, 2], "no stack 3"),
        (&[0, 2, 6], "no frame 3"),
        (&[0, 2, 5, 3], "stack 3 has no caller"),
        (&[0, 2, 3, 1], "stack 3 is there twice"),
        (&[0, 2, 5], "the last stack has no caller"),
        (&[0, 2, 0x80], "end within a number"),
        (&[0xff; 6], "too large"),
        (&too_deep, "deeper than the limit"),
    ];
    for (edges, cause) in cases {
        let refusal = refusal("stacks", edges);
        assert!(refusal.contains("damaged") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_bomb_is_refused_before_it_is_parsed() {
    assert!(refusal("stacks", &vec![0; 10 << 20]).contains("400 times its size"));
    assert!(refusal("body", "{},".repeat(1 << 20).as_bytes()).contains("400 times its size"));
    assert!(cost::least_bytes(u64::MAX).is_err());
}

#[test]
fn a_genuine_profile_that_packs_as_well_as_a_bomb_opens() {
    let mut profile = small();
    profile.tests[0].notes.push(Note::remark("{".repeat(1 << 20)));
    let bytes = to_bytes(&profile).unwrap();
    assert!(memchr::memmem::find(&bytes, b"\"padding\"").is_some());
    assert_same(&from_bytes(&bytes).unwrap(), &profile);
}

#[test]
fn a_profile_that_would_not_open_is_not_written() {
    let mut twice = small();
    twice.tests.push(twice.tests[0].clone());
    assert!(format!("{:#}", to_bytes(&twice).unwrap_err()).contains("`t` is there twice"));
    let deep = |depth| to_bytes(&sample::profile(&[("t", &[(&vec!["f"; depth], 1, 1)])]));
    assert!(from_bytes(&deep(65_536).unwrap()).is_ok() && deep(65_537).is_err());
}

#[test]
fn fields_of_a_later_release_are_passed_over() {
    let mut document: Value = serde_json::from_slice(&to_bytes(&small()).unwrap()).unwrap();
    let mut body: Value =
        serde_json::from_reader(packed::unpack(document["body"].as_str().unwrap()).unwrap()).unwrap();
    for place in ["", "/frames/0", "/tests/0", "/tests/0/sites/0"] {
        body.pointer_mut(place).unwrap()["later"] = json!([1]);
    }
    document["body"] = packed::pack(cost::of_json, |out| write!(out, "{body}")).unwrap().0.into();
    assert_same(&from_bytes(document.to_string().as_bytes()).unwrap(), &small());
}

fn fixture(name: &str) -> Profile {
    super::load(format!("{}/tests/fixtures/profiles/{name}.json", env!("CARGO_MANIFEST_DIR")).as_ref())
        .unwrap()
}

/// Each fixture is a C program that forks and starts others. `version-4` is `version-2-guard`, stored again.
#[test]
fn stored_words_open_as_roles_and_kinds() {
    use crate::profile::Role::{Fork, Program};
    use NoteKind::{NotGuarded, NotInspected, PartlyGuarded, Remark};

    let types = |profile: &Profile| {
        let kinds = |test: &Test| Vec::from_iter(test.notes.iter().map(|note| note.kind));
        Vec::from_iter(profile.tests.iter().map(|test| (test.role, kinds(test))))
    };
    for guarded in ["version-2-guard", "version-4"].map(fixture) {
        let expected = [
            (Program, vec![Remark]),
            (Program, vec![PartlyGuarded]),
            (Fork, vec![]),
            (Fork, vec![]),
            (Program, vec![Remark, NotGuarded]),
            (Program, vec![]),
        ];
        assert_eq!(types(&guarded), expected);
        assert!(guarded.lacks_guard());
    }
    let inspected = fixture("version-2-inspect");
    assert_eq!(types(&inspected), [(Program, vec![]), (Fork, vec![NotInspected])]);
    assert!(inspected.tests[0].snapshots[0].holders[0].root.is_cycle);
}

#[test]
fn a_notes_words_decide_nothing() {
    let profile = fixture("version-2-guard");
    let notes = |change: &dyn Fn(&mut Note)| {
        let mut changed = profile.clone();
        changed.tests.iter_mut().flat_map(|test| &mut test.notes).for_each(change);
        from_bytes(&to_bytes(&changed).unwrap()).unwrap()
    };
    assert!(notes(&|note| note.text = "reworded".into()).lacks_guard());
    assert!(!notes(&|note| note.kind = NoteKind::Remark).lacks_guard());
}
