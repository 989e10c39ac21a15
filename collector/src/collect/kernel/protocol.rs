//! What the user's process and the helper say to each other. Requests are lines of JSON on the
//! helper's stdin, and replies are frames on its stdout.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::support::locked;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Ebpf,
    /// As `Ebpf`, with one perf event for each site, which is all that kernels before 6.6 offer.
    EbpfPerSite,
    Perf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Scope {
    /// Commands that are yet to start, and the files that hold their probes.
    Commands(Vec<OsString>),
    Process(u32),
}

/// The hidden command that runs the helper.
pub const HELPER_COMMAND: &str = "__trace-helper";
/// The session number of the reply to [`Setup`]. Real sessions are numbered after it.
pub const SETUP_SESSION: u32 = 0;

/// The first request, which says what to attach to.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub method: Method,
    pub scope: Scope,
    /// Overrides the default size of the kernel's buffer. It is a power of two.
    pub buffer_bytes: Option<u32>,
    /// The interval of `--sample`.
    pub sample_bytes: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Starts a session that records `root` and its descendants, as [`Helper::follow`](super::Helper::follow)
    /// says.
    Follow {
        session: u32,
        root: u32,
    },
    End {
        session: u32,
    },
}

#[derive(Debug)]
pub enum Reply {
    Ready,
    Data(Vec<u8>),
    Ended,
    Failed(String),
}

/// How a frame says which [`Reply`] it holds.
mod kind {
    pub const READY: u32 = 0;
    pub const DATA: u32 = 1;
    pub const ENDED: u32 = 2;
    pub const FAILED: u32 = 3;
}

pub const MAX_DATA_BYTES: usize = 256 << 10;

/// The helper's end of the reply pipe, which its threads share.
pub struct Replies(pub Mutex<File>);

impl Replies {
    /// A frame is its session, its kind and its length, and then that many bytes.
    fn frame(&self, session: u32, kind: u32, bytes: &[u8]) -> io::Result<()> {
        let mut output = locked(&self.0);
        output.write_all([session, kind, bytes.len() as u32].map(u32::to_ne_bytes).as_flattened())?;
        output.write_all(bytes)
    }

    pub fn data(&self, session: u32, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_DATA_BYTES).try_for_each(|chunk| self.frame(session, kind::DATA, chunk))
    }

    pub fn send(&self, session: u32, reply: &Reply) -> io::Result<()> {
        match reply {
            Reply::Ready => self.frame(session, kind::READY, &[]),
            Reply::Data(bytes) => self.data(session, bytes),
            Reply::Ended => self.frame(session, kind::ENDED, &[]),
            Reply::Failed(why) => {
                self.frame(session, kind::FAILED, &why.as_bytes()[..why.len().min(MAX_DATA_BYTES)])
            }
        }
    }
}

/// Reads one frame. Returns `None` at the end of the input, and for a malformed frame.
pub fn receive(input: &mut impl Read) -> Option<(u32, Reply)> {
    let mut header = [[0; 4]; 3];
    input.read_exact(header.as_flattened_mut()).ok()?;
    let [session, kind, length] = header.map(u32::from_ne_bytes);
    let mut bytes = (length as usize <= MAX_DATA_BYTES).then(|| vec![0; length as usize])?;
    input.read_exact(&mut bytes).ok()?;
    let reply = match kind {
        kind::READY => Reply::Ready,
        kind::DATA => Reply::Data(bytes),
        kind::ENDED => Reply::Ended,
        kind::FAILED => Reply::Failed(String::from_utf8_lossy(&bytes).into_owned()),
        _ => return None,
    };
    Some((session, reply))
}
