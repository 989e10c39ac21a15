//! How a recording is to be read.

use std::path::Path;

use crate::collect::source::probe::Window;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Each sample of an event that matches one of these counts as a call.
    pub globs: &'a [String],
    /// Stands in for the recording's executable.
    pub binary: Option<&'a Path>,
    /// For a recording that alloc-flame itself is making. It may then hold no event.
    pub live: Option<&'a Window>,
}
