//! The workspace's own binaries that a test spawned, as entries that belong to that test.

use std::collections::BTreeMap;
use std::path::Path;

use crate::profile::{Metric, Note, Role, Test, TestKey};
use crate::support::text::counted;
use crate::support::toolchain::paths::{profile_folder, without_cargo_hash};

/// The name of the program, if it is a binary or an example that cargo built beside `test_binary`.
pub fn command_of<'a>(entry: &'a Test, test_binary: &Path) -> Option<&'a str> {
    let name = entry.key.binary.as_deref().filter(|_| entry.role.is_process())?;
    let is_namesake = without_cargo_hash(&test_binary.file_name()?.to_string_lossy()) == name;
    let is_the_tests_fork = is_namesake && entry.role == Role::Fork;
    let folder = profile_folder(test_binary).filter(|_| !is_the_tests_fork)?;
    [folder, &folder.join("examples")].iter().any(|folder| folder.join(name).is_file()).then_some(name)
}

/// Adds up the processes of one program, whose order is not the same from run to run.
pub fn sum(mut processes: Vec<Test>) -> Option<Test> {
    let count = processes.len();
    processes.sort_by_key(|process| process.value(Metric::Peak));
    let mut all = processes.pop()?;
    for mut process in processes {
        // Peaks do not add up, so the highest stands for all.
        process.sites.iter_mut().for_each(|site| site.peak = 0);
        all.sites.append(&mut process.sites);
        all.notes.append(&mut process.notes);
        all.quality = all.quality.and(process.quality);
        all.coverage.calls &= process.coverage.calls;
        all.coverage.sizes &= process.coverage.sizes;
        all.coverage.frees &= process.coverage.frees;
        all.coverage.contents &= process.coverage.contents;
        all.coverage.uses &= process.coverage.uses;
        all.add_end_holders(process.snapshots);
        all.is_guarded &= process.is_guarded;
        all.errors.append(&mut process.errors);
        all.timeline = None;
    }
    all.notes.sort_unstable();
    all.notes.dedup();
    if !all.coverage.calls {
        let notes = std::mem::take(&mut all.notes);
        all.make_unknown(notes);
    } else if count > 1 {
        all.notes.push(Note::remark(format!(
            "These are the sums of {}, with the highest peak.",
            counted(count as u64, "run")
        )));
    }
    Some(all)
}

/// One entry for each such program among those that ran `beside` the test.
pub fn entries(test: &Test, test_binary: &Path, beside: Vec<Test>) -> Vec<Test> {
    let mut by_program: BTreeMap<String, Vec<Test>> = BTreeMap::new();
    for entry in beside {
        if let Some(name) = command_of(&entry, test_binary) {
            by_program.entry(name.to_owned()).or_default().push(entry);
        }
    }
    let entry = |(program, processes): (String, Vec<Test>)| {
        let key = TestKey { name: format!("{}{}{program}", test.key.name, Test::SPAWNS), ..test.key.clone() };
        Some(Test {
            key,
            role: Role::Program,
            status: test.status,
            parent: Some(test.key.name.clone()),
            ..sum(processes)?
        })
    };
    by_program.into_iter().filter_map(entry).collect()
}
