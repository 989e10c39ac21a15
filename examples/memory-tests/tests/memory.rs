//! Two programs pass. The other tests expect a failure, and check its figures and its line.
//!
//! Run with `--show-output` to read the messages. `scripts/repeat-memory-tests.sh` compares them.

use std::alloc::System;
use std::panic::{AssertUnwindSafe, catch_unwind};

use memory_tests::{Interpreter, Templates, count_odd_leaking, digit_sum, sum_recursively};
use probe_alloc::{LockedAllocator, assert_constant_memory, assert_no_growth, measure};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

fn caught<T>(assertion: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(assertion)).err().expect("the fault was not caught");
    *panic.downcast().expect("the failure has no message")
}

/// The message must blame the line that ends in `comment` first, if this build can name lines.
fn assert_top_site(message: &str, amount: &str, comment: &str) {
    let index = include_str!("../src/lib.rs").lines().position(|line| line.ends_with(comment));
    let site =
        format!("top call sites:\n  {amount} at src/lib.rs:{} in ", index.expect("no such comment") + 1);
    let lacks_debug_info = !cfg!(debug_assertions) && message.contains("note: for `file:line`");
    assert!(message.contains(&site) || lacks_debug_info || !cfg!(target_os = "linux"), "expected {site}");
}

#[test]
fn a_loop_runs_in_constant_memory() {
    let scaling = assert_constant_memory(digit_sum);
    println!("{scaling:?}");
    // The longest number has six digits, where the shorter run's has five.
    assert_eq!((scaling.peak_bytes, scaling.heap_bytes_per_unit), (6, 1.0 / 100_000.0));
    assert_eq!(scaling.stack_bytes_per_unit, 0.0);
}

#[test]
fn a_leak_of_one_byte_per_step_is_caught() {
    let message = caught(|| assert_constant_memory(count_odd_leaking));
    assert!(message.starts_with("memory is not constant: the heap grows by 1 byte per unit"));
    assert_top_site(&message, "1 byte per unit", "// leaks a byte");
}

#[test]
fn a_recursion_that_grows_only_the_stack_is_caught() {
    measure(|| sum_recursively(100)).1.assert_no_allocations();
    let message = caught(|| assert_constant_memory(sum_recursively));
    assert!(message.starts_with("memory is not constant: the stack grows by"));
    assert!(!message.contains("heap"));
}

#[test]
fn a_cache_that_fills_once_passes() {
    let mut templates = Templates::default();
    let ((), report) = measure(|| assert_no_growth(|| templates.render("Hello, {}!", "world")));
    println!("{report}");
    assert!(report.retained_bytes > 0, "a plain check for leaks would have failed");
}

#[test]
fn closures_that_keep_their_environment_are_caught() {
    let mut interpreter = Interpreter::default();
    let message = caught(|| assert_no_growth(|| interpreter.run()));
    // 512 variables of 8 bytes, the closure's 24, and its 16 in the list.
    assert!(message.starts_with("every repeat keeps more memory: 4,136 bytes per repeat"));
    assert_top_site(&message, "4,096 bytes per repeat", "// kept by every closure");
}

/// The others run beside this one, which must not show in their figures.
#[test]
fn a_neighbour_allocates_on_several_threads() {
    let work = || {
        (0..50).map(|_| (0..2000).map(|n| n.to_string()).collect::<Vec<_>>().concat().len()).sum::<usize>()
    };
    std::thread::scope(|scope| {
        for worker in [(); 3].map(|()| scope.spawn(work)) {
            assert_eq!(worker.join().unwrap(), 50 * (10 + 2 * 90 + 3 * 900 + 4 * 1000));
        }
    });
}
