//! A profile in the making: the entries of one or more recordings, and the last steps to a profile.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::visibility::LINE_TO_ADD;
use crate::collect::analysis::Entry;
use crate::collect::event::inspect::Serial;
use crate::collect::event::{Cause, Trace, Unseen};
use crate::collect::symbolize::{self, Resolver, Symbols};
use crate::profile::{
    Metric, Note, NoteKind, Profile, Quality, Recording, Role, Source, Status, Test, TestKey,
};
use crate::support::text::counted;
use crate::support::toolchain::paths::without_cargo_hash;

const NO_STACKS: &str = "the recording has no stacks; record them with `perf record --call-graph dwarf`, and keep `ip` in `perf script -F`";
const LOST_SAMPLES: &str =
    "samples were lost, so a block that seems live may have been freed, and all other figures may be too low";

/// A profile before it is sorted and given its source excerpts.
#[derive(Default)]
pub struct Draft {
    /// The entries of one recording are in the order of their first events.
    pub profile: Profile,
    /// For one recording: the process id of each entry.
    pub pids: Vec<Option<u32>>,
    /// For one recording under `--inspect`: the allocation that made each entry's peak.
    pub peak_allocations: Vec<Option<Serial>>,
    /// Programs that ran and were not recorded. Each becomes an entry with unknown figures.
    pub unseen: Vec<Unseen>,
    /// Whether any process was traced at all.
    pub saw_a_process: bool,
    /// For one recording: whether it is known that no process changed a file.
    pub leaves_files_alone: bool,
    /// There are calls and none has a stack, and no warning says so yet.
    pub(super) lacks_stacks: bool,
    source_paths: FxHashMap<Arc<str>, Arc<Path>>,
    /// When the newest of the programs was built, unless cargo has just built them.
    built: Option<SystemTime>,
}

impl Draft {
    /// `resolver` has made the entries' stacks.
    pub fn new(entries: Vec<Entry>, source: Source, trace: &Trace, resolver: &Resolver) -> Self {
        let (pids, peak_allocations) =
            entries.iter().map(|entry| (trace.process(entry.process).pid, entry.peak_allocation)).unzip();
        let stacks = resolver.stacks.clone();
        let tests: Vec<Test> = entries.into_iter().map(|entry| entry.test).collect();
        let sites = || tests.iter().flat_map(|test| &test.sites).filter(|site| Metric::Calls.of(site) > 0);
        let lacks_stacks = sites().next().is_some() && sites().all(|site| stacks.split(site.stack).is_none());

        let quality = Quality {
            complete: trace.is_complete(),
            lost_events: trace.lost_events.filter(|&lost| lost > 0 || !trace.is_damaged),
            duplicate_events: trace.threads.iter().map(|thread| thread.duplicate_events).sum(),
            cut_stacks: tests.iter().map(|test| test.quality.cut_stacks).sum(),
        };
        let mut warnings = trace.warnings.clone();
        warnings.extend(resolver.warnings());
        warnings.extend(trace.has_lost_samples().then(|| LOST_SAMPLES.into()));
        let (probes, sample_bytes) = (trace.probes.clone(), trace.sample_bytes);
        let recording = Recording { source, probes, quality, warnings, sample_bytes, ..Recording::default() };

        let programs = trace.processes.iter().filter_map(|process| process.program.as_ref());
        Self {
            profile: Profile { recording, stacks, tests, ..Profile::default() },
            pids,
            peak_allocations,
            unseen: trace.unseen.clone(),
            saw_a_process: trace.processes.iter().any(|process| process.hook.is_some()),
            leaves_files_alone: trace.leaves_files_alone,
            lacks_stacks,
            source_paths: resolver.source_paths.clone(),
            built: programs.filter_map(|path| path.metadata().ok()?.modified().ok()).max(),
        }
    }

    /// The index of the only test in the process `pid`. If it has no test, that of the program it ran last.
    pub fn own_entry(&self, pid: u32) -> Option<usize> {
        let own = || (0..self.pids.len()).filter(|&at| self.pids[at] == Some(pid));
        let role = |at: usize| self.profile.tests[at].role;
        match Vec::from_iter(own().filter(|&at| role(at) == Role::Test))[..] {
            [] => own().rfind(|&at| role(at).is_process()),
            [only] => Some(only),
            _ => None,
        }
    }

    /// Adds another recording's entries.
    pub fn absorb(&mut self, other: Self) {
        self.profile.absorb(other.profile);
        self.unseen.extend(other.unseen);
        self.lacks_stacks |= other.lacks_stacks;
        self.source_paths.extend(other.source_paths);
    }

    /// Takes the stacks of the bad writes that another run has caught.
    pub fn take_writers(&mut self, other: Self) {
        self.profile.take_writers(&other.profile);
        self.source_paths.extend(other.source_paths);
    }

    /// `suite` has what is known of the sources, if the programs are a suite that alloc-flame has built.
    pub fn into_profile(mut self, suite: Option<&Symbols>) -> Profile {
        self.profile.mark_one_time_work();
        symbolize::source::annotate(
            &mut self.profile,
            &self.source_paths,
            self.built,
            suite.and_then(Symbols::judge),
        );
        self.profile.recording.warnings.extend(self.lacks_stacks.then(|| NO_STACKS.into()));
        number_namesakes(&mut self.profile.tests);
        self.profile.tests.extend(unseen_entries(&self.unseen));
        let mut profile = self.profile.sorted();
        warn_about_entries(&mut profile);
        profile.excerpts = symbolize::excerpts(&profile, &self.source_paths);
        profile
    }
}

/// Adds ` #2` and so on to the names of programs or tests that ran again. Unlike a process id, that is
/// the same from one recording to the next.
fn number_namesakes(entries: &mut [Test]) {
    let mut counts: FxHashMap<TestKey, usize> = FxHashMap::default();
    for Test { key, .. } in entries {
        let count = *counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 {
            key.name = format!("{} #{count}", key.name);
        }
    }
}

/// Makes an entry with unknown figures for each program, with a note for each cause.
pub fn unseen_entries(unseen: &[Unseen]) -> Vec<Test> {
    let mut counts: BTreeMap<_, BTreeMap<_, u64>> = BTreeMap::new();
    for Unseen { program, cause } in unseen {
        let name = program.file_name().map_or("program".into(), |name| name.to_string_lossy());
        *counts.entry(without_cargo_hash(&name).to_owned()).or_default().entry(cause).or_default() += 1;
    }
    let entry = |(name, causes): (String, BTreeMap<_, _>)| {
        let note = |(cause, count): (&Cause, _)| {
            format!(
                "{} not recorded: {}.",
                if count == 1 { "It was".into() } else { format!("{count} runs were") },
                cause.explanation()
            )
        };
        let key =
            TestKey { name: format!("{name} (not recorded)"), binary: Some(name), ..TestKey::default() };
        let mut test = Test { key, role: Role::Program, ..Test::default() };
        test.make_unknown(causes.into_iter().map(note).map(Note::remark));
        test
    };
    counts.into_iter().map(entry).collect()
}

/// Repeats what is wrong with single entries as warnings about the whole recording.
fn warn_about_entries(profile: &mut Profile) {
    let Recording { quality, warnings, .. } = &mut profile.recording;
    warnings.extend(largest_unexplained(&profile.tests));
    for test in profile.tests.iter().filter(|test| test.status != Some(Status::Ignored)) {
        if test.quality.complete == Some(false) {
            quality.complete = Some(false);
        }
        let gaps = test.notes.iter().filter(|note| note.kind == NoteKind::UnseenCalls);
        warnings.extend(gaps.map(|note| note.text.clone()));
        if !test.coverage.calls && test.notes.is_empty() {
            warnings.insert(hidden_allocator(test.key.binary.as_deref().unwrap_or(&test.key.name)));
        } else if !test.coverage.calls {
            let causes = test.notes.iter().filter(|note| !note.kind.limits_guard());
            warnings.extend(causes.map(|note| format!("`{}` has no figures. {note}", test.key.name)));
        } else if test.role == Role::Unattributed {
            let calls = counted(test.value(Metric::Calls).unwrap_or(0), "call");
            warnings.insert(format!(
                "{calls} on threads that nothing ties to a test went to `{}`",
                test.key.name
            ));
        }
    }
}

fn largest_unexplained(tests: &[Test]) -> Option<String> {
    let noted = tests
        .iter()
        .filter_map(|test| Some((test, test.notes.iter().find(|note| note.kind == NoteKind::Unexplained)?)));
    let (test, note) = noted.clone().max_by_key(|(test, _)| test.unexplained_in(Metric::Peak))?;
    let others = match noted.count() - 1 {
        0 => String::new(),
        count => format!(" Memory is unexplained in {count} more."),
    };
    Some(format!("`{}`: {note}{others}", test.key.name))
}

pub fn hidden_allocator(program: &str) -> String {
    format!(
        "cannot see the allocator of `{program}`: it did not load the shim, as a static executable does not. `alloc-flame test` links the recorder into those that it builds. For any other: {LINE_TO_ADD}"
    )
}
