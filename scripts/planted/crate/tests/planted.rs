#[macro_use]
extern crate THE_CRATE as library;

use library::planted;
use std::hint::black_box;

#[test]
fn iterator() {
    assert_eq!(planted::words("a b c").map(black_box).count(), 3);
}

#[test]
fn exported_macro() {
    assert_eq!(planted_length!(black_box("abc")), 3);
}

#[test]
fn thread() {
    planted::on_another_thread(&["a".to_owned(), "b".to_owned()]);
}

#[test]
fn cache() {
    planted::fill_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/planted-cache"));
}

#[test]
fn tool() {
    assert!(std::process::Command::new(env!("CARGO_BIN_EXE_planted-tool")).status().unwrap().success());
}
