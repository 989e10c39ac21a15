//! The function names that identify test harnesses other than libtest. None of them is a stable interface.
//!
//! Each harness runs its cases through one function, `RUNS_CASE`. `SYMBOL` is a part of that function's
//! mangled name that is the same in both manglings, so stacks from a binary with that symbol will show the
//! frame.

pub mod mimic {
    pub const SYMBOL: &str = "13libtest_mimic10run_single";
    pub const CRATE: &str = "libtest_mimic";
    pub const RUNS_CASE: &str = "libtest_mimic::run_single";
}

pub mod criterion {
    pub const SYMBOL: &str = "9criterion7bencher";
    pub const CRATE: &str = "criterion";
    /// The module that contains `Bencher::iter` and its variants.
    pub const RUNS_CASE: &str = "criterion::bencher::";
}

pub mod divan {
    pub const SYMBOL: &str = "12BenchContext19bench_loop_threaded";
    pub const CRATE: &str = "divan";
    /// Only the method's name, because the module and spelling of its type vary between versions.
    pub const RUNS_CASE: &str = "::bench_loop_threaded";
}

pub mod doctest {
    use crate::support::text::symbol;

    pub const SYMBOL: &str = "8rust_out4main";
    pub const CRATE: &str = "rust_out";
    /// The kind of target in a doctest's key.
    pub const KIND: &str = "doc";

    /// Whether the function is written in a doctest.
    pub fn owns(function: &str) -> bool {
        function.contains(CRATE) && symbol::home_crates(function).contains(&CRATE)
    }

    /// `src/lib.rs - parse` and 12 for `src/lib.rs - parse (line 12)`.
    pub fn item_and_line(name: &str) -> Option<(&str, u32)> {
        let (item, rest) = name.rsplit_once(" (line ")?;
        Some((item, rest.split_once(')')?.0.parse().ok()?))
    }
}
