//! Which crate a frame is from.

use crate::profile::{Frame, Origin};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

/// The package that a registry's file belongs to: `serde-json` for `serde-json-1.0.0/src/de.rs`.
fn package(frame: &Frame) -> Option<&str> {
    let (folder, _) =
        frame.file.as_deref().filter(|_| frame.origin == Origin::Dependency)?.split_once('/')?;
    let is_version = |rest: &str| rest.split_once('.').is_some_and(|(major, _)| major.parse::<u64>().is_ok());
    folder.match_indices('-').find(|&(at, _)| is_version(&folder[at + 1..])).map(|(at, _)| &folder[..at])
}

/// The crate whose code a frame is.
pub fn crate_of(frame: &Frame) -> Option<String> {
    let crates = symbol::home_crates(&frame.function);
    let own = crates.iter().find(|name| frame.origin == Origin::Std || !stdlib::CRATES.contains(name));
    package(frame).or(own.or(crates.first()).copied()).map(|name| name.replace('-', "_"))
}
