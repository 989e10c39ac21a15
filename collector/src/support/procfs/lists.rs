//! Lists the processes of this machine, and a process's threads, children and loaded libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Pid;
use super::memory::maps;
use super::paths::{ROOT, entry, read};

fn ids_in(folder: &Path) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Every process that this user can see.
pub fn processes() -> Vec<Pid> {
    ids_in(Path::new(ROOT))
}

pub fn threads(process: Pid) -> Vec<Pid> {
    ids_in(&entry(process, "task"))
}

/// The processes that one thread has started.
pub fn children(thread: Pid) -> Vec<Pid> {
    let list = read(thread, &format!("task/{thread}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

pub fn descendants(process: Pid) -> Vec<Pid> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![process]);
    while let Some(parent) = waiting.pop() {
        waiting.extend(threads(parent).into_iter().flat_map(children).filter(|&child| found.insert(child)));
    }
    found.into_iter().collect()
}

/// The files whose code the process has mapped, by their paths in its own mount namespace.
pub fn mapped_code(process: Pid) -> io::Result<BTreeSet<PathBuf>> {
    let code = maps(process)?.into_iter().filter(|it| it.access == "r-xp" && it.name.starts_with('/'));
    Ok(code.map(|it| it.name.into()).collect())
}
