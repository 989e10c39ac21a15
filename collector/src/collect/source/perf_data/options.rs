//! How a recording is to be read.

use std::path::Path;

use crate::collect::source::probe::Window;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Each sample of an event that matches one of these counts as a call.
    pub globs: &'a [String],
    /// The file given with `--binary`, which is used in place of the recording's executable.
    pub binary: Option<&'a Path>,
    /// Set if alloc-flame itself is making the recording, which is then allowed to have no events.
    pub live: Option<&'a Window>,
}
