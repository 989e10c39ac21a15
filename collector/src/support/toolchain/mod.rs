//! The names and paths that identify other people's code: std, libtest, allocators, the C runtime, and the
//! folders of rustc and cargo. None of them is a stable interface, so when a toolchain renames something,
//! this is the folder to change. Function names are demangled unless a comment says otherwise.

pub mod allocator;
pub mod cxx;
pub mod helpers;
pub mod libtest;
pub mod one_time;
pub mod ours;
pub mod paths;
pub mod stdlib;
pub mod suffixes;
pub mod system;
