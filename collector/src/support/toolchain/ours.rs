//! What `alloc-flame test` adds to a build.

/// The name of its wrapper of rustc, and of the folder in the target directory that holds it.
pub const WRAPPER: &str = "alloc-flame-rustc";

/// Whether a function without debug info is the recorder's, in a static executable.
pub fn is_linked_recorder(function: &str) -> bool {
    function == "alloc_flame_recorder" || function.starts_with("__wrap_")
}
