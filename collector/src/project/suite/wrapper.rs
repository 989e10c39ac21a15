//! Compiles the workspace so that what a macro allocates has the line that uses the macro.
//!
//! That takes a flag of rustc. `RUSTFLAGS` would replace the project's own flags and build every
//! dependency anew, so cargo is given this program as the wrapper of the workspace's crates.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Error, Result, anyhow};

use crate::support::io::output;

/// The name of a link to this program. Cargo rebuilds when its wrapper's path changes.
const LINK: &str = "alloc-flame-rustc";
const FLAG: &str = "-Ccollapse-macro-debuginfo=yes";
/// Rust 1.79 is the first to have the flag.
const FIRST_MINOR_VERSION: u32 = 79;
const CARGO_VARIABLE: &str = "RUSTC_WORKSPACE_WRAPPER";
/// Holds the wrapper that the user had set.
const NEXT_VARIABLE: &str = "ALLOC_FLAME_NEXT_WRAPPER";

/// `toolchain` is what `rustc --version` prints.
pub fn set_wrapper(cargo: &mut Command, toolchain: &str, target_dir: &Path) -> Result<()> {
    let minor = toolchain.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    if minor.is_none_or(|minor| minor < FIRST_MINOR_VERSION) {
        return Ok(());
    }
    output::create_dir(target_dir)?;
    let (link, program) = (target_dir.join(LINK), std::env::current_exe()?);
    if link.read_link().ok().as_ref() != Some(&program) {
        // Renamed into place, as another run may be using the link.
        let fresh = link.with_extension(std::process::id().to_string());
        let _ = std::fs::remove_file(&fresh);
        (std::os::unix::fs::symlink(program, &fresh).and_then(|()| std::fs::rename(&fresh, &link)))
            .with_context(|| {
                format!(
                    "cannot make the link {}; give --target-dir a folder that can hold links",
                    link.display()
                )
            })?;
    }
    let theirs =
        std::env::var_os(CARGO_VARIABLE).filter(|it| !it.is_empty() && !Path::new(it).ends_with(LINK));
    cargo.envs(theirs.map(|theirs| (NEXT_VARIABLE, theirs))).env(CARGO_VARIABLE, link);
    Ok(())
}

/// If cargo started this program as its wrapper, becomes rustc, or returns why it cannot.
pub fn wrap_rustc() -> Option<Error> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|program| Path::new(program).ends_with(LINK))?;
    // Ours comes first, so that the project's own flags can override it.
    let start = [std::env::var_os(NEXT_VARIABLE), arguments.next(), Some(OsString::from(FLAG))];
    let mut words = start.into_iter().flatten().chain(arguments);
    let program = words.next()?;
    let error = Command::new(&program).args(words).exec();
    Some(anyhow!("cannot run {}: {error}; check RUSTC and {CARGO_VARIABLE}", program.display()))
}
