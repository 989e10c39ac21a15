//! An async function's body is a closure to the compiler. Reports call it by the function's name.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::profile::Frame;
use crate::support::runtimes::{ASYNC_BLOCK, ASYNC_FN};
use crate::support::text::symbol;

/// The async functions of a profile.
pub struct AsyncNames(FxHashSet<String>);

impl AsyncNames {
    pub fn new(frames: &[Frame]) -> Self {
        let function = |frame: &Frame| {
            frame
                .function
                .rsplit_once("::")
                .filter(|(_, body)| body.starts_with(ASYNC_FN))
                .map(|it| it.0.to_owned())
        };
        Self(frames.iter().filter_map(function).collect())
    }

    /// The name to show: `demo::serve` for the body of that async function, and `demo::serve::{{closure}}`
    /// for a closure in it.
    pub fn shown(&self, function: &Arc<str>) -> Arc<str> {
        if !function.contains('{') {
            return Arc::clone(function);
        }
        let (mut shown, mut end) = (Vec::<&str>::new(), 0_usize);
        for segment in symbol::segments(function) {
            let outer = &function[..end.saturating_sub("::".len())];
            end += segment.len() + "::".len();
            match segment {
                _ if symbol::is_generated(segment) && self.0.contains(outer) => {}
                _ if segment.starts_with(ASYNC_BLOCK) => {
                    // The enclosing closures may be async blocks too, which this name cannot tell, so they
                    // are left out.
                    shown.retain(|outer| !symbol::is_generated(outer));
                    shown.push("{async block}");
                }
                // With only line tables as debug info, an inlined function has no path to be named by.
                _ if segment.starts_with(ASYNC_FN) => shown.push("{async fn}"),
                _ => shown.push(segment),
            }
        }
        shown.join("::").into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::sample;

    #[test]
    fn only_the_body_of_an_async_function_loses_its_closure() {
        let frames = ["a::serve::{async_fn}", "<a::B<u8>>::get::<u8>::{async_fn}"].map(sample::frame);
        let names = AsyncNames::new(&frames);
        for (function, shown) in [
            ("a::serve::{async_fn}", "a::serve"),
            ("a::serve::{{closure}}::{{closure}}", "a::serve::{{closure}}"),
            ("a::serve::{{closure}}::{async_block}", "a::serve::{async block}"),
            ("<a::B<u8>>::get::<u8>::{closure#0}::{closure#1}", "<a::B<u8>>::get::<u8>::{closure#1}"),
            ("a::main::{{closure}}::{async_block}", "a::main::{async block}"),
            ("a::plain::{{closure}}", "a::plain::{{closure}}"),
            ("{async_fn#0}<u8>", "{async fn}"),
        ] {
            assert_eq!(&*names.shown(&function.into()), shown);
        }
    }
}
