//! Writing results so that a failure never harms what was there before.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};

/// Writes to `path`, or to stdout when there is none or it is `-`.
pub fn emit(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    stream(path, |out| out.write_all(bytes))
}

/// Like [`emit`], for output that is made piece by piece.
pub fn stream(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match path.filter(|&path| path != Path::new("-")) {
        Some(path) => replace(path, write).map_err(|error| explain(error, path)),
        None => {
            match buffered(io::stdout().lock(), write) {
                // The reader has what it wanted, as with `| head`. The command's own status still stands.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                other => other.context("cannot write to stdout"),
            }
        }
    }
}

/// Replaces `path` in one step, through a temporary file beside it.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, |out| out.write_all(bytes)).map_err(|error| explain(error, path))
}

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| explain(error, path))
}

/// Fails now if `path` could not be written later, so that a long recording is not wasted.
pub fn check_writable(path: &Path) -> Result<()> {
    if !is_replaceable(path) {
        return Ok(());
    }
    tempfile::tempfile_in(folder_of(path)).map(drop).map_err(|error| explain(error, path))
}

/// Whether each write to `path` replaces the previous one, which is not so for stdout, a device or a pipe.
pub fn is_replaceable(path: &Path) -> bool {
    path != Path::new("-") && !is_special(path)
}

/// A device or a named pipe is written to, never replaced.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write(&mut out).and_then(|()| out.flush())
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if is_special(path) {
        return buffered(fs::File::create(path)?, write);
    }
    // A symbolic link is kept, and its target is replaced.
    let target = if path.is_symlink() { fs::canonicalize(path).ok() } else { None };
    let path = target.as_deref().unwrap_or(path);
    let old = fs::metadata(path).ok();
    let mut file = tempfile::Builder::new()
        .prefix(".alloc-flame-")
        .permissions(Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 }))
        .tempfile_in(folder_of(path))?;
    old.iter().for_each(|old| take_over_access(file.as_file(), old));
    buffered(file.as_file_mut(), write)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Gives a new file the owner, group and mode of the one that it replaces. Where that is refused, the new one is the
/// more private of the two.
fn take_over_access(new: &fs::File, old: &fs::Metadata) {
    let has_same_group = fchown(new, None, Some(old.gid())).is_ok();
    let _ =
        new.set_permissions(Permissions::from_mode(old.mode() & if has_same_group { 0o777 } else { 0o707 }));
    let _ = fchown(new, Some(old.uid()), None);
}

fn explain(error: io::Error, path: &Path) -> anyhow::Error {
    use io::ErrorKind::{NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let reason = match error.kind() {
        StorageFull | QuotaExceeded => "no space left on the disk; free some or write elsewhere",
        PermissionDenied | ReadOnlyFilesystem => {
            "permission denied or read-only folder; make it writable or write elsewhere"
        }
        NotFound => "its folder does not exist; create it first",
        _ => return anyhow::Error::new(error).context(format!("cannot write {}", path.display())),
    };
    anyhow::anyhow!("cannot write {}: {reason}", path.display())
}
