//! The entries of one or more recordings, and their last steps to a profile.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::visibility::LINE_TO_ADD;
use crate::collect::event::{Cause, Unseen};
use crate::collect::symbolize;
use crate::profile::{Metric, Note, Profile, Recording, Role, Status, Test, TestKey};
use crate::support::text::counted;
use crate::support::toolchain::paths::without_cargo_hash;

/// A profile, before it is sorted and given its excerpts.
#[derive(Default)]
pub struct Collected {
    pub profile: Profile,
    /// The process id of each of the profile's entries, which are in the order of their first events.
    pub pids: Vec<Option<u32>>,
    /// Each becomes an entry with unknown figures.
    pub unseen: Vec<Unseen>,
    /// Whether any process was traced at all.
    pub saw_a_process: bool,
    pub(super) source_paths: FxHashMap<Arc<str>, Arc<Path>>,
    /// When the newest of the programs was built, unless cargo has just built them.
    pub(super) built: Option<SystemTime>,
}

impl Collected {
    /// Adds another recording's tests.
    pub fn absorb(&mut self, other: Self) {
        self.profile.absorb(other.profile);
        self.pids.extend(other.pids);
        self.unseen.extend(other.unseen);
        self.source_paths.extend(other.source_paths);
    }

    /// Takes the bad writes that another run has caught in the act.
    pub fn take_writers(&mut self, other: Self) {
        self.profile.take_writers(&other.profile);
        self.source_paths.extend(other.source_paths);
    }

    pub fn into_profile(mut self) -> Profile {
        symbolize::source::annotate(&mut self.profile, &self.source_paths, self.built);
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

/// One entry for each name, with a note for each cause.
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

/// Raises what is wrong with single entries to the whole recording.
fn warn_about_entries(profile: &mut Profile) {
    let Recording { quality, warnings, .. } = &mut profile.recording;
    for test in profile.tests.iter().filter(|test| test.status != Some(Status::Ignored)) {
        if test.quality.complete == Some(false) {
            quality.complete = Some(false);
        }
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

pub fn hidden_allocator(program: &str) -> String {
    format!(
        "cannot see the allocator of `{program}`: it did not load the shim, as a static executable does not. `alloc-flame test` links the recorder into those that it builds. For any other: {LINE_TO_ADD}"
    )
}
