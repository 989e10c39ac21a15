//! Each account's name. A test's comes from the source where it has the full one, and else from
//! its stack and its binary's list of tests, checked against the kernel's 15-byte thread name.

use std::collections::{BTreeMap, BTreeSet};

use super::attribution::Attribution;
use super::lookup::Lookup;
use super::owner::Owner;
use crate::collect::event::{ProcessId, Thread, ThreadId, Trace};
use crate::collect::ledger::AccountId;
use crate::profile::{Note, NoteKind, Role, TestKey};
use crate::support::elf::TestEntry;
use crate::support::toolchain::paths::without_cargo_hash;

/// The most bytes of a thread's name that the kernel keeps.
const SHORT_NAME_BYTES: usize = 15;

const OUTLIVED: &str = "Threads that it started outlived it. Their calls count here until its end, even those made for other tests.";

pub struct Named {
    pub account: AccountId,
    pub role: Role,
    pub process: ProcessId,
    pub key: TestKey,
    pub notes: Vec<Note>,
    /// The thread only waited for another process to run the test.
    pub runs_elsewhere: bool,
}

fn agrees(name: &str, thread: &Thread) -> bool {
    let kept = &name.as_bytes()[..name.len().min(SHORT_NAME_BYTES)];
    // The cut may fall inside a character.
    let is_it =
        |short: &str| kept == short.as_bytes() || !short.is_ascii() && String::from_utf8_lossy(kept) == short;
    thread.short_name.as_deref().is_none_or(is_it)
}

fn by_thread_id(thread: &Thread) -> String {
    let short = thread.short_name.as_deref().unwrap_or("thread");
    thread.tid.map_or_else(|| short.to_owned(), |tid| format!("{short} (thread {tid})"))
}

/// The names that a test's thread can have. There are several if the optimiser merged identical tests.
fn possible_names<'a>(thread: &'a Thread, from_stacks: &[&'a str], table: &'a [TestEntry]) -> Vec<&'a str> {
    let whole_short_name = thread.short_name.as_deref().filter(|name| name.len() < SHORT_NAME_BYTES);
    if let Some(name) = thread.full_name.as_deref().or(whole_short_name) {
        return vec![name];
    }
    let agreeing: Vec<&TestEntry> = table.iter().filter(|test| agrees(&test.name, thread)).collect();
    // libtest prints a raw identifier with its `r#`, and a symbol has none.
    let is_on_stack = |TestEntry { name, .. }: &&TestEntry| match name.contains('#') {
        true => from_stacks.contains(&&*name.replace("r#", "")),
        false => from_stacks.contains(&&**name),
    };
    match (table.iter().find(is_on_stack), &agreeing[..]) {
        (_, [only]) if thread.short_name.is_some() => vec![&only.name],
        (Some(seen), _) => {
            let twins = agreeing.iter().filter(|test| test.function_address == seen.function_address);
            twins.map(|test| test.name.as_str()).collect()
        }
        (None, _) => from_stacks.iter().copied().filter(|name| agrees(name, thread)).take(1).collect(),
    }
}

/// The name of each test that has a thread of its own, or a note on why it is not known.
fn test_names(
    attribution: &Attribution,
    trace: &Trace,
    lookup: &mut impl Lookup,
) -> BTreeMap<ThreadId, Result<String, Note>> {
    let mut by_possible_names: BTreeMap<(ProcessId, Vec<String>), Vec<ThreadId>> = BTreeMap::new();
    for (_, owner) in attribution.accounts.iter() {
        let &Owner::Test(id, None) = owner else { continue };
        let (thread, evidence) = (trace.thread(id), attribution.evidence.thread(id));
        let from_stacks: Vec<&str> =
            evidence.certain_names.iter().chain(&evidence.names).map(|name| &**name).collect();
        let names_given = |table: &[TestEntry]| -> Vec<String> {
            possible_names(thread, &from_stacks, table).into_iter().map(str::to_owned).collect()
        };
        let names = match thread.full_name {
            Some(_) => names_given(&[]),
            None => lookup.with_tests(trace, thread.process, names_given),
        };
        by_possible_names.entry((thread.process, names)).or_default().push(id);
    }

    let mut named = BTreeMap::new();
    for ((_, names), mut threads) in by_possible_names {
        if names.len() == threads.len() {
            // libtest starts tests in the order of their names.
            threads.sort_by_key(|&id| trace.thread(id).tid);
            named.extend(threads.into_iter().zip(names.into_iter().map(Ok)));
            continue;
        }
        let note = NoteKind::UncertainName.saying(match &names[..] {
            [] => "The recording does not hold this test's full name.".to_owned(),
            _ => format!(
                "The optimiser merged identical tests, so the name is uncertain; the stack says {}.",
                names.join(" or ")
            ),
        });
        named.extend(threads.into_iter().map(|id| (id, Err(note.clone()))));
    }
    name_by_elimination(&mut named, trace, lookup);
    named
}

/// Names the tests that allocate nothing, and so show no stack. If every test whose name starts with the
/// thread's short name has run, the names that no other thread has taken must be theirs.
fn name_by_elimination(
    named: &mut BTreeMap<ThreadId, Result<String, Note>>,
    trace: &Trace,
    lookup: &mut impl Lookup,
) {
    let mut namesakes: BTreeMap<_, Vec<ThreadId>> = BTreeMap::new();
    for &id in named.keys() {
        let thread = trace.thread(id);
        if let Some(short_name) = thread.short_name.as_ref().filter(|_| thread.tid.is_some()) {
            namesakes.entry((thread.process, short_name)).or_default().push(id);
        }
    }
    for ((process, _), threads) in namesakes {
        let (known, mut unknown): (Vec<_>, Vec<_>) = threads.into_iter().partition(|id| named[id].is_ok());
        let Some(&first) = unknown.first() else { continue };
        let taken: BTreeSet<&String> = known.iter().filter_map(|id| named[id].as_ref().ok()).collect();
        let mut left: Vec<String> = lookup.with_tests(trace, process, |table| {
            let names = table.iter().map(|test| &test.name);
            names.filter(|name| agrees(name, trace.thread(first)) && !taken.contains(name)).cloned().collect()
        });
        if left.len() == unknown.len() {
            left.sort();
            unknown.sort_by_key(|&id| trace.thread(id).tid);
            named.extend(unknown.into_iter().zip(left.into_iter().map(Ok)));
        }
    }
}

/// Names every account except that of [`Owner::Nobody`]. A program that ran twice gives two of one name.
pub fn name_accounts(attribution: &Attribution, trace: &Trace, lookup: &mut impl Lookup) -> Vec<Named> {
    let test_names = test_names(attribution, trace, lookup);
    let mut namesakes: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    for (_, owner) in attribution.accounts.iter() {
        if let Owner::Thread(id) = owner {
            *namesakes.entry(trace.thread(*id).short_name.as_deref()).or_default() += 1;
        }
    }

    let mut named = Vec::new();
    for (account, owner) in attribution.accounts.iter() {
        let (role, process) = match *owner {
            Owner::Nobody => continue,
            Owner::Test(thread, _) => (Role::Test, trace.thread(thread).process),
            Owner::Thread(thread) => (Role::Thread, trace.thread(thread).process),
            Owner::Program(process) if trace.process(process).is_fork => (Role::Fork, process),
            Owner::Program(process) => (Role::Program, process),
            Owner::Unattributed(process) => (Role::Unattributed, process),
        };
        if trace.process(process).is_superseded {
            continue;
        }
        let program = trace.process(process).program.as_ref().and_then(|path| path.file_name());
        let binary = program.map(|name| without_cargo_hash(&name.to_string_lossy()).to_owned());
        let mut notes = Vec::new();
        let name = match owner {
            Owner::Test(_, Some(name)) => name.to_string(),
            Owner::Test(id, None) => test_names[id].clone().unwrap_or_else(|note| {
                notes.push(note);
                by_thread_id(trace.thread(*id))
            }),
            Owner::Thread(id) => {
                let thread = trace.thread(*id);
                let short = thread.short_name.as_deref();
                let whole = short.filter(|name| name.len() < SHORT_NAME_BYTES && namesakes[&short] == 1);
                thread.full_name.as_deref().or(whole).map_or_else(|| by_thread_id(thread), str::to_owned)
            }
            Owner::Program(_) => {
                let first_thread = || trace.threads.iter().find(|thread| thread.process == process);
                let name = binary
                    .clone()
                    .or_else(|| first_thread()?.short_name.clone())
                    .unwrap_or_else(|| "program".into());
                if role == Role::Fork { name + " (forked child)" } else { name }
            }
            Owner::Unattributed(_) | Owner::Nobody => "(unattributed)".to_owned(),
        };
        if let &Owner::Test(id, None) = owner
            && attribution.evidence.thread(id).is_outlived
            && attribution.evidence.process(process).tests.len() > 1
        {
            notes.push(Note::remark(OUTLIVED));
        }
        named.push(Named {
            account,
            role,
            process,
            key: TestKey { binary, name, ..TestKey::default() },
            notes,
            runs_elsewhere: matches!(*owner, Owner::Test(id, _) if attribution.evidence.thread(id).delegates_test),
        });
    }
    named
}
