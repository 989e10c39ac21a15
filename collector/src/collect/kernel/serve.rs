//! The helper's main loop. This side runs as root.

use std::fs::File;
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::bpf::Bpf;
use super::perf::Perf;
use super::protocol::{Method, Replies, Reply, Request, SETUP_SESSION, Scope, Setup};
use super::{ProbedFile, RunningProcess};
use crate::collect::event::sample::Interval;
use crate::collect::source::other_version;
use crate::support::io::interrupt;

/// How often the BPF ring is emptied. Having the kernel wake the reader would double a hit's cost.
const PAUSE: Duration = Duration::from_millis(2);
/// Samples fill the ring far more slowly, so it is emptied less often under `--sample`.
const SAMPLED_PAUSE: Duration = Duration::from_millis(20);
const PIPE_BYTES: usize = 1 << 20;

enum Recorder {
    Bpf(Bpf),
    Perf(Perf),
}

fn start(setup: Setup, replies: &Arc<Replies>) -> Result<Recorder> {
    let (mut files, running): (Vec<_>, _) = match setup.scope {
        Scope::Commands(paths) => {
            let files = paths.iter().filter_map(|path| ProbedFile::of(Path::new(path)).transpose());
            (files.collect::<Result<_>>()?, None)
        }
        Scope::Process(pid) => {
            RunningProcess::find(pid).and_then(|running| Ok((running.probed_files()?, Some(running))))?
        }
    };
    if let Some(interval) = setup.sample_bytes.and_then(Interval::new) {
        let name = running.as_ref().map_or("a program".into(), |running| format!("process {}", running.pid));
        let sampled = files.into_iter().map(|file| file.sampled(interval));
        files = sampled.collect::<Option<_>>().with_context(|| other_version(name))?;
    }
    let replies = Arc::clone(replies);
    Ok(match setup.method {
        Method::Perf => Recorder::Perf(Perf::start(files, running.is_some(), setup.buffer_bytes, replies)?),
        method => {
            let is_per_site = method == Method::EbpfPerSite;
            Recorder::Bpf(Bpf::start(files, running, is_per_site, setup.buffer_bytes, replies)?)
        }
    })
}

/// Before Linux 6.6, each site of each test binary takes a descriptor.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Serves requests until stdin closes or a signal comes.
pub fn serve() -> Result<()> {
    interrupt::watch()?;
    raise_file_limit();
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // If stdout is not a pipe, this fails and does no harm.
    let _ = rustix::pipe::fcntl_setpipe_size(&output, PIPE_BYTES);
    let replies = Arc::new(Replies(output.into()));
    let (sender, lines) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    })?;

    let Ok(first) = lines.recv() else { return Ok(()) };
    let setup: Setup = serde_json::from_str(&first).context("this command is for alloc-flame's own use")?;
    let pause = if setup.sample_bytes.is_some() { SAMPLED_PAUSE } else { PAUSE };
    match start(setup, &replies) {
        Ok(recorder) => run(recorder, &lines, &replies, pause),
        Err(error) => Ok(replies.send(SETUP_SESSION, &Reply::Failed(format!("{error:#}")))?),
    }
}

fn run(mut recorder: Recorder, lines: &Receiver<String>, replies: &Replies, pause: Duration) -> Result<()> {
    replies.send(SETUP_SESSION, &Reply::Ready)?;
    while !interrupt::requested() {
        if let Recorder::Bpf(bpf) = &mut recorder {
            bpf.drain()?;
        }
        let request = match lines.recv_timeout(pause) {
            Ok(line) => serde_json::from_str(&line)?,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        let (Request::Follow { session, .. } | Request::End { session }) = request;
        let result = match (&mut recorder, request) {
            (Recorder::Bpf(bpf), Request::Follow { root, .. }) => bpf.follow(session, root),
            (Recorder::Bpf(bpf), Request::End { .. }) => bpf.end(session),
            (Recorder::Perf(perf), Request::Follow { root, .. }) => perf.follow(session, root),
            (Recorder::Perf(perf), Request::End { .. }) => {
                perf.end(session);
                Ok(())
            }
        };
        if let Err(error) = result {
            replies.send(session, &Reply::Failed(format!("{error:#}")))?;
        }
    }
    Ok(())
}
