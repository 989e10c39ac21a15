//! Programs that are known to have run, and of which nothing was recorded.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unseen {
    /// The path that was given to `exec`. Where none is known, this is the program that started it.
    pub program: PathBuf,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    NeverReported,
    EnvironmentLacksShim,
    ShimOutOfReach,
    /// `program` forked it.
    ForkStillRunning,
    /// `program` ended without saying so.
    EndNotReported,
}

impl Cause {
    /// Completes "It was not recorded: ...".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NeverReported => {
                "it did not load the shim, as a static or set-user-id program does not, or had not yet when the command ended"
            }
            Self::EnvironmentLacksShim => {
                "it was started without LD_PRELOAD or ALLOC_FLAME_RECORDER in its environment"
            }
            Self::ShimOutOfReach => {
                "it was started as another user, or under another root or /proc, and could not open the shim"
            }
            Self::ForkStillRunning => {
                "a forked child had reported nothing, and was still running when the command ended"
            }
            Self::EndNotReported => {
                "the program made its last system call past libc, so it may have gone on as another program"
            }
        }
    }
}
