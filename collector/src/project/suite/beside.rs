//! What ran beside a test, in its process or as its child, and what that means for its figures.

use std::path::Path;

use super::children::{command_of, sum};
use crate::collect::Role;
use crate::profile::{Metric, Test};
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
pub fn with_other_processes(
    test: Test,
    name: &str,
    test_binary: &Path,
    beside: &mut Vec<(Role, Test)>,
) -> Test {
    let is_itself = |(role, other): &mut (Role, Test)| {
        *role == Role::Test && other.key.name.split(" #").next() == Some(name) && is_own(other, test_binary)
    };
    let mut processes: Vec<Test> = beside.extract_if(.., is_itself).map(|(_, other)| other).collect();
    if processes.is_empty() {
        return test;
    }
    processes.push(test);
    let mut all = sum(processes).unwrap_or_default();
    all.notes.insert(0, "It ran itself again in another process.".to_owned());
    all
}

/// Adds notes on `beside`, the other entries of the test's recording. A child that was not watched to
/// its end costs the test its verdict only if it is the project's own.
pub fn account_for(test: &mut Test, test_binary: &Path, beside: &[(Role, Test)]) {
    let calls_of = |is_wanted: &dyn Fn(Role, &Test) -> bool| {
        let wanted = beside.iter().filter(|(role, other)| is_wanted(*role, other));
        wanted
            .filter_map(|(_, other)| other.value(Metric::Calls))
            .reduce(u64::saturating_add)
            .map(|calls| counted(calls, "call"))
    };
    if !test.coverage.calls {
        return;
    }
    let children =
        calls_of(&|role, other| role != Role::Other && command_of(role, other, test_binary).is_none());
    test.notes
        .extend(children.map(|calls| format!("Child processes made {calls} that are not counted here.")));
    let threads = calls_of(&|role, _| role == Role::Other);
    test.notes.extend(threads.map(|calls| {
        format!("Threads that the test did not start, or that outlived it, made {calls} that are not counted here.")
    }));

    // Otherwise the whole recording has lost events, and the test says so already.
    let is_whole = test.quality.complete == Some(true);
    let is_unwatched =
        |child: &&Test| !child.coverage.calls || child.quality.complete == Some(false) && is_whole;
    for child in
        beside.iter().filter(|(role, _)| *role != Role::Other).map(|(_, child)| child).filter(is_unwatched)
    {
        let cause = if child.notes.is_empty() {
            "Its allocator cannot be seen.".into()
        } else {
            child.notes.join(" ")
        };
        let note = format!(
            "The calls of the child process `{}` are unknown. {cause}",
            child.key.binary.as_ref().unwrap_or(&child.key.name)
        );
        if !test.notes.contains(&note) {
            test.notes.push(note);
        }
        if is_own(child, test_binary) {
            test.quality.complete = Some(false);
        }
    }
}
