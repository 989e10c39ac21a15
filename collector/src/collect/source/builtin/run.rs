//! Running a command under the builtin recorder, and draining its ring until it ends.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::reader::Reader;
use super::ring::{Ring, state_of};
use super::shim;
use crate::collect::event::{Sink, Trace};
use crate::collect::source::wire::SLOTS;
use crate::support::io::child::{Child, Ended, Settings};

/// Long enough for the writers to move on, so that reader and writers do not fight over cache
/// lines; short enough that they cannot fill the ring.
const BUSY_PAUSE: Duration = Duration::from_micros(200);
const IDLE_PAUSE: Duration = Duration::from_millis(1);

pub fn record(mut command: Command, settings: Settings, sink: &mut impl Sink) -> Result<(Trace, Ended)> {
    let mut ring = Ring::new()?;
    shim::preload(&mut command, &shim::path()?, Some(&ring.path()));
    let mut child = Child::spawn(command, settings)?;
    let mut reader = Reader::default();
    reader.trace =
        Trace { records_frees: true, has_sizes: true, sees_whole_processes: true, ..Trace::default() };
    let mut pause = IDLE_PAUSE;
    let ended = loop {
        let ended = child.wait(pause)?;
        let read = ring.drain(ended.is_some(), |tid, kind, words| reader.record(sink, tid, kind, words))?;
        if let Some(ended) = ended {
            break ended;
        }
        pause = match read {
            0 => IDLE_PAUSE,
            _ if read < SLOTS / 4 => BUSY_PAUSE,
            _ => Duration::ZERO,
        };
    };

    let mut trace = reader.trace;
    // After an `exec`, a process id belongs to the last of its programs.
    let mut seen = FxHashSet::from_iter([ended.pid]);
    for process in trace.processes.iter_mut().rev() {
        process.outlives_recording =
            process.pid.is_some_and(|pid| seen.insert(pid) && state_of(pid).is_some());
    }
    trace.lost_events = Some(ring.lost());
    trace.probes.extend(["alloc", "dealloc", "realloc"].map(String::from));
    if ring.saw_mismatch() {
        trace.warnings.insert(
            "a statically linked program uses a probe-alloc that does not match this alloc-flame; use the same version of both".into(),
        );
    }
    Ok((trace, ended))
}
