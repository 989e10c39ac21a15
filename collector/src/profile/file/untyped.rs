//! Format versions 1 to 3 store no roles of entries, no kinds of notes and no mark for a cycle. Only their
//! words tell those.
//!
//! The words here are those that the releases wrote. They stay as they are when a message is reworded.

use crate::profile::{NoteKind, Role, RootKind, Status, Test};

/// The first that starts a note's text gives its kind.
const OPENINGS: [(&str, NoteKind); 5] = [
    ("--guard is limited: it checks nothing", NoteKind::NotGuarded),
    ("--guard is limited:", NoteKind::PartlyGuarded),
    ("--inspect has no", NoteKind::NotInspected),
    ("The recording does not hold this test's full name.", NoteKind::UncertainName),
    ("The optimiser merged identical tests", NoteKind::UncertainName),
];

pub fn add_types(test: &mut Test) {
    for note in &mut test.notes {
        note.kind = match OPENINGS.iter().find(|(opening, _)| note.text.starts_with(opening)) {
            Some(&(_, kind)) => kind,
            None if test.status == Some(Status::Ignored) => NoteKind::OnlyCompiled,
            None => NoteKind::Remark,
        };
    }
    for holder in test.snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.holders) {
        holder.root.is_cycle = holder.root.kind == RootKind::Unreachable && holder.root.name == "a cycle";
    }
    test.role = role(test);
}

fn role(test: &Test) -> Role {
    // The second and later entries of one name end in ` #2` and so on.
    let name = test.key.name.split(" #").next().unwrap_or_default();
    if test.parent.is_some() {
        Role::Program
    } else if test.key.package.is_some() || test.has_note(NoteKind::UncertainName) {
        Role::Test
    } else if name == "(unattributed)" {
        Role::Unattributed
    } else if name.ends_with(" (forked child)") {
        Role::Fork
    } else if name.ends_with(" (not recorded)") || test.key.binary.as_deref() == Some(name) {
        Role::Program
    } else if name.contains(" (thread ") {
        Role::Thread
    } else {
        Role::Test
    }
}
