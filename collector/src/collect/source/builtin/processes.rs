//! The processes of a recording, and the evidence that each was watched from its start to its end.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::event::{Cause, Process, ProcessId, Trace, Unseen};
use crate::collect::source::wire::description::Hook;
use crate::collect::source::wire::entry::{Key, Lifecycle, Origin};
use crate::support::procfs;

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The program has no shim, and so will not report its end.
    NotPromised,
    Awaited,
    Reported,
}

struct KnownProcess {
    id: ProcessId,
    origin: Origin,
    end: End,
}

#[derive(Default)]
pub struct Processes {
    known: FxHashMap<Key, KnownProcess>,
    /// Programs that were launched and have not reported their start, by their file's name. Ids would
    /// not do to match the two, as they differ between namespaces.
    awaited: FxHashMap<OsString, Vec<Unseen>>,
    /// What is known of the process that the shim was attached to. That does not report it, as a new one does.
    pub attached: Option<Process>,
}

fn name_of(path: &Path) -> OsString {
    path.file_name().unwrap_or_default().to_owned()
}

/// Whether the launch is of a program that has loaded the shim before, and so has yet to run any code of its own.
fn is_starting(launch: &Unseen, trace: &Trace) -> bool {
    launch.cause == Cause::NeverReported
        && trace.processes.iter().any(|it| it.program.as_ref() == Some(&launch.program))
}

impl Processes {
    /// The process that a stream says it belongs to.
    pub fn introduce(&mut self, trace: &mut Trace, origin: Origin) -> ProcessId {
        let earlier = self.known.get(&origin.process);
        if let Some(known) = earlier.filter(|known| known.origin.hook == origin.hook) {
            return known.id;
        }
        let parent = origin.forked_from.and_then(|parent| self.known.get(&parent));
        let source = earlier.or(parent).map(|known| trace.process(known.id)).or(self.attached.as_ref());
        let watching = source.filter(|_| origin.hook == Hook::Malloc);
        let id = trace.add_process(Process {
            program: source.and_then(|source| source.program.clone()),
            is_fork: origin.forked_from.is_some(),
            is_attached: self.attached.is_some(),
            first_entry: earlier.map(|known| trace.memory_of(known.id)),
            has_escaping_calls: origin.hook == Hook::Malloc
                && source.is_some_and(|source| source.has_escaping_calls),
            watches_mappings: source.is_some_and(|source| source.watches_mappings),
            watched: watching.map(|source| source.watched).unwrap_or_default(),
            watched_by_file: watching.map(|source| source.watched_by_file.clone()).unwrap_or_default(),
            ..crate::collect::source::process_under(origin.hook, origin.pid)
        });
        let end = earlier.map_or(End::NotPromised, |known| known.end);
        if let Some(superseded) = self.known.insert(origin.process, KnownProcess { id, origin, end }) {
            trace.process_mut(superseded.id).is_superseded = true;
        }
        id
    }

    pub fn launching(&mut self, program: PathBuf, cause: Cause) {
        self.awaited.entry(name_of(&program)).or_default().push(Unseen { program, cause });
    }

    /// Crosses off one awaited launch of this name. Returns false if there is none.
    fn started(&mut self, name: &OsString) -> bool {
        let Some(launches) = self.awaited.get_mut(name).filter(|launches| !launches.is_empty()) else {
            return false;
        };
        launches.swap_remove(
            launches.iter().position(|launch| launch.cause == Cause::NeverReported).unwrap_or(0),
        );
        true
    }

    pub fn step(&mut self, trace: &mut Trace, process: Key, step: Lifecycle, path: PathBuf) {
        let Some(known) = self.known.get_mut(&process) else { return };
        match step {
            Lifecycle::WillReportEnd => known.end = End::Awaited,
            Lifecycle::Ending => known.end = End::Reported,
            Lifecycle::MallocEscapes => trace.process_mut(known.id).has_escaping_calls = true,
            Lifecycle::WatchesMappings => trace.process_mut(known.id).watches_mappings = true,
            // A program that is run through a descriptor is launched without a name.
            Lifecycle::Started => _ = self.started(&name_of(&path)) || self.started(&OsString::new()),
            Lifecycle::Launching => self.launching(path, Cause::NeverReported),
            Lifecycle::LaunchingWithoutShim => self.launching(path, Cause::EnvironmentLacksShim),
            Lifecycle::LaunchingOutOfReach => self.launching(path, Cause::ShimOutOfReach),
            Lifecycle::LaunchFailed => {
                let launches = self.awaited.entry(name_of(&path)).or_default();
                launches
                    .iter()
                    .rposition(|launch| launch.program == path)
                    .map(|index| launches.remove(index));
            }
        }
    }

    /// The programs that were launched and have not reported so far.
    pub fn awaited(&self) -> impl Iterator<Item = Unseen> {
        self.awaited.values().flatten().cloned()
    }

    pub fn has_starting(&self, trace: &Trace) -> bool {
        self.awaited.values().flatten().any(|launch| is_starting(launch, trace))
    }

    /// Says that the programs that were starting have ended, so that they made no call.
    pub fn forget_starting(&mut self, trace: &Trace) {
        self.awaited.values_mut().for_each(|launches| launches.retain(|launch| !is_starting(launch, trace)));
    }

    pub fn leases(&self) -> FxHashSet<Key> {
        self.known.values().filter_map(|known| known.origin.lease).collect()
    }

    /// The last program that the command's own process ran, of those that reported.
    fn command(&self, pid: u32) -> Option<&KnownProcess> {
        let is_command =
            |known: &&KnownProcess| known.origin.pid == pid && known.origin.forked_from.is_none();
        self.known.values().filter(is_command).max_by_key(|known| known.id)
    }

    /// The processes that may still be running, now that the command has ended and these leases are `held`.
    fn running<'a>(
        &'a self,
        command_pid: u32,
        held: &'a FxHashSet<Key>,
    ) -> impl Iterator<Item = &'a KnownProcess> {
        self.known.values().filter(move |known| {
            let is_command = known.origin.pid == command_pid && known.origin.forked_from.is_none();
            let is_alive = || procfs::start_time(known.origin.pid).is_some();
            !is_command
                && known.end != End::Reported
                && known.origin.lease.map_or_else(is_alive, |lease| held.contains(&lease))
        })
    }

    /// The leases among `held` that belong to no process that is known to be running.
    pub fn unexplained(&self, command_pid: u32, held: &FxHashSet<Key>) -> FxHashSet<Key> {
        held - &self.running(command_pid, held).filter_map(|known| known.origin.lease).collect()
    }

    /// Notes in `trace` what was not watched to its end. `has_exited` says that no signal ended the command.
    pub fn finish(self, trace: &mut Trace, command_pid: u32, has_exited: bool, held: &FxHashSet<Key>) {
        for known in self.running(command_pid, held) {
            trace.process_mut(known.id).outlives_recording = true;
        }
        let forked = self.unexplained(command_pid, held);
        let forked = forked
            .iter()
            .filter_map(|lease| self.known.get(lease))
            .map(|known| (known, Cause::ForkStillRunning));
        let is_silent = |known: &&KnownProcess| {
            has_exited && known.end == End::Awaited && known.origin.hook != Hook::Bypassed
        };
        let silent = self.command(command_pid).filter(is_silent).map(|known| (known, Cause::EndNotReported));
        for (known, cause) in forked.chain(silent) {
            trace
                .unseen
                .push(Unseen { program: trace.process(known.id).program.clone().unwrap_or_default(), cause });
        }
        trace.unseen.extend(self.awaited());
    }
}
