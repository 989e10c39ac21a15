//! Reports where regions and `untracked` begin and end.

use super::connection::note;
use crate::recorder::wire::description::{FUTURE_DIGITS, Note, future_digits};

pub fn enter_region(name: &str) {
    note(Note::RegionEnter, name.as_bytes());
}

pub fn exit_region() {
    note(Note::RegionExit, &[]);
}

/// Enters a future's region for one poll. `future` is the same number for each poll. A long name is cut.
pub fn resume_region(name: &str, future: usize) {
    const NAME_BYTES: usize = 256;
    let (mut text, length) = ([0; FUTURE_DIGITS + NAME_BYTES], name.len().min(NAME_BYTES));
    text[..FUTURE_DIGITS].copy_from_slice(&future_digits(future as u64));
    text[FUTURE_DIGITS..][..length].copy_from_slice(&name.as_bytes()[..length]);
    note(Note::RegionResume, &text[..FUTURE_DIGITS + length]);
}

pub fn suspend_region() {
    note(Note::RegionSuspend, &[]);
}

pub fn replace_region(name: &str) {
    note(Note::RegionReplace, name.as_bytes());
}

pub fn enter_untracked() {
    note(Note::UntrackedEnter, &[]);
}

pub fn exit_untracked() {
    note(Note::UntrackedExit, &[]);
}
