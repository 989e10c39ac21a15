//! Makes frames for an address that no binary explains, from what the tracer printed or else a placeholder.

use std::sync::Arc;

use super::binary::LocatedFrame;
use super::{names, origin};
use crate::collect::event::Code;
use crate::profile::{Frame, Origin};
use crate::support::toolchain::paths;

/// The values that perf's unwinder puts in a stack when it has no address.
const NO_ADDRESS: [u64; 2] = [0, u64::MAX];

/// Returns the frames, and whether they have real names. `file` is the name of the code's module.
pub fn frames(code: &Code, file: &str, otherwise: Origin) -> (Arc<[LocatedFrame]>, bool) {
    let is_known = |symbol: &str| !["", origin::UNKNOWN_FUNCTION].contains(&symbol);
    let named = code.printed.iter().rev().filter(|printed| is_known(&printed.symbol));
    let frames: Arc<[LocatedFrame]> = named
        .enumerate()
        .map(|(index, printed)| {
            let function = names::readable(&printed.symbol);
            let (file, line) =
                printed.source.as_ref().map(|(file, line)| (origin::by_file(file, None), *line)).unzip();
            let origin = origin::of(&function, file.as_ref().and_then(|file| file.1), otherwise);
            let file = file.map(|file| file.0.into());
            Frame { file, line, inlined: index > 0, ..Frame::named(&function, origin) }.into()
        })
        .collect();
    if !frames.is_empty() {
        return (frames, true);
    }
    let was_looked_up = code.printed.iter().any(|printed| !printed.symbol.is_empty());
    let frame = match (file, code.address) {
        ("", address) if was_looked_up || address.is_none_or(|address| NO_ADDRESS.contains(&address)) => {
            Frame::named(origin::UNKNOWN_FUNCTION, Origin::System)
        }
        _ if file.starts_with('[') => Frame::named(file, otherwise),
        (_, Some(address)) if !was_looked_up && otherwise != Origin::System => {
            Frame::named(&format!("{}+{address:#x}", paths::without_cargo_hash(file)), otherwise)
        }
        _ => Frame::named(&format!("[{file}]"), otherwise),
    };
    (Arc::new([frame.into()]), false)
}
