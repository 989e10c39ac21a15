use super::*;
use crate::profile::sample;

fn trimmed(stack: &[&str]) -> Vec<String> {
    let profile = sample::profile(&[("t", &[(stack, 1, 1)])]);
    let view = View::new(&profile, Detail::Trimmed);
    let ids = view.frame_ids(profile.tests[0].sites[0].stack);
    ids.into_iter().map(|id| view.name(id).to_string()).collect()
}

#[test]
fn harness_helpers_plumbing_and_allocator_go() {
    let stack = [
        "start_thread",
        "test::run_test::{closure#0}",
        "test::__rust_begin_short_backtrace::<()>",
        "core::ops::function::FnOnce::call_once",
        "demo::t::{{closure}}",
        "demo::t",
        "probe_alloc::memory_measured",
        "demo::t::{{closure}}",
        "core::iter::traits::iterator::Iterator::collect",
        "core::iter::traits::iterator::Iterator::fold",
        "dep::parse",
        "alloc::vec::Vec<T,A>::push",
        "alloc::raw_vec::finish_grow",
        "__rust_alloc",
        "demo::MyAllocator::inner",
    ];
    let expected = ["demo::t", "demo::t::{{closure}}", "Iterator::collect", "dep::parse", "Vec::push"];
    assert_eq!(trimmed(&stack), expected);
}

#[test]
fn async_plumbing_goes_and_the_users_call_into_it_stays() {
    let run = "dep::run@tokio-1.0.0/src/a.rs:1";
    let [spawn, new_task] = ["dep::spawn@tokio-1.0.0/src/a.rs:2", "dep::new_task@tokio-1.0.0/src/a.rs:3"];
    let [layer, parse] = ["dep::Route::call@axum-0.8.0/src/a.rs:1", "dep::parse@hyper-1.0.0/src/a.rs:1"];
    let pinned = "<core::pin::Pin<P> as core::future::future::Future>::poll";
    let (handler, boxed) = ("demo::handler::{async_fn}", "alloc::boxed::Box<T>::new");
    for (stack, expected) in [
        (
            &[run, "std::panic::catch_unwind", parse, layer, handler, spawn, new_task, boxed][..],
            "demo::handler dep::spawn",
        ),
        (
            &["demo::main", run, "demo::outer", pinned, handler, boxed],
            "demo::main demo::outer demo::handler Box::new",
        ),
        (&[run, layer, pinned, parse, "dep::reserve", boxed], "dep::parse dep::reserve Box::new"),
        (&[run, layer, layer, boxed], "dep::Route::call Box::new"),
        (&[run, parse, spawn, new_task, boxed], "dep::parse dep::spawn"),
        (&[run, "std::panic::catch_unwind", new_task, boxed], "dep::new_task Box::new"),
        (
            &["demo::run@tokio/src/a.rs:1", "demo::poll@tokio/src/a.rs:2", handler],
            "demo::run demo::poll demo::handler",
        ),
    ] {
        assert_eq!(trimmed(stack).join(" "), expected);
    }
}

#[test]
fn a_stack_of_runtime_alone_keeps_a_frame() {
    assert_eq!(
        trimmed(&["start_thread", "std::thread::thread_start", "alloc::a::b"]),
        ["thread::thread_start"]
    );
}

proptest::proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn a_stack_is_trimmed_alike_whatever_was_trimmed_before(
        picks in proptest::collection::vec((0..12_usize, proptest::collection::vec(0..20_usize, 1..12)), 1..12),
    ) {
        const FRAMES: [&str; 14] = [
            "start_thread", "main", "test::__rust_begin_short_backtrace", "core::ops::function::FnOnce::call_once",
            "demo::t::{{closure}}", "probe_alloc::memory_measured", "__rust_alloc", "alloc::vec::Vec<T>::push",
            "dep::parse", "dep::run@tokio-1.0.0/src/a.rs:1", "dep::Route::call@axum-0.8.0/src/a.rs:1",
            "<core::pin::Pin<P> as core::future::future::Future>::poll", "demo::t", "demo::f",
        ];
        // Each stack shares some outer frames with the one before. The user's own frames are the likeliest.
        let mut stacks: Vec<Vec<&str>> = Vec::new();
        for (shared, frames) in picks {
            let outer = stacks.last().into_iter().flatten().copied().take(shared);
            stacks.push(outer.chain(frames.into_iter().map(|at| FRAMES[at.min(12 + at % 2)])).collect());
        }
        let profile = sample::profile(&[("t", &Vec::from_iter(stacks.iter().map(|it| (&it[..], 1, 1))))]);
        for detail in [Detail::Trimmed, Detail::WithPlumbing, Detail::Full] {
            let view = View::new(&profile, detail);
            for site in profile.tests[0].sites.iter().rev() {
                let whole = Arc::make_mut(&mut view.trimmer.borrow_mut()).trim_whole(&view, site.stack);
                proptest::prop_assert_eq!(view.trim(site.stack), whole);
            }
        }
    }
}

#[test]
fn folding_very_many_stacks_keeps_few_values_and_gives_the_same_ones() {
    let stack = |number: u32| {
        Vec::from_iter((0..48).map(|bit| ["a@a.rs:1", "b@a.rs:2"][(number >> (bit % 13) & 1) as usize]))
    };
    let stacks = Vec::from_iter((0..1 << 13).map(stack));
    let profile = sample::profile(&[("t", &Vec::from_iter(stacks.iter().map(|it| (&it[..], 1, 1))))]);
    let (view, mut memory) = (View::new(&profile, Detail::Full), FoldMemory::default());
    let step = |bits: u64, id| bits << 1 | u64::from(view.frame(id).line == Some(2));
    for site in &profile.tests[0].sites {
        assert_eq!(
            view.fold(site.stack, &mut memory, 1, step),
            view.frame_ids(site.stack).into_iter().fold(1, step)
        );
    }
    // The stacks have 35 frames each that no other has.
    assert!(memory.values.len() < MOST_KEPT_DENSELY + 3 * stacks.len());
}
