//! Decides whose code a frame is, from the name of its function and the path of its source file.

mod files;
#[cfg(test)]
mod tests;

use crate::profile::Origin;
use crate::support::text::symbol;
use crate::support::toolchain::{allocator, cxx, helpers, libtest, stdlib, system};
pub use files::{GENERATED, by_file, located};

/// What perf, and we, call a frame that has neither symbol nor file.
pub const UNKNOWN_FUNCTION: &str = "[unknown]";

/// Whether the function is std's. `crates` are the crates that could define it.
fn is_std(function: &str, crates: &[&str]) -> bool {
    let is_in_std_crate = !crates.is_empty() && crates.iter().all(|name| stdlib::CRATES.contains(name));
    // The compiler generates shims such as `<demo::f as FnOnce<()>>::call_once`.
    let is_call_shim = || function.contains(stdlib::FN_TRAITS) && symbol::segments(function).len() == 2;
    let is_primitive_method =
        crates.is_empty() && stdlib::PRIMITIVE_IMPLS.iter().any(|start| function.starts_with(start));
    function.starts_with(stdlib::RUNTIME_PREFIX) || is_in_std_crate || is_call_shim() || is_primitive_method
}

/// Whether the function's name shows it to be std's or libtest's.
pub fn is_of_std(function: &str) -> bool {
    matches!(by_name(function), Some(Origin::Std | Origin::Harness))
}

/// The origin that a function's name alone suggests.
fn by_name(function: &str) -> Option<Origin> {
    let crates = symbol::home_crates(function);
    if allocator::is_entry(function) {
        Some(Origin::Allocator)
    } else if crates.first().is_some_and(|name| helpers::CRATES.contains(name)) {
        Some(Origin::Helper)
    } else if libtest::owns(function) {
        Some(Origin::Harness)
    } else if is_std(function, &crates) || cxx::owns_function(function) {
        Some(Origin::Std)
    } else if system::starts_thread(function)
        || function.starts_with(system::LIBC_START)
        || function == UNKNOWN_FUNCTION
    {
        Some(Origin::System)
    } else {
        None
    }
}

/// The origin of a function without debug info in a binary whose user code has it, so that the function
/// cannot be the user's. std ships its backtrace crates that way, and so does a statically linked libc.
pub fn without_debug_info(function: &str, is_static: bool) -> Origin {
    match symbol::home_crates(function)[..] {
        _ if function == "main" => Origin::User,
        [first, ..] if stdlib::BUNDLED_CRATES.contains(&first) => Origin::Std,
        [] if is_static => Origin::System,
        _ => Origin::Dependency,
    }
}

/// Combines both kinds of evidence. The name decides for an allocator or a helper, and otherwise the file
/// does.
pub fn of(function: &str, by_file: Option<Origin>, otherwise: Origin) -> Origin {
    match (by_name(function), by_file) {
        (Some(Origin::Helper), _) if helpers::is_own_test(function) => Origin::User,
        // Like a call into std, a call to such a wrapper is charged to its caller.
        (None, _) if !function.contains("::") && cxx::wraps_malloc(function) => Origin::Std,
        (Some(origin @ (Origin::Allocator | Origin::Helper)), _)
        | (_, Some(origin))
        | (Some(origin), None) => origin,
        (None, None) => otherwise,
    }
}
