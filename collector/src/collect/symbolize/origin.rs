//! Whose code a frame is, and its file in a form that is the same on every machine.

use std::path::{Component, Path, PathBuf};

use crate::profile::Origin;
use crate::support::text::symbol;
use crate::support::toolchain::paths::{self, without_cargo_hash};
use crate::support::toolchain::{allocator, helpers, libtest, stdlib, system};

/// What perf, and we, call a frame that has neither symbol nor file.
pub const UNKNOWN_FUNCTION: &str = "[unknown]";

/// `crates` are those that could hold the function.
fn is_std(function: &str, crates: &[&str]) -> bool {
    let is_in_std_crate = !crates.is_empty() && crates.iter().all(|name| stdlib::CRATES.contains(name));
    // Such as `<demo::f as FnOnce<()>>::call_once`, which the compiler writes.
    let is_call_shim = || function.contains(stdlib::FN_TRAITS) && symbol::segments(function).len() == 2;
    let is_primitive_method =
        crates.is_empty() && stdlib::PRIMITIVE_IMPLS.iter().any(|start| function.starts_with(start));
    function.starts_with(stdlib::RUNTIME_PREFIX) || is_in_std_crate || is_call_shim() || is_primitive_method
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
    } else if is_std(function, &crates) {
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

/// `a/c` for `a/./b/../c`.
fn normalized(path: &str) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// A source file's short form, and its origin where the path tells.
pub fn by_file(file: &str, root: Option<&Path>) -> (String, Option<Origin>) {
    let path = normalized(file);
    let text = path.to_string_lossy();
    let after = |marker: &str| text.split_once(marker).map(|(_, rest)| rest);
    let without_first = |rest: &str| rest.split_once('/').map_or(rest, |(_, rest)| rest).to_owned();

    let in_rust = text
        .strip_prefix(paths::RUST_REPOSITORY)
        .map(without_first)
        .or_else(|| after(paths::RUST_SRC).map(str::to_owned));
    if let Some(rest) = in_rust.or_else(|| text.strip_prefix(paths::RUST_DEPENDENCIES).map(str::to_owned)) {
        let origin = if rest.starts_with(paths::LIBTEST) { Origin::Harness } else { Origin::Std };
        return (rest, Some(origin));
    }
    // The root comes first, as it may itself be in the registry; but a cargo home may be under it.
    let inside =
        root.and_then(|root| path.strip_prefix(root).ok()).map(|rest| format!("/{}", rest.display()));
    let scope = inside.as_deref().unwrap_or(&text);
    if let Some((_, rest)) = scope.split_once(paths::REGISTRY) {
        (without_first(rest), Some(Origin::Dependency))
    } else if let Some((_, rest)) = scope.split_once(paths::GIT_CHECKOUTS) {
        // `name-hash/revision/path`
        let name = rest.split_once('/').map_or(rest, |(folder, _)| without_cargo_hash(folder));
        (format!("{name}/{}", without_first(&without_first(rest))), Some(Origin::Dependency))
    } else if let Some(inside) = &inside {
        let origin = if inside.starts_with(paths::VENDOR) { Origin::Dependency } else { Origin::User };
        (without_build_folder(&inside[1..]), Some(origin))
    } else {
        (without_build_folder(&text), text.starts_with(system::SOURCE_FOLDER).then_some(Origin::Dependency))
    }
}

/// `$OUT_DIR/x.rs` for a file that a build script wrote, whose folder changes with every setting.
fn without_build_folder(path: &str) -> String {
    let (before, after) = paths::OUT_DIR;
    let generated = path.rsplit_once(before).and_then(|(_, rest)| rest.split_once(after));
    match generated.filter(|(folder, _)| without_cargo_hash(folder) != *folder) {
        Some((folder, file)) => format!("{}/$OUT_DIR/{file}", without_cargo_hash(folder)),
        None => path.to_owned(),
    }
}

/// The origin of a function that has no debug info in a binary that has some. It cannot be the
/// user's, and std ships its backtrace crates that way.
pub fn without_debug_info(function: &str) -> Origin {
    match symbol::home_crates(function)[..] {
        _ if function == "main" => Origin::User,
        [first, ..] if stdlib::BUNDLED_CRATES.contains(&first) => Origin::Std,
        [] if system::starts_musl_thread(function) => Origin::System,
        _ => Origin::Dependency,
    }
}

/// Joins the two: a name can show an allocator or a helper, and for the rest the file knows better.
pub fn of(function: &str, by_file: Option<Origin>, otherwise: Origin) -> Origin {
    match (by_name(function), by_file) {
        (Some(origin @ (Origin::Allocator | Origin::Helper)), _)
        | (_, Some(origin))
        | (Some(origin), None) => origin,
        (None, None) => otherwise,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_lose_what_differs_between_machines() {
        for (file, short, origin) in [
            ("/home/a/demo/tests/../src/lib.rs", "src/lib.rs", Origin::User),
            (
                "/home/a/.cargo/registry/src/index-1/syn-2.0.1/src/lib.rs",
                "syn-2.0.1/src/lib.rs",
                Origin::Dependency,
            ),
            (
                "/home/a/.cargo/git/checkouts/syn-0123456789abcdef/1a2b/src/lib.rs",
                "syn/src/lib.rs",
                Origin::Dependency,
            ),
            (
                "/home/a/demo/target/debug/build/demo-0123456789abcdef/out/x.rs",
                "demo/$OUT_DIR/x.rs",
                Origin::User,
            ),
            ("/rustc/5980/library/alloc/src/vec/mod.rs", "library/alloc/src/vec/mod.rs", Origin::Std),
            ("/rustc/5980/library/test/src/lib.rs", "library/test/src/lib.rs", Origin::Harness),
        ] {
            assert_eq!(by_file(file, Some(Path::new("/home/a/demo"))), (short.to_owned(), Some(origin)));
        }
    }

    #[test]
    fn a_users_impl_or_crate_named_test_is_not_the_runtime() {
        assert_eq!(by_name("<alloc::vec::Vec<T> as demo::Parse>::parse"), None);
        assert_eq!(by_name("test::parses_numbers"), None);
        assert_eq!(by_name("test::run_test::{closure#0}"), Some(Origin::Harness));
        assert_eq!(
            by_name("<demo::Counting as core::alloc::global::GlobalAlloc>::alloc"),
            Some(Origin::Allocator)
        );
    }
}
