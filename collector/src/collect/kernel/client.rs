//! Starts the privileged helper from the user's process, and reads each session's data from it.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Privilege;
use super::protocol::{self, Method, Reply, Request, SETUP_SESSION, Scope, Setup};
use crate::support::locked;

const BUFFER_VARIABLE: &str = "ALLOC_FLAME_BUFFER_KIB";
const MIN_BUFFER_KIB: u32 = 4;
const MAX_BUFFER_KIB: u32 = 1 << 20;
/// How many frames may queue up while a session is busy, as when it reads debug info. Beyond this, the
/// kernel's buffer fills, and the events that it drops are counted.
const MAX_WAITING_FRAMES: usize = 2048;
const GONE: &str = "the tracing helper ended unexpectedly";

/// Where each session's replies go. `None` once the helper has gone.
type Routes = Mutex<Option<FxHashMap<u32, SyncSender<Reply>>>>;

/// The running helper process. Dropping it waits until the helper has removed its probes.
pub struct Helper {
    process: Child,
    requests: Mutex<Option<ChildStdin>>,
    routes: Arc<Routes>,
    next_session: AtomicU32,
}

fn buffer_bytes() -> Result<Option<u32>> {
    let Some(text) = std::env::var_os(BUFFER_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let kib = text
        .to_str()
        .and_then(|text| text.parse::<u32>().ok())
        .filter(|kib| (MIN_BUFFER_KIB..=MAX_BUFFER_KIB).contains(kib));
    let kib = kib.with_context(|| {
        format!("{BUFFER_VARIABLE} must be a number from {MIN_BUFFER_KIB} to {MAX_BUFFER_KIB}")
    })?;
    Ok(Some(kib.next_power_of_two() * 1024))
}

fn route(mut replies: ChildStdout, routes: &Routes) {
    while let Some((session, reply)) = protocol::receive(&mut replies) {
        let sender = locked(routes).as_ref().and_then(|routes| routes.get(&session).cloned());
        if let Some(sender) = sender {
            let _ = sender.send(reply);
        }
    }
    locked(routes).take();
}

impl Helper {
    /// Returns once the probes are attached.
    pub fn start(method: Method, scope: Scope, sample_bytes: Option<u64>) -> Result<Self> {
        let setup = Setup { method, scope, buffer_bytes: buffer_bytes()?, sample_bytes };
        let mut process = Privilege::helper_command()?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the tracing helper")?;
        let (requests, replies) = (process.stdin.take().into(), process.stdout.take().context(GONE)?);
        let routes = Arc::new(Mutex::new(Some(FxHashMap::default())));
        let helper =
            Self { process, requests, routes: Arc::clone(&routes), next_session: SETUP_SESSION.into() };
        std::thread::Builder::new().spawn(move || route(replies, &routes))?;
        helper.open(|_| setup)?;
        Ok(helper)
    }

    /// Sends a request. A broken pipe is not returned as an `io::Error`, which could be mistaken for `|
    /// head`.
    fn request(&self, request: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(request)? + "\n";
        locked(&self.requests).as_mut().and_then(|pipe| pipe.write_all(line.as_bytes()).ok()).context(GONE)
    }

    fn open<R: Serialize>(&self, request: impl FnOnce(u32) -> R) -> Result<Session<'_>> {
        let id = self.next_session.fetch_add(1, Relaxed);
        let (sender, replies) = mpsc::sync_channel(MAX_WAITING_FRAMES);
        locked(&self.routes).as_mut().context(GONE)?.insert(id, sender);
        let mut session = Session {
            id,
            helper: self,
            replies,
            early: VecDeque::new(),
            data: Cursor::default(),
            is_over: false,
        };
        self.request(&request(id))?;
        loop {
            match session.replies.recv().map_err(|_| anyhow!(GONE))? {
                Reply::Ready => return Ok(session),
                Reply::Failed(why) => bail!(why),
                early => session.early.push_back(early),
            }
        }
    }

    /// Starts to record `root` and its descendants. `root` is the thread that will start a command, or the
    /// process of [`Scope::Process`].
    pub fn follow(&self, root: u32) -> Result<Session<'_>> {
        self.open(|session| Request::Follow { session, root })
    }

    /// Asks the helper to end the session's stream after what has been recorded so far.
    pub fn end(&self, session: u32) {
        let _ = self.request(&Request::End { session });
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        locked(&self.requests).take();
        let _ = self.process.wait();
    }
}

/// One recording, as a stream of bytes.
pub struct Session<'a> {
    pub id: u32,
    helper: &'a Helper,
    replies: Receiver<Reply>,
    /// Replies that came before `Ready`.
    early: VecDeque<Reply>,
    data: Cursor<Vec<u8>>,
    is_over: bool,
}

impl BufRead for Session<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while !self.is_over && self.data.fill_buf()?.is_empty() {
            match self.early.pop_front().or_else(|| self.replies.recv().ok()) {
                Some(Reply::Data(bytes)) => self.data = Cursor::new(bytes),
                Some(Reply::Ended) => self.is_over = true,
                Some(Reply::Failed(why)) => return Err(io::Error::other(why)),
                Some(Reply::Ready) | None => return Err(io::Error::other(GONE)),
            }
        }
        self.data.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.data.consume(count);
    }
}

impl Read for Session<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.data.read(buffer)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        locked(&self.helper.routes).as_mut().map(|routes| routes.remove(&self.id));
    }
}
