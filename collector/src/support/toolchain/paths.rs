//! Source paths, as debug info has them.

/// std's sources are in `../library/FOLDER/..`, where `FOLDER` is one of [`STD_FOLDERS`].
pub const LIBRARY: &str = "library";
pub const STD_FOLDERS: [&str; 13] = [
    "alloc",
    "backtrace",
    "compiler-builtins",
    "core",
    "panic_abort",
    "panic_unwind",
    "portable-simd",
    "proc_macro",
    "std",
    "std_detect",
    "stdarch",
    "test",
    "unwind",
];
pub const LIBTEST: &str = "library/test/";
/// The sources of std's own dependencies are in `/rust/deps/NAME-VERSION/..`.
pub const RUST_DEPENDENCIES: &str = "/rust/deps/";
/// Older releases of Rust have them here, and Linux distributions in a folder named `vendor`.
pub const OLD_RUST_DEPENDENCIES: &str = "/cargo/registry/src";
pub const STD_DEPENDENCIES: [&str; 13] = [
    "addr2line",
    "adler",
    "adler2",
    "cfg-if",
    "compiler_builtins",
    "getopts",
    "gimli",
    "hashbrown",
    "libc",
    "memchr",
    "miniz_oxide",
    "object",
    "rustc-demangle",
];
/// Cargo puts a file of this name into each package or checkout that it downloads.
pub const DOWNLOADED_MARK: &str = ".cargo-ok";
/// `cargo vendor` and Linux distributions put a file of this name into each package.
pub const VENDORED_MARK: &str = ".cargo-checksum.json";
/// The path of a downloaded package contains one of these folders, even after `trim-paths`.
pub const CARGO_FOLDERS: [&str; 3] = ["registry", "cargo", "vendor"];
/// Git dependencies are in `CARGO_HOME/git/checkouts/NAME-HASH/REVISION/..`.
pub const GIT_CHECKOUTS: [&str; 2] = ["git", "checkouts"];

pub fn is_cargo_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `demo` for `demo-87a6fc047a4a7409`, as cargo names a test binary or a folder.
pub fn without_cargo_hash(file_name: &str) -> &str {
    file_name.rsplit_once('-').filter(|(_, hash)| is_cargo_hash(hash)).map_or(file_name, |(name, _)| name)
}

/// `target/debug` for a test binary in its `deps`, or with newer cargo in its `build/NAME/HASH/out`.
pub fn profile_folder(test_binary: &std::path::Path) -> Option<&std::path::Path> {
    let name = |levels| test_binary.ancestors().nth(levels)?.file_name()?.to_str();
    let is_by_unit = name(4) == Some("build") && name(2).is_some_and(is_cargo_hash);
    test_binary.ancestors().nth(if is_by_unit { 5 } else { 2 })
}

/// `path` as seen from `folder`, with `..` where needed. Both must start from the same place.
pub fn relative(path: &std::path::Path, folder: &std::path::Path) -> std::path::PathBuf {
    let shared = path.iter().zip(folder).take_while(|(ours, theirs)| ours == theirs).count();
    folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}

/// The nearest folder above `path` that is a cargo workspace's root.
pub fn workspace_around(path: &std::path::Path) -> Option<&std::path::Path> {
    path.ancestors().find(|folder| folder.join("Cargo.lock").exists())
}
