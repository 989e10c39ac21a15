//! This program as cargo's wrapper of rustc, to change how the tests are compiled.
//!
//! `RUSTFLAGS` would replace the project's own flags, and could not undo one that strips, whereas a wrapper
//! can edit each whole command line. It then runs the user's own `RUSTC_WRAPPER`, if there is one. A
//! workspace wrapper is already among its arguments.
//!
//! ```text
//!   TARGET/alloc-flame-rustc/alloc-flame-recorder.o  for static executables
//!   TARGET/alloc-flame-rustc/HASH/alloc-flame-rustc  a link to this program
//!   TARGET/alloc-flame-rustc/HASH/settings.json      in a file, as tests would inherit a variable
//! ```

mod allocator;
mod call;
mod debug_info;
pub(super) mod library_files;
mod linking;

use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::{CargoFlags, Workspace, runners};
use crate::support::io::output;
use crate::support::toolchain::ours::WRAPPER;
use call::RustcCall;

const SETTINGS: &str = "settings.json";
const CARGO_VARIABLE: &str = "RUSTC_WRAPPER";

#[derive(Hash, Serialize, Deserialize)]
struct Settings {
    /// The user's own wrapper, which ours runs in turn.
    next: Option<OsString>,
    /// 95 for Rust 1.95.
    minor_version: u32,
    host: String,
    compiled_plainly: Vec<PathBuf>,
}

/// Sets the configuration `key` to a path, through `cargo --config`.
pub(super) fn set_path(cargo: &mut Command, key: &str, path: &Path) -> Result<()> {
    let text = path.to_str().with_context(|| {
        format!("cargo cannot be told of {}; give --target-dir a path in UTF-8", path.display())
    })?;
    cargo.arg("--config").arg(format!("{key}={}", toml::Value::from(text)));
    Ok(())
}

pub fn set_wrapper(
    cargo: &mut Command,
    workspace: &Workspace,
    flags: &CargoFlags,
    target_dir: &Path,
) -> Result<()> {
    let settings = Settings {
        next: workspace.config.program("rustc-wrapper").filter(|program| !program.is_empty()),
        minor_version: workspace.minor_version(),
        host: workspace.host.clone(),
        compiled_plainly: library_files::compiled_plainly(workspace, flags),
    };
    // The folder's name is a hash, so that concurrent runs with other settings or programs keep their own
    // links.
    let program = std::env::current_exe()?;
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((&settings, &program));
    let folder = target_dir.join(WRAPPER).join(format!("{hash:016x}"));
    // An earlier version of alloc-flame may have left a link where the folder now goes.
    if target_dir.join(WRAPPER).is_symlink() {
        let _ = std::fs::remove_file(target_dir.join(WRAPPER));
    }
    output::create_dir(&folder)?;
    linking::write_recorder(&target_dir.join(WRAPPER))?;
    let link = folder.join(WRAPPER);
    if !link.is_symlink() {
        output::write_file(&folder.join(SETTINGS), &serde_json::to_vec(&settings)?)?;
        let made = std::os::unix::fs::symlink(program, &link);
        made.or_else(|error| if link.is_symlink() { Ok(()) } else { Err(error) }).with_context(|| {
            format!("cannot make the link {}; give --target-dir a folder that can hold links", link.display())
        })?;
    }
    // If the user set the variable, it would take precedence over `--config`.
    if std::env::var_os(CARGO_VARIABLE).is_some() {
        cargo.env(CARGO_VARIABLE, &link);
    }
    set_path(cargo, "build.rustc-wrapper", &link)
}

/// If cargo started this program as its wrapper, runs rustc and exits with its status, or returns an error.
pub fn wrap_rustc() -> Option<Error> {
    let mut arguments = std::env::args_os();
    let link = PathBuf::from(arguments.next()?);
    let folder = link.parent().filter(|_| link.ends_with(WRAPPER))?;
    Some(match run(folder, arguments.collect()) {
        Ok(code) => std::process::exit(code),
        Err(error) => error,
    })
}

/// Makes the same changes to the compiler's arguments for a doctest, for which rustdoc uses no wrapper.
pub fn for_doctest(
    words: Vec<OsString>,
    minor_version: u32,
    host: &str,
    target_dir: &Path,
) -> Result<Vec<OsString>> {
    let mut call = RustcCall::new(words)?;
    debug_info::keep(&mut call, minor_version);
    linking::add_recorder(&mut call, host, &target_dir.join(WRAPPER));
    call.words()
}

fn run(folder: &Path, words: Vec<OsString>) -> Result<i32> {
    let path = folder.join(SETTINGS);
    let read = || anyhow::Ok(serde_json::from_slice::<Settings>(&std::fs::read(&path)?)?);
    let settings = read().with_context(|| format!("cannot read {}; remove its folder", path.display()))?;
    let own_dir = folder.parent().unwrap_or(folder);
    let mut call = RustcCall::new(words)?;

    // Build scripts probe the compiler through the wrapper, and a test may run cargo.
    let is_part_of_tests = call.is_for_tests_in(own_dir.parent().unwrap_or(own_dir));
    if is_part_of_tests {
        library_files::list(&call, &settings.compiled_plainly);
        debug_info::keep(&mut call, settings.minor_version);
        allocator::keep_out_of_line(&mut call);
    }
    let has_recorder = is_part_of_tests && linking::add_recorder(&mut call, &settings.host, own_dir);

    let mut words = settings.next.into_iter().chain(call.words()?);
    let program = words.next().context("cargo named no compiler")?;
    let mut command = Command::new(&program);
    command.args(words);
    // This variable holds a process id, and a cache such as sccache makes all of cargo's part of its keys.
    for (name, _) in std::env::vars_os().filter(|(name, value)| runners::is_stand_in(name, value)) {
        command.env_remove(name);
    }
    let status = if has_recorder { command.status() } else { Err(command.exec()) };
    let status = status
        .with_context(|| format!("cannot run {}; check RUSTC and {CARGO_VARIABLE}", program.display()))?;
    if status.success() {
        linking::depend_on_recorder(&call, own_dir)?;
    }
    Ok(status.code().unwrap_or(1))
}
