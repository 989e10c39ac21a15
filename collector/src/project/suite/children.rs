//! The workspace's own binaries that a test spawned, as entries that belong to that test.

use std::collections::BTreeMap;
use std::path::Path;

use crate::collect::sum_of_processes;
use crate::profile::{Role, Test, TestKey};
use crate::support::toolchain::paths::{profile_folder, without_cargo_hash};

/// The name of the program, if it is a binary or an example that cargo built beside `test_binary`.
pub fn command_of<'a>(entry: &'a Test, test_binary: &Path) -> Option<&'a str> {
    let name = entry.key.binary.as_deref().filter(|_| entry.role.is_process())?;
    let is_namesake = without_cargo_hash(&test_binary.file_name()?.to_string_lossy()) == name;
    let is_the_tests_fork = is_namesake && entry.role == Role::Fork;
    let folder = profile_folder(test_binary).filter(|_| !is_the_tests_fork)?;
    [folder, &folder.join("examples")].iter().any(|folder| folder.join(name).is_file()).then_some(name)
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
            ..sum_of_processes(processes)?
        })
    };
    by_program.into_iter().filter_map(entry).collect()
}
