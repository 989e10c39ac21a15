//! `--inspect`: what only the program's memory can tell.
//!
//! The `inspector` stands between the streams and the ledger, and keeps each program's live `blocks`.
//! When a thread pauses, or on demand, `stops` has the program `freeze` for a `scan`. Meanwhile a
//! `watcher` sees in which `windows` blocks are touched. All of it ends up in an account's `findings`.

mod blocks;
mod findings;
mod freeze;
mod identity;
mod inspector;
mod scan;
mod stops;
mod watcher;
mod windows;

use std::process::Command;

use anyhow::Result;
use probe_alloc::wire::pattern;

use super::event::inspect::Serial;
use super::source::builtin;
use super::{Collected, Collector};
use crate::profile::{Metric, Moment, Role, Snapshot, Status};
use crate::support::io::child::{Ended, Settings, copy_of};
use inspector::Inspector;
use stops::Stops;

/// For the helper threads, whatever `RUST_MIN_STACK` says.
const THREAD_STACK_BYTES: usize = 256 << 10;

/// What a run is inspected for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// All but the holders at the peak, whose moment is known only afterwards.
    Figures,
    /// The holders after this allocation, which made the peak of an earlier run.
    Peak(Serial),
}

/// Runs `command` to its end under the builtin recorder. A test is then run again and stopped at its peak.
pub fn inspect<'a>(
    new_collector: impl Fn() -> Collector<'a>,
    command: Command,
    settings: Settings,
) -> Result<(Collected, Ended)> {
    let again = copy_of(&command);
    let (mut collected, peaks, ended) = run(new_collector(), command, settings, Purpose::Figures)?;
    let may_repeat = matches!(settings, Settings::Test { .. }) && Status::of(&ended) == Status::Passed;
    let Some(at) = own_entry(&collected, &ended).filter(|_| may_repeat) else {
        return Ok((collected, ended));
    };
    let test = &mut collected.profile.tests[at];
    if test.value(Metric::Peak) == Some(0) {
        test.snapshots.push(Snapshot::empty(Moment::Peak));
    } else if let Some(serial) = peaks[at].filter(|_| test.coverage.contents) {
        let (other, _, ended) = run(new_collector(), again, settings, Purpose::Peak(serial))?;
        if let Some(from) = own_entry(&other, &ended) {
            collected.profile.take_peak(at, other.profile, from);
        }
    }
    Ok((collected, ended))
}

/// Also returns, for each entry, the allocation that made its peak.
fn run(
    collector: Collector,
    command: Command,
    settings: Settings,
    purpose: Purpose,
) -> Result<(Collected, Vec<Option<Serial>>, Ended)> {
    let mut inspector = Inspector::new(collector, purpose);
    let mut stops = Stops::new(matches!(settings, Settings::Foreground))?;
    let pause_after = if let Purpose::Peak(serial) = purpose { serial } else { Serial::default() };
    let attend = |inspector: &mut Inspector, trace: &_| stops.attend(inspector, trace);
    let (trace, ended) = builtin::record_inspecting(command, settings, &mut inspector, pause_after, attend)?;
    drop(stops);
    let (collected, peaks) = inspector.finish(&trace);
    Ok((collected, peaks, ended))
}

/// The only test of the command's own process, or else the program that it ran last.
fn own_entry(collected: &Collected, ended: &Ended) -> Option<usize> {
    let with = |is_wanted: fn(Role) -> bool| {
        let own = (0..collected.pids.len()).filter(|&at| collected.pids[at] == Some(ended.pid));
        own.filter(move |&at| is_wanted(collected.profile.tests[at].role))
    };
    if with(|role| role == Role::Test).count() > 1 {
        None
    } else {
        with(|role| role == Role::Test).next().or(with(Role::is_process).next_back())
    }
}
