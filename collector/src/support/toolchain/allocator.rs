//! Rust's global allocator.

/// Part of a mangled name that is linked only if the program has no `#[global_allocator]`.
pub const DEFAULT_SYMBOL: &str = "__rdl_dealloc";
/// The functions that a `#[global_allocator]` defines, without the mangling of Rust 1.88 and later.
pub const FUNCTIONS: [&str; 4] = ["__rust_alloc", "__rust_alloc_zeroed", DEALLOC, "__rust_realloc"];
pub const DEALLOC: &str = "__rust_dealloc";
/// Before Rust 1.71, a `#[global_allocator]` defined these, and [`FUNCTIONS`] forwarded to them.
pub const OLD_FUNCTIONS: [&str; 4] = ["__rg_alloc", "__rg_alloc_zeroed", OLD_DEALLOC, "__rg_realloc"];
pub const OLD_DEALLOC: &str = "__rg_dealloc";
/// A program imports this if `System` is its global allocator, because std's backtrace code asks for
/// zeroed memory. `malloc` would prove nothing, since std also calls `System` directly.
pub const SYSTEMS_IMPORT: &str = "calloc";
pub const TRAIT: &str = "GlobalAlloc";

/// An allocator that is written in C.
pub struct InC {
    pub name: &'static str,
    /// The allocator is linked in if one of these functions is, with any of the [`C_PREFIXES`].
    pub functions: &'static [&'static str],
    /// Part of its error messages, which identifies it in a stripped binary.
    pub text: &'static str,
    /// Crates whose `GlobalAlloc` passes every call on to it. Empty if the shim cannot watch it.
    pub crates: &'static [&'static str],
}

pub const C_PREFIXES: [&str; 3] = ["", "_rjem_", "je_"];
pub const IN_C: [InC; 5] = [
    InC {
        name: "jemalloc",
        functions: &["sdallocx", "dallocx", "mallocx"],
        text: "<jemalloc>: ",
        crates: &["tikv_jemallocator", "jemallocator"],
    },
    InC {
        name: "mimalloc",
        functions: &["mi_free"],
        text: "mimalloc: ",
        crates: &["mimalloc", "mimalloc_safe", "mimalloc_rust"],
    },
    InC { name: "snmalloc", functions: &["sn_rust_dealloc"], text: "snmalloc", crates: &["snmalloc_rs"] },
    InC { name: "rpmalloc", functions: &["rpfree"], text: "rpmalloc", crates: &[] },
    InC { name: "tcmalloc", functions: &["tc_free", "tc_free_sized"], text: "tcmalloc: ", crates: &[] },
];
/// The `mimalloc` crate calls this, since version 3, with a size in words.
pub const ROUNDING_FUNCTION: &str = "mi_wmalloc_small";

/// A symbol and the name of each sanitizer that replaces `malloc`. LeakSanitizer is last, as others
/// contain it.
pub const SANITIZERS: [(&str, &str); 5] = [
    ("__hwasan_init", "HWAddressSanitizer"),
    ("__asan_init", "AddressSanitizer"),
    ("__tsan_init", "ThreadSanitizer"),
    ("__msan_init", "MemorySanitizer"),
    ("__lsan_init", "LeakSanitizer"),
];

/// Whether the library with this file name holds an allocator that it does not use by default. Python has
/// held mimalloc since 3.13.
pub fn is_idle_in(library: &str) -> bool {
    library.starts_with("libpython")
}

pub fn is_entry(function: &str) -> bool {
    let name = function.trim_start_matches("__rustc::");
    let operation = ["__rust_", "__rdl_", "__rg_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    matches!(operation, Some("alloc" | "alloc_zeroed" | "realloc" | "dealloc"))
        || function.contains("GlobalAlloc>::")
        || function.contains("GlobalAlloc for ")
}

/// Whether the function belongs to jemalloc, mimalloc or snmalloc. Each way by which they come to map
/// memory passes through such a function, also from a constructor or a background thread.
pub fn is_internal_to_c(function: &str) -> bool {
    const PREFIXES: [&str; 5] = ["_rjem_", "je_", "mi_", "_mi_", "sn_"];
    const OF_JEMALLOC: [&str; 4] =
        ["jemalloc_constructor", "malloc_init_hard", "background_thread_entry", "os_pages_map"];
    match function.split_once("::") {
        Some((namespace, _)) => namespace.ends_with("snmalloc"),
        None => PREFIXES.iter().chain(&OF_JEMALLOC).any(|start| function.starts_with(start)),
    }
}

/// Whether the type's `GlobalAlloc` is std's own, or only counts calls to another.
pub fn is_transparent(type_: &str) -> bool {
    type_ == "std::alloc::System"
        || type_.split_once("::").is_some_and(|(krate, _)| super::helpers::CRATES.contains(&krate))
}
