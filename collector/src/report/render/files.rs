//! Writes a rendering to one file, or to one file per test. The files' names are safe in any folder and in a
//! CI artifact.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::{Format, Request, folded, render, svg};
use crate::support::io::output;
use crate::support::locked;
use crate::support::threads::on_each_core;

const MAX_STEM_BYTES: usize = 180;
/// Each thread needs the memory for one file, and more of them would only wait for the folder.
const MOST_THREADS: usize = 8;

/// One distinct file name per label, even on a file system that ignores case.
fn file_names<'a>(labels: impl IntoIterator<Item = &'a str>, format: Format) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let name = |label: &str| {
        let safe = |c: char| {
            if c.is_alphanumeric() || c == '_' || c == '-' { c } else { '_' }
        };
        let parts: Vec<String> = label.split("::").map(|part| part.chars().map(safe).collect()).collect();
        let joined = parts.join(".");
        let mut stem = joined.trim_start_matches(['.', '-']).to_owned();
        stem.truncate(stem.floor_char_boundary(MAX_STEM_BYTES));
        let mut checksum = crc32fast::hash(label.as_bytes());
        let mut unique = stem.clone();
        while unique.is_empty() || !taken.insert(unique.to_lowercase()) {
            unique = format!("{stem}_{checksum:08x}");
            checksum = checksum.wrapping_add(1);
        }
        format!("{unique}.{}", format.extension())
    };
    labels.into_iter().map(name).collect()
}

/// Renders to `path`, or to stdout when there is none or it is `-`.
pub fn emit(request: &Request, format: Format, path: Option<&Path>) -> Result<()> {
    match format {
        // Folded text spells out every stack and can be many times the size of the profile, so it is
        // streamed.
        Format::Folded => output::stream(path, |out| folded::write(request, out)),
        _ => output::emit(path, &render(request, format)?),
    }
}

/// Calls `write` with a request for each test alone, and its file in `folder`. Returns the files' names.
fn for_each_test(
    request: Request,
    format: Format,
    folder: &Path,
    write: impl Fn(&Request, &Path) -> Result<()> + Sync,
) -> Result<Vec<String>> {
    output::create_dir(folder)?;
    let names = file_names(request.tests.iter().map(|test| &*test.label), format);
    let (waiting, copy) = (Mutex::new(request.tests.iter().zip(&names)), request.copier());
    let next = || locked(&waiting).next();
    let results = on_each_core(names.len().min(MOST_THREADS), || {
        let mut request = copy();
        std::iter::from_fn(next).try_for_each(|(test, name)| {
            request.tests = vec![test];
            write(&request, &folder.join(name))
        })
    });
    results.into_iter().collect::<Result<()>>().map(|()| names)
}

/// Writes each requested test to its own file in `folder`, and returns the files' names.
pub fn write_per_test(request: Request, format: Format, folder: &Path) -> Result<Vec<String>> {
    for_each_test(request, format, folder, |request, path| emit(request, format, Some(path)))
}

fn ends_with(path: &Path, end: &[u8]) -> io::Result<bool> {
    let (mut file, mut found) = (File::open(path)?, vec![0; end.len()]);
    file.seek(SeekFrom::End(-(end.len() as i64)))?;
    file.read_exact(&mut found).map(|()| found == end)
}

/// Gives each requested test a flamegraph in `folder`, and removes those that an earlier call wrote for other
/// tests. Each file ends with a hash of what it was drawn from, so one that would not change is left alone.
pub fn update_flamegraphs(request: Request, folder: &Path) -> Result<()> {
    // Only files on this list are ever removed, so a folder that the user also writes to is safe.
    let list = folder.join(".written");
    let earlier = std::fs::read_to_string(&list).unwrap_or_default();
    let names = for_each_test(request, Format::Svg, folder, |request, path| {
        let drawing = svg::flamegraph(request)?;
        let hash =
            BuildHasherDefault::<DefaultHasher>::default().hash_one((env!("CARGO_PKG_VERSION"), &drawing));
        let mark = format!("<!-- {hash:016x} -->\n").into_bytes();
        if ends_with(path, &mark).unwrap_or(false) {
            return Ok(());
        }
        let mut svg = drawing.draw()?;
        svg.extend(mark);
        output::write_file(path, &svg)
    })?;
    let current: FxHashSet<&str> = names.iter().map(String::as_str).collect();
    for stale in earlier.lines().filter(|name| !current.contains(name) && !name.contains('/')) {
        // Another run may have removed it already.
        let _ = std::fs::remove_file(folder.join(stale));
    }
    output::write_file(&list, names.join("\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_the_folder_and_apart() {
        let long = "é".repeat(300);
        let names = file_names(["a::b", "../x", "A::b", "", "::", &long], Format::Svg);
        assert_eq!(names[..2], ["a.b.svg", "___x.svg"]);
        let distinct: FxHashSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
        assert_eq!(distinct.len(), 6);
        assert!(names.iter().all(|name| name.len() < 255 && !name.contains('/') && !name.starts_with('.')));
    }
}
