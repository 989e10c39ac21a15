//! The code in which `review-published.py` plants regressions. It compiles in any edition, and in `no_std` crates.

extern crate helper;
extern crate std;

use self::std::hint::black_box;
use self::std::prelude::v1::*;

#[path = "../../outside.rs"]
mod outside;

fn boxes(count: usize) {
    for n in 0..count {
        black_box(Box::new(n));
    }
}

/// Only the crate's own tests reach this function.
pub fn work() {
    black_box(1_u8);

    let mut list = Vec::with_capacity(64);
    (0..64_u8).for_each(|n| list.push(n));

    let first = Vec::<u8>::with_capacity(1 << 16);
    drop(first);
    black_box(Vec::<u8>::with_capacity(1 << 16));

    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| boxes(1));

    boxes(std::include_str!("../tests/planted.txt").len());
    boxes(outside::COUNT);
    helper::work();
}

pub fn words<'a>(text: &'a str) -> impl Iterator<Item = impl Sized + 'a> + 'a {
    text.split(' ').map(std::convert::identity)
}

#[doc(hidden)]
#[macro_export]
macro_rules! planted_length {
    ($text:expr) => {
        ($text).len()
    };
}

pub fn on_another_thread(words: &[String]) {
    helper::drain(words.iter());
}

pub fn fill_cache(file: &str) {
    if std::fs::metadata(file).is_err() {
        boxes(10);
        std::fs::write(file, "").unwrap();
    }
}
