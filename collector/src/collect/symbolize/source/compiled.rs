//! Which files rustc read for a suite of tests, and which of them make up the library.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

/// The paths are canonical. This is empty for a program that alloc-flame did not build.
#[derive(Default)]
pub struct Compiled {
    /// The files of all the packages that were not downloaded, with those of their tests.
    pub files: FxHashSet<PathBuf>,
    /// The files that the libraries and binaries read when they are built without tests.
    pub library_files: FxHashSet<PathBuf>,
    /// The names of the packages that `library_files` are from.
    pub packages: FxHashSet<String>,
}
