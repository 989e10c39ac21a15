//! Keeps a shell pipeline to one error message: if `collect` fails, the `render` that reads from it is
//! silent.
//!
//! A marker in the output would reach other readers too. So the command that fails sets the pipe's
//! modification time to zero, which both ends can see and other programs ignore.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use crate::support::procfs::own_fd_path;

static HAS_WRITER_FAILED: AtomicBool = AtomicBool::new(false);

/// Named pipes are left alone, because they would keep the marker for the next pipeline.
fn unnamed_pipe(stream: impl AsFd) -> Option<File> {
    let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
    own_fd_path(&file).read_link().ok()?.to_str()?.starts_with("pipe:").then_some(file)
}

/// Checks whether the previous command failed. Call this when stdin turns out to be empty.
pub(super) fn note_empty_stdin() {
    let time = unnamed_pipe(io::stdin()).and_then(|pipe| pipe.metadata().ok()?.modified().ok());
    HAS_WRITER_FAILED.store(time == Some(UNIX_EPOCH), Relaxed);
}

/// Tells the next command that this one failed. Returns whether the previous one already printed an error.
pub fn fail() -> bool {
    unnamed_pipe(io::stdout()).into_iter().for_each(|pipe| _ = pipe.set_modified(UNIX_EPOCH));
    HAS_WRITER_FAILED.load(Relaxed)
}
