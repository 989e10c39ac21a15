//! The profile that a command reads when it is given none: that of the workspace's latest `test`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::test_output::PROFILE;
use crate::profile::{self, Profile};
use crate::project::suite::{CargoFlags, Workspace};
use crate::support::io::output;

/// The file, in the target directory's `alloc-flame/`, that holds the latest `--out-dir`.
const OUT_DIR_NOTE: &str = "last-out-dir";

#[derive(clap::Args)]
pub struct ProfileOrLatest {
    /// The profile to read, or - for stdin [default: that of the workspace's latest `test`]
    profile: Option<PathBuf>,
}

impl ProfileOrLatest {
    pub fn load(&self) -> Result<Profile> {
        profile::load(&self.profile.clone().map_or_else(latest, Ok)?)
    }
}

/// Notes that `test` writes to `out_dir`.
pub fn note_out_dir(own_dir: &Path, out_dir: &Path) -> Result<()> {
    let note = own_dir.join(OUT_DIR_NOTE);
    if out_dir == own_dir {
        let _ = std::fs::remove_file(&note);
        return Ok(());
    }
    output::create_dir(own_dir)?;
    output::write_file(&note, std::path::absolute(out_dir)?.as_os_str().as_bytes())
}

fn latest() -> Result<PathBuf> {
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let own_dir = Workspace::find(&here, &CargoFlags::default())
        .ok()
        .context("no profile given, and cargo finds no workspace here; name one, such as profile.json")?
        .own_dir;
    let noted = std::fs::read(own_dir.join(OUT_DIR_NOTE)).ok();
    let path = noted
        .as_deref()
        .map_or(own_dir.as_path(), |it| std::ffi::OsStr::from_bytes(it).as_ref())
        .join(PROFILE);
    ensure!(
        path.exists(),
        "no profile given, and there is none at {}; run `alloc-flame test` first",
        path.display()
    );
    Ok(path)
}
