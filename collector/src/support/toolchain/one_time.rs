//! The types that run an initialiser once.

/// The modules through which an initialiser runs once: for a static, or once for each thread.
const OF_STATICS: [&str; 10] = [
    "std::sync::once::",
    "std::sync::poison::once::",
    "std::sys::sync::once::",
    "std::sys_common::once::",
    "std::sync::lazy_lock::",
    "std::sys::thread_local::",
    "std::sys::common::thread_local::",
    "lazy_static::",
    "once_cell::sync::Lazy",
    "spin::once::",
];
/// The modules of cells that are filled once, and that are as often a field of a value as a static.
const OF_CELLS: [&str; 2] = ["std::sync::once_lock::", "once_cell::"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Initialiser {
    OfStatic,
    OfCell,
}

/// Which kind of initialiser the function runs, if any.
pub fn initialiser(function: &str) -> Option<Initialiser> {
    // A cell's `Clone`, `Debug` or `Drop` is ordinary work.
    let path = Some(function.trim_start_matches('<')).filter(|path| !path.contains(" as "))?;
    let is_in = |modules: &[&str]| modules.iter().any(|module| path.starts_with(module));
    is_in(&OF_STATICS).then_some(Initialiser::OfStatic).or(is_in(&OF_CELLS).then_some(Initialiser::OfCell))
}
