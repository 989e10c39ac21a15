//! Rust's built-in test harness.

/// The mangled forms of its [`BACKTRACE_START`](super::stdlib::BACKTRACE_START): v0 and legacy.
pub const MANGLED_TEST_START: [&str; 2] =
    ["4test28___rust_begin_short_backtrace", "4test28__rust_begin_short_backtrace"];
/// Part of the mangled name of the function that a test binary's `main` calls, even in a shared libtest.
/// Newer releases have the second.
pub const MANGLED_MAIN: [&str; 2] = ["4test16test_main_static", "4test18test_main_env_args"];
pub const SHARED_LIBRARY_PREFIX: &str = "libtest-";
/// A user's `tests/test.rs` is a crate named `test` too, so libtest is recognized by its top-level items.
const ITEMS: [&str; 13] = [
    super::stdlib::BACKTRACE_START,
    "run_test",
    "run_tests",
    "run_test_in_process",
    "test_main",
    "test_main_static",
    "test_main_env_args",
    "test_main_with_exit_callback",
    "assert_test_result",
    "console",
    "formatters",
    "test_result",
    "types",
];

pub fn owns(function: &str) -> bool {
    let path = function.trim_start_matches('<').strip_prefix("test::").unwrap_or_default();
    path.split(|c: char| !c.is_alphanumeric() && c != '_').next().is_some_and(|item| ITEMS.contains(&item))
}

/// Whether the function runs only on the thread that starts the tests.
pub fn is_on_main_thread(function: &str) -> bool {
    ["test::test_main", "test::console::", "test::run_tests"].iter().any(|start| function.starts_with(start))
}
