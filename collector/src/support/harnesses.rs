//! The names by which test harnesses other than libtest are known. None is a stable interface.
//!
//! Each has a function through which it runs a case. The `SYMBOL`s are parts of that function's
//! mangled name, the same in both manglings, so a binary that has one will show the frame.

pub mod mimic {
    pub const SYMBOL: &str = "13libtest_mimic10run_single";
    pub const CRATE: &str = "libtest_mimic";
    pub const RUNS_CASE: &str = "libtest_mimic::run_single";
}

pub mod criterion {
    pub const SYMBOL: &str = "9criterion7bencher";
    pub const CRATE: &str = "criterion";
    /// Holds `iter` and its relatives.
    pub const RUNS_CASE: &str = "criterion::bencher::";
}

pub mod divan {
    pub const SYMBOL: &str = "12BenchContext19bench_loop_threaded";
    pub const CRATE: &str = "divan";
    /// After the type, whose module and spelling vary.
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
