//! What ran beside a test, in its process or as its child, and what that means for its figures.

use std::path::Path;

use super::children::command_of;
use crate::collect::sum_of_processes;
use crate::profile::{Metric, Note, Role, Test};
use crate::support::text::counted;
use crate::support::toolchain::paths::{profile_folder, without_cargo_hash};

/// Whether cargo built a program of this name: the test binary, or one of the workspace's commands.
fn is_projects_own(name: &str, test_binary: &Path) -> bool {
    let is_itself =
        test_binary.file_name().is_some_and(|file| without_cargo_hash(&file.to_string_lossy()) == name);
    let profile_folder = profile_folder(test_binary);
    is_itself
        || profile_folder.is_some_and(|folder| {
            [folder, &folder.join("examples")].iter().any(|folder| folder.join(name).is_file())
        })
}

fn is_own(entry: &Test, test_binary: &Path) -> bool {
    entry.key.binary.as_ref().is_some_and(|name| is_projects_own(name, test_binary))
}

/// Adds what the test did in other processes. rusty-fork and its like start the binary again to run its body.
pub fn with_other_processes(test: Test, name: &str, test_binary: &Path, beside: &mut Vec<Test>) -> Test {
    let is_itself =
        |other: &mut Test| other.role == Role::Test && other.key.name == name && is_own(other, test_binary);
    let mut processes: Vec<Test> = beside.extract_if(.., is_itself).collect();
    if processes.is_empty() {
        return test;
    }
    processes.push(test);
    let mut all = sum_of_processes(processes).unwrap_or_default();
    all.notes.insert(0, Note::remark("It ran itself again in another process."));
    all
}

/// Adds notes on `beside`, the other entries of the test's recording. A child that was not watched to
/// its end costs the test its verdict only if it is the project's own.
pub fn account_for(test: &mut Test, test_binary: &Path, beside: &[Test]) {
    let calls_of = |is_wanted: &dyn Fn(&Test) -> bool| {
        let wanted = beside.iter().filter(|other| is_wanted(other));
        wanted
            .filter_map(|other| other.value(Metric::Calls))
            .reduce(u64::saturating_add)
            .map(|calls| counted(calls, "call"))
    };
    if !test.coverage.calls {
        return;
    }
    let children = calls_of(&|other| !other.role.lacks_owner() && command_of(other, test_binary).is_none());
    test.notes.extend(
        children
            .map(|calls| format!("Child processes made {calls} that are not counted here."))
            .map(Note::remark),
    );
    let threads = calls_of(&|other| other.role.lacks_owner());
    test.notes.extend(threads.map(|calls| {
        format!("Threads that the test did not start, or that outlived it, made {calls} that are not counted here.")
    }).map(Note::remark));

    // Otherwise the whole recording has lost events, and the test says so already.
    let is_whole = test.quality.complete == Some(true);
    let is_unwatched =
        |child: &&Test| !child.coverage.calls || child.quality.complete == Some(false) && is_whole;
    for child in beside.iter().filter(|child| !child.role.lacks_owner()).filter(is_unwatched) {
        let cause = if child.notes.is_empty() {
            "Its allocator cannot be seen.".into()
        } else {
            Note::join(&child.notes)
        };
        let note = Note::remark(format!(
            "The calls of the child process `{}` are unknown. {cause}",
            child.key.binary.as_ref().unwrap_or(&child.key.name)
        ));
        if !test.notes.contains(&note) {
            test.notes.push(note);
        }
        if is_own(child, test_binary) {
            test.quality.complete = Some(false);
        }
    }
}
