//! Writes a rendering to one file, or to one file per test. The files' names are safe in any folder and in a
//! CI artifact.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::{Format, Request, folded, render};
use crate::support::io::output;

const MAX_STEM_BYTES: usize = 180;
const QUEUED_FILES: usize = 8;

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

/// Writes each requested test to its own file in `folder`, and returns the files' names.
pub fn write_per_test(mut request: Request, format: Format, folder: &Path) -> Result<Vec<String>> {
    output::create_dir(folder)?;
    let tests = std::mem::take(&mut request.tests);
    let names = file_names(tests.iter().map(|test| &*test.label), format);
    // Replacing a small file takes about as long as drawing it, so another thread does that.
    let (queue, rendered) = mpsc::sync_channel::<(PathBuf, Vec<u8>)>(QUEUED_FILES);
    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| rendered.into_iter().try_for_each(|(path, bytes)| output::write_file(&path, &bytes)));
        for (test, name) in tests.into_iter().zip(&names) {
            request.tests = vec![test];
            if format == Format::Folded {
                emit(&request, format, Some(&folder.join(name)))?;
            } else if queue.send((folder.join(name), render(&request, format)?)).is_err() {
                break;
            }
        }
        drop(queue);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(names)
}

/// Like [`write_per_test`], and removes the files that an earlier call wrote for other tests.
pub fn replace_per_test(request: Request, format: Format, folder: &Path) -> Result<()> {
    // Only files on this list are ever removed, so a folder that the user also writes to is safe.
    let list = folder.join(".written");
    let earlier = std::fs::read_to_string(&list).unwrap_or_default();
    let names = write_per_test(request, format, folder)?;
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
