//! Whose code a frame is, and its file in a form that is the same on every machine.

use std::path::{Component, Path, PathBuf};

use crate::profile::Origin;
use crate::support::text::symbol;

const STD_CRATES: [&str; 7] = ["std", "core", "alloc", "hashbrown", "panic_unwind", "__rustc", "std_detect"];
const HELPER_CRATES: [&str; 3] = ["probe_alloc", "stats_alloc_helper", "stats_alloc"];
/// `tests/test.rs` is a crate named `test` too, so libtest is known by its items.
const LIBTEST_ITEMS: [&str; 12] = [
    "__rust_begin_short_backtrace",
    "run_test",
    "run_tests",
    "run_test_in_process",
    "test_main",
    "test_main_static",
    "test_main_with_exit_callback",
    "assert_test_result",
    "console",
    "formatters",
    "test_result",
    "types",
];

/// Whether a file is the C runtime's, the loader's or the kernel's.
pub fn is_system_file(name: &str) -> bool {
    let prefixes =
        ["libc.so", "libc-2.", "ld-", "libpthread", "libdl.so", "libm.so", "libgcc_s", "[", "vmlinux"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn is_allocator_entry(function: &str) -> bool {
    let name = function.trim_start_matches("__rustc::");
    let operation = ["__rust_", "__rdl_", "__rg_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    matches!(operation, Some("alloc" | "alloc_zeroed" | "realloc" | "dealloc"))
        || function.contains("GlobalAlloc>::")
        || function.contains("GlobalAlloc for ")
}

/// The origin that a function's name alone suggests.
pub fn by_name(function: &str) -> Option<Origin> {
    let crates = symbol::home_crates(function);
    let path = function.trim_start_matches('<').strip_prefix("test::").unwrap_or_default();
    let item = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    if is_allocator_entry(function) {
        Some(Origin::Allocator)
    } else if crates.first().is_some_and(|name| HELPER_CRATES.contains(name)) {
        Some(Origin::Helper)
    } else if LIBTEST_ITEMS.contains(&item) {
        Some(Origin::Harness)
    } else if function.starts_with("__rust_")
        || !crates.is_empty() && crates.iter().all(|name| STD_CRATES.contains(name))
        || function.contains("ops::function::Fn") && symbol::segments(function).len() == 2
        || ["<str>::", "<[", "<char>::"].iter().any(|start| function.starts_with(start)) && crates.is_empty()
    {
        Some(Origin::Std)
    } else if ["_start", "start_thread", "clone", "clone3", "__clone", "__clone3", "[unknown]"]
        .contains(&function)
        || function.starts_with("__libc_start")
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
        .strip_prefix("/rustc/")
        .map(without_first)
        .or_else(|| after("/lib/rustlib/src/rust/").map(str::to_owned));
    if let Some(rest) = in_rust.or_else(|| text.strip_prefix("/rust/deps/").map(str::to_owned)) {
        let origin = if rest.starts_with("library/test/") { Origin::Harness } else { Origin::Std };
        return (rest, Some(origin));
    }
    // The root comes first, as it may itself be in the registry; but a cargo home may be under it.
    let inside =
        root.and_then(|root| path.strip_prefix(root).ok()).map(|rest| format!("/{}", rest.display()));
    let scope = inside.as_deref().unwrap_or(&text);
    if let Some((_, rest)) = scope.split_once("/registry/src/") {
        (without_first(rest), Some(Origin::Dependency))
    } else if let Some((_, rest)) = scope.split_once("/git/checkouts/") {
        // `name-hash/revision/path`
        let name = rest.split_once('/').map_or(rest, |(folder, _)| symbol::without_cargo_hash(folder));
        (format!("{name}/{}", without_first(&without_first(rest))), Some(Origin::Dependency))
    } else if let Some(inside) = &inside {
        let origin = if inside.starts_with("/vendor/") { Origin::Dependency } else { Origin::User };
        (without_build_folder(&inside[1..]), Some(origin))
    } else {
        (without_build_folder(&text), text.starts_with("/usr/").then_some(Origin::Dependency))
    }
}

/// `$OUT_DIR/x.rs` for a file that a build script wrote, whose folder changes with every setting.
fn without_build_folder(path: &str) -> String {
    let generated = path.rsplit_once("/build/").and_then(|(_, rest)| rest.split_once("/out/"));
    match generated.filter(|(folder, _)| symbol::without_cargo_hash(folder) != *folder) {
        Some((folder, file)) => format!("{}/$OUT_DIR/{file}", symbol::without_cargo_hash(folder)),
        None => path.to_owned(),
    }
}

/// The origin of a function that has no debug info in a binary that has some. It cannot be the
/// user's, and std ships its backtrace crates that way.
pub fn without_debug_info(function: &str) -> Origin {
    let std_dependencies =
        ["gimli", "addr2line", "object", "miniz_oxide", "adler2", "rustc_demangle", "getopts"];
    match symbol::home_crates(function)[..] {
        _ if function == "main" => Origin::User,
        [first, ..] if std_dependencies.contains(&first) => Origin::Std,
        // The start of a thread or program in a statically linked musl.
        [] if function == "start" || function.starts_with("libc_start") || function.starts_with("_start") => {
            Origin::System
        }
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
