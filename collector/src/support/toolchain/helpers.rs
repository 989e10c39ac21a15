//! `probe-alloc`, and the crates that it replaces.

pub const CRATES: [&str; 3] = ["probe_alloc", "stats_alloc_helper", "stats_alloc"];
/// The suffix of the function that marks a region on the stack.
pub const REGION_FRAME: &str = "::region_frame";
/// The suffix of the function that marks a call of `untracked` on the stack.
pub const UNTRACKED_FRAME: &str = "::untracked_frame";

/// Whether the function is in these crates' own tests, which count as user code.
pub fn is_own_test(function: &str) -> bool {
    let mut segments = function.split("::");
    segments.next().is_some_and(|krate| CRATES.contains(&krate))
        && segments.take_while(|it| !it.contains('<')).any(|it| it == "tests" || it == "test")
}

pub fn is_locked_allocator(function: &str) -> bool {
    function.contains("LockedAllocator") || function.contains("probe_alloc")
}

pub fn is_allocators_method(function: &str) -> bool {
    function.trim_start_matches('<').starts_with("probe_alloc::allocator::locked::LockedAllocator")
}

/// Whether the symbol, mangled or not, is where one of `probe-alloc`'s probes fires.
pub fn fires_probe(symbol: &str) -> bool {
    symbol.contains("probe_alloc") && symbol.contains("usdt")
}

/// Whether the function runs only during a measurement, when the `_locked` probes fire.
pub fn is_measuring(function: &str) -> bool {
    function.contains("stats_alloc_helper") || function.ends_with("_locked")
}
