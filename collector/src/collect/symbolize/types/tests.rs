use proptest::prelude::*;

use super::*;
use crate::support::testing;

fn spelled(type_: &str) -> String {
    spell(type_, &mut |function| (function == "a::f::{closure#1}").then(|| "lib.rs:24".into()))
}

#[test]
fn types_read_as_people_write_them() {
    for (type_, expected) in [
        ("Vec<alloc::vec::Vec<a::Token, alloc::alloc::Global>>", "Vec<Vec<Token>>"),
        (
            "HashMap<u32, (a::B, &mut [a::C; 4]), std::hash::random::RandomState>",
            "HashMap<u32, (B, &mut [C; 4])>",
        ),
        ("Box<std::hash::random::RandomState>", "Box<RandomState>"),
        ("Vec<fn(a::A, ()) -> fn() -> *const a::T>", "Vec<fn(A, ()) -> fn() -> *const T>"),
        ("Box<(dyn core::ops::function::Fn<(u8), Output=u8> + core::marker::Send)>", "Box<dyn Fn + Send>"),
        ("Box<dyn core::iter::Iterator<Item=a::B>>", "Box<dyn Iterator<Item = B>>"),
        ("Box<a::f::{closure_env#1}<a::T>>", "Box<{closure at lib.rs:24}>"),
        ("Box<a::f::{closure#1}::{async_block_env#0}>", "Box<{async block in f}>"),
        ("Box<a::{impl#2}::serve::{async_fn_env#0}>", "Box<{async fn serve}>"),
    ] {
        assert_eq!(spelled(type_), expected);
    }
}

#[test]
fn endless_nesting_is_cut() {
    let deep = format!("{}u8{}", "a::Map<".repeat(5_000), ">".repeat(5_000));
    assert_eq!(spelled(&deep), format!("{}..{}", "Map<".repeat(8), ">".repeat(8)));
}

#[test]
fn a_function_shared_by_two_types_does_not_name_the_block() {
    let clue = |file: &str, name: &str| {
        Clue::new("", Some(&format!("/rustc/1/library/{file}")), Some(name.into())).unwrap()
    };
    let grow = clue("alloc/src/raw_vec/mod.rs", "grow_one<a::Twin, alloc::alloc::Global>");
    let push = clue("alloc/src/vec/mod.rs", "push<a::Token, alloc::alloc::Global>");
    assert_eq!(infer(&[&grow, &push]).as_deref(), Some("Vec<a::Token>"));
    let untyped = clue("alloc/src/raw_vec/mod.rs", "finish_grow<alloc::alloc::Global>");
    assert_eq!(infer(&[&untyped]), None);
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn any_name_can_be_spelled(pieces in prop::collection::vec(
        prop::sample::select(&["a::", "B", "<", ">", "(", ")", "[", "]", ", ", "; ", " -> ", "=", "dyn ", "&", "fn(", "é", "{closure_env#0}"][..]),
        0..30,
    )) {
        let name = pieces.concat();
        prop_assert!(spelled(&name).len() <= 4 * name.len() + 2);
    }
}
