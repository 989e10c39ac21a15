//! The `perf` backend: events in a group of its own, and one `perf record` for each session.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use perf_event_open_sys::bindings::{PERF_TYPE_TRACEPOINT, perf_event_attr};
use rustc_hash::FxHashMap;

use super::protocol::{MAX_DATA_BYTES, Replies, Reply};
use super::register::{Definition, Tracefs};
use super::{ProbedFile, uprobe};
use crate::support::io::child;
use crate::support::procfs;

/// In a group's name, this is followed by the helper's process id and the time, which keep two runs apart.
const GROUP_MARK: &str = "_flame";
/// The total size of one session's buffers over all CPUs, and the minimum for each CPU.
const BUFFER_BYTES: u32 = 64 << 20;
const MIN_BUFFER_BYTES: u32 = 4 << 20;
/// How much of what perf says is kept for an error message.
const MAX_MESSAGE_BYTES: usize = 2048;
const REMOVAL_ATTEMPTS: u32 = 100;
const REMOVAL_PAUSE: Duration = Duration::from_millis(20);

pub struct Perf {
    files: Arc<Vec<ProbedFile>>,
    /// The target was already running when the probes were attached.
    is_attached_late: bool,
    buffer_bytes: u32,
    replies: Arc<Replies>,
    tracefs: Tracefs,
    definitions: Vec<Definition>,
    /// Open events that keep the breakpoints set. Without them the kernel would spend 100 ms on each event
    /// after each session, and would set breakpoints only for the tasks that it believes the events to
    /// follow.
    held: Vec<OwnedFd>,
    /// For each session, the pipe on which its perf process takes commands.
    controls: FxHashMap<u32, Arc<ChildStdin>>,
    forwarders: Vec<JoinHandle<()>>,
}

/// Removes the events of helpers that were killed. The kernel keeps those that are in use.
fn remove_stale(tracefs: &Tracefs) -> Result<()> {
    for definition in tracefs.definitions()? {
        let owner = definition.event.split_once(GROUP_MARK).and_then(|(_, rest)| rest.split_once('_'));
        let is_stale = |(pid, _): (&str, &str)| {
            pid.parse().is_ok_and(|pid| {
                definition.path.starts_with(procfs::descriptors(pid)) && !procfs::exists(pid)
            })
        };
        if owner.is_some_and(is_stale) {
            let _ = tracefs.remove(&definition);
        }
    }
    Ok(())
}

fn hold(event: &str) -> Result<OwnedFd> {
    let config =
        Tracefs::event_id(event).with_context(|| format!("tracefs does not list the event {event}"))?;
    uprobe::hold(perf_event_attr { type_: PERF_TYPE_TRACEPOINT, config, ..perf_event_attr::default() })
        .context("the kernel refused perf_event_open; in a container, it takes --privileged")
}

impl Perf {
    pub fn start(
        files: Vec<ProbedFile>,
        is_attached_late: bool,
        buffer_bytes: Option<u32>,
        replies: Arc<Replies>,
    ) -> Result<Self> {
        ensure!(
            Command::new("perf").arg("version").output().is_ok_and(|output| output.status.success()),
            "perf is not installed, or does not run; install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf"
        );
        let tracefs = Tracefs::open()?;
        remove_stale(&tracefs)?;
        // SAFETY: `sysconf` has no preconditions.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32;
        let mut perf = Self {
            files: Arc::new(files),
            is_attached_late,
            buffer_bytes: buffer_bytes
                .unwrap_or((BUFFER_BYTES / cpus.next_power_of_two()).max(MIN_BUFFER_BYTES)),
            replies,
            tracefs,
            definitions: Vec::new(),
            held: Vec::new(),
            controls: FxHashMap::default(),
            forwarders: Vec::new(),
        };
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let suffix = format!("{GROUP_MARK}{}_{time:x}", std::process::id());
        for definition in perf.files.iter().flat_map(|file| file.probes.definitions(&suffix)) {
            perf.tracefs.add(&definition)?;
            perf.definitions.push(definition);
        }
        perf.held = perf.events().into_iter().map(hold).collect::<Result<_>>()?;
        Ok(perf)
    }

    fn events(&self) -> BTreeSet<&str> {
        self.definitions.iter().map(|definition| &*definition.event).collect()
    }

    pub fn follow(&mut self, session: u32, root: u32) -> Result<()> {
        let events = Vec::from_iter(self.events()).join(",").replace('/', ":");
        let mut command = Command::new("perf");
        // The stack probe stands in for a call graph. perf writes no file, takes commands on stdin
        // and acknowledges them on stderr.
        command.args(["record", "-o", "-", "--no-buildid", "--no-buildid-cache", "--no-bpf-event"]);
        command.args(["--control", "fd:0,2", "--clockid", "monotonic", "--inherit", "-e", &events]);
        command.args(["-m", &format!("{}K", self.buffer_bytes / 1024)]);
        command.args([if self.is_attached_late { "--pid" } else { "--tid" }, &root.to_string()]);
        command
            .env("PERF_CONFIG", "/dev/null")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        child::end_with_this_thread(&mut command);
        let mut child = command.spawn().context("cannot run perf")?;
        let control = Arc::new(child.stdin.take().context("perf has no input")?);
        let _ = (&*control).write_all(b"ping\n");
        self.controls.insert(session, Arc::clone(&control));
        let (replies, files_to_describe) =
            (Arc::clone(&self.replies), self.is_attached_late.then(|| Arc::clone(&self.files)));
        self.forwarders.retain(|thread| !thread.is_finished());
        self.forwarders.push(std::thread::Builder::new().spawn(move || {
            let answer = |result: Result<()>, reply| {
                let reply = result.map_or_else(|error| Reply::Failed(format!("{error:#}")), |()| reply);
                let _ = replies.send(session, &reply);
            };
            let describe = || files_to_describe.map_or(Ok(()), |files| uprobe::request_descriptions(&files));
            let on_ready = || answer(describe(), Reply::Ready);
            let ended = forward_output(child, on_ready, |bytes| replies.data(session, bytes).is_ok());
            // perf 6.1 fails if its control pipe closes before it has ended.
            drop(control);
            answer(ended, Reply::Ended);
        })?);
        Ok(())
    }

    pub fn end(&mut self, session: u32) {
        if let Some(control) = self.controls.remove(&session) {
            let _ = (&*control).write_all(b"stop\n");
        }
    }
}

/// Calls `on_ready` at perf's first acknowledgement. Returns whether one came, and what else perf said.
fn listen(messages: ChildStderr, on_ready: impl FnOnce()) -> (bool, String) {
    let (mut on_ready, mut said) = (Some(on_ready), String::new());
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        match String::from_utf8_lossy(&line).trim_matches(['\0', ' ']) {
            "ack" => on_ready.take().into_iter().for_each(|on_ready| on_ready()),
            line if !line.is_empty() && said.len() < MAX_MESSAGE_BYTES => said.extend([" ", line]),
            _ => {}
        }
    }
    (on_ready.is_none(), said)
}

/// Passes perf's output to `send` until perf ends, or `send` fails.
fn forward_output(
    mut perf: Child,
    on_ready: impl FnOnce() + Send,
    send: impl Fn(&[u8]) -> bool,
) -> Result<()> {
    let (mut output, messages) = perf.stdout.take().zip(perf.stderr.take()).context("perf has no output")?;
    std::thread::scope(|scope| {
        let listener = scope.spawn(|| listen(messages, on_ready));
        let mut buffer = vec![0; MAX_DATA_BYTES];
        while let Ok(count @ 1..) = output.read(&mut buffer) {
            if !send(&buffer[..count]) {
                let _ = perf.kill();
            }
        }
        let status = perf.wait()?;
        let (was_ready, said) = listener.join().map_err(|_| anyhow!("cannot read perf's messages"))?;
        ensure!(was_ready, "`perf record` did not start (it must be 5.12 or newer):{said}");
        ensure!(status.success(), "`perf record` failed ({status}):{said}");
        Ok(())
    })
}

impl Drop for Perf {
    fn drop(&mut self) {
        for (_, control) in self.controls.drain() {
            let _ = (&*control).write_all(b"stop\n");
        }
        self.forwarders.drain(..).for_each(|thread| drop(thread.join()));
        self.held.clear();
        // Removal can fail at first, because the kernel frees an ended task's events a moment later.
        for _ in 0..REMOVAL_ATTEMPTS {
            self.definitions.retain(|definition| self.tracefs.remove(definition).is_err());
            if self.definitions.is_empty() {
                break;
            }
            std::thread::sleep(REMOVAL_PAUSE);
        }
    }
}
