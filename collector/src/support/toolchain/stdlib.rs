//! The crates, functions and macros of std.

pub const CRATES: [&str; 7] = ["std", "core", "alloc", "hashbrown", "panic_unwind", "__rustc", "std_detect"];
/// The crates behind backtraces and libtest's flags, which ship without debug info.
pub const BUNDLED_CRATES: [&str; 7] =
    ["gimli", "addr2line", "object", "miniz_oxide", "adler2", "rustc_demangle", "getopts"];
/// The prefix of the Rust runtime's unmangled functions.
pub const RUNTIME_PREFIX: &str = "__rust_";
/// The prefixes of methods on primitive types, whose names contain no crate.
pub const PRIMITIVE_IMPLS: [&str; 3] = ["<str>::", "<[", "<char>::"];
/// Part of the name of every method of `Fn`, `FnMut` and `FnOnce`.
pub const FN_TRAITS: &str = "ops::function::Fn";
/// Part of the names of those methods, and also of the impls that forward a call through a reference.
pub const FN_MODULE: &str = "ops::function::";
/// Part of the source locations in std's panic messages, which survive stripping.
pub const IN_MESSAGES: &str = "library/std/src/";
pub const SHARED_LIBRARY_PREFIX: &str = "libstd-";
/// std and libtest each call the user's code through a function of this name.
pub const BACKTRACE_START: &str = "__rust_begin_short_backtrace";
/// Part of the name of the function in which a hash table grows.
pub const REHASH: &str = "reserve_rehash";
pub const VEC_MACRO: &str = "vec!";

/// The functions that std's macros call. Each row has the function's short name, the source text that
/// shows a direct call to it, and the macro to name if that text is absent.
pub const MACRO_CALLS: [(&str, &str, &str); 4] = [
    ("Box::new_uninit", "new_uninit", VEC_MACRO),
    ("alloc::exchange_malloc", "Box::new", VEC_MACRO),
    ("vec::from_elem", "from_elem", VEC_MACRO),
    ("fmt::format", "format(", "format!"),
];

pub fn is_clone(function: &str) -> bool {
    function.ends_with("::clone") && function.contains("core::clone::Clone")
}

/// Whether the function makes one level of a deep copy. A vector or string has several `clone`s on its way to
/// `to_vec`, which stands for them all.
pub fn copies_a_value(function: &str) -> bool {
    const WRAPPERS: [&str; 6] = [
        "<alloc::vec::",
        "<alloc::string::",
        "<alloc::ffi::",
        "<std::",
        "<hashbrown::map",
        "<hashbrown::set",
    ];
    function.contains("ConvertVec>::to_vec")
        || is_clone(function) && !WRAPPERS.iter().any(|start| function.starts_with(start))
}

/// Whether the blocks that a function of std allocates are for its own use, so that its caller has no say in
/// their type or capacity.
pub fn allocates_for_itself(function: &str) -> bool {
    const CONTAINERS: [&str; 8] = [
        "collections::",
        "path::",
        "ffi::",
        "sys::os_str::",
        "io::",
        "alloc::",
        "thread::local::",
        "sys::alloc::",
    ];
    let module = function.trim_start_matches('<').strip_prefix("std::");
    module.is_some_and(|module| !CONTAINERS.iter().any(|start| module.starts_with(start)))
        || ["std::io::stdio::", "slice::sort::"].iter().any(|part| function.contains(part))
        // These collect into a vector first, to sort it.
        || function.contains("collections::btree::") && function.contains("from_iter")
}

/// Whether the function writes through a `fmt::Formatter` that it is given.
pub fn takes_formatter(function: &str) -> bool {
    ["core::fmt::Formatter", "core::fmt::builders::"].iter().any(|part| function.contains(part))
        || function.ends_with("::fmt")
}

pub fn starts_thread_or_main(function: &str) -> bool {
    function.contains("::thread_start") || function.starts_with("std::rt::lang_start")
}

pub fn is_in_thread_module(function: &str) -> bool {
    function.trim_start_matches('<').starts_with("std::thread::")
}

pub fn runs_spawn_hooks(function: &str) -> bool {
    function.contains("std::thread::spawnhook::")
}

pub fn prints_to_capture(function: &str) -> bool {
    function.contains("print_to_buffer_if_capture_used")
}

pub fn calls_panic_hook(function: &str) -> bool {
    function.starts_with("std::panicking::") && function.contains("panic_with_hook")
}

/// Whether this is the compiler's code that runs a value's destructors.
pub fn drops_a_value(function: &str) -> bool {
    ["core::ptr::drop_in_place", "core::ptr::drop_glue"].iter().any(|start| function.starts_with(start))
}

pub fn builds_command(function: &str) -> bool {
    function.contains("::process::") && function.contains("::Command")
}

pub fn is_panic_hook(function: &str) -> bool {
    function.starts_with("std::panicking::default_hook")
}

pub fn writes_to_vec(function: &str) -> bool {
    // The `Write` trait is moving from std to core, so its path depends on the version of Rust.
    let is_io = ["::io::Write", "::io::write::Write"].iter().any(|name| function.contains(name));
    is_io && function.contains("alloc::vec::Vec")
}

pub fn prints_backtrace(function: &str) -> bool {
    function.contains("BacktraceLock>::print") || function.contains("BacktraceLock::print")
}
