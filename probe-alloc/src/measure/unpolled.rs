//! The warning for `measure(|| async { .. })`, which measures nothing of the future's work.
//!
//! A trait bound would stop existing programs from compiling, so the type is known by its name.

use std::io::Write;
use std::panic::Location;
use std::sync::Mutex;

use super::untracked::untracked;

/// Warns once for each calling line. `instead` names the function for futures.
#[track_caller]
pub fn warn_if_future<T>(instead: &str) {
    static WARNED: Mutex<Vec<&Location>> = Mutex::new(Vec::new());
    let caller = Location::caller();
    if !is_future::<T>() {
        return;
    }
    untracked(|| {
        // A fork can leave the lock held for good, so this repeats a warning rather than wait for the lock.
        if let Ok(mut warned) = WARNED.try_lock() {
            if warned.contains(&caller) {
                return;
            }
            warned.push(caller);
        }
        let warning = format!(
            "warning: {caller}: the closure seems to return a future. It is not awaited there, so none of \
             its work is measured. Use `probe_alloc::{instead}`.\n"
        );
        // Not `eprint!`, which libtest hides for a test that passes.
        let _ = std::io::stderr().write_all(warning.as_bytes());
    });
}

fn is_future<T>() -> bool {
    let name = std::any::type_name::<T>();
    let pinned = name.strip_prefix("core::pin::Pin<alloc::boxed::Box<").and_then(|it| it.strip_suffix(">>"));
    // An async block's type has a closure's name. Unlike most closures, it has a size and no niche for
    // `Option`.
    let may_be_async = pinned.is_some() || size_of::<T>() > 0 && size_of::<Option<T>>() > size_of::<T>();
    let name = pinned.unwrap_or(name);
    let path = name.split('<').next().unwrap_or(name);
    may_be_async && name.ends_with("{{closure}}")
        || name.ends_with('}') && name.rsplit("::").next().is_some_and(|last| last.contains("async"))
        || ["core::future::", "dyn core::future::", "futures_util::future::", "futures_lite::future::"]
            .iter()
            .any(|start| path.starts_with(start))
        || ["probe_alloc::region::InRegion", "tokio::time::sleep::Sleep", "tokio::time::timeout::Timeout"]
            .contains(&path)
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    fn is_future<T>(_: T) -> bool {
        super::is_future::<T>()
    }

    async fn fetch<T>(_key: T) {}

    #[test]
    fn futures_are_told_from_other_values() {
        let text = String::new();
        assert!(is_future(async {}) && is_future(async { text.len() }) && is_future(fetch(&text)));
        assert!(is_future(Box::pin(fetch(1))) && is_future(std::future::ready(1)));
        assert!(is_future(Box::pin(async {}) as Pin<Box<dyn Future<Output = ()> + Send>>));

        assert!(!is_future(|| ()) && !is_future(|| text.len()) && !is_future(Box::pin(1)));
        assert!(!is_future(()) && !is_future(vec![fetch(1)]) && !is_future((0..1).map(|n| n + 1)));
    }
}
