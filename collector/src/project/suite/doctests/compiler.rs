//! This program as the compiler of a doctest.
//!
//! It builds the doctest with debug info in a folder of its own, and prints the folder's name, which thus
//! appears under the doctest's name in rustdoc's report. rustdoc gets to run only a stub that succeeds and
//! leaves a marker file. So `no_run` shows as a missing marker and `should_panic` as a failure, without our
//! parsing the source.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::source;
use crate::project::suite::launch::Launch;
use crate::project::suite::wrapper;
use crate::support::harnesses::doctest;
use crate::support::io::terminal;

/// The name of the link to this program, in the folder that holds all doctests.
pub const LINK: &str = "alloc-flame-doctest";
/// This precedes the name of the doctest's folder on stderr.
pub const MARKER: &str = "alloc-flame-doctest-folder ";
/// The files in a doctest's folder: the program, the stub's marker, and the checksum of the code.
pub const PROGRAM: &str = doctest::CRATE;
pub const WAS_RUN: &str = "was-run";
pub const CHECKSUM: &str = "checksum";

const UNSTABLE: &str = "-Zunstable-options";
const BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";
/// Holds the user's own value of `RUSTC_BOOTSTRAP`.
const OWN_BOOTSTRAP: &str = "ALLOC_FLAME_RUSTC_BOOTSTRAP";
/// Holds the [`Toolchain`], as JSON.
const TOOLCHAIN: &str = "ALLOC_FLAME_TOOLCHAIN";
const FOLDER: &str = "ALLOC_FLAME_DOCTESTS";
/// rustdoc tells rustc the doctest's file and line offset through these variables.
const FILE_VARIABLE: &str = "UNSTABLE_RUSTDOC_TEST_PATH";
const OFFSET_VARIABLE: &str = "UNSTABLE_RUSTDOC_TEST_LINE";
/// The file name given to a doctest whose text cannot be found in its file.
const NO_FILE: &str = "(doctest)";

#[derive(Serialize, Deserialize)]
pub struct Toolchain {
    pub rustc: OsString,
    pub minor_version: u32,
    pub host: String,
}

/// Makes this program rustdoc's compiler. That takes an unstable flag, which only rustdoc is allowed to use.
pub fn replace(rustdoc: &mut Command, launch: &Launch, folder: &Path, toolchain: &Toolchain) -> Result<()> {
    rustdoc.args([UNSTABLE, "--test-builder"]).arg(folder.join(LINK));
    rustdoc.envs(launch.variable(BOOTSTRAP).map(|value| (OWN_BOOTSTRAP, value)));
    rustdoc.env(BOOTSTRAP, "1").env(TOOLCHAIN, serde_json::to_string(toolchain)?).env(FOLDER, folder);
    Ok(())
}

/// rustdoc's arguments for rustc, with its `@FILE` read, and without the flag that [`replace`] gave it.
fn plain_arguments(given: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    for word in given {
        match word.to_str().and_then(|word| word.strip_prefix('@')) {
            Some(file) => arguments.extend(fs::read_to_string(file)?.lines().map(OsString::from)),
            None => arguments.push(word),
        }
    }
    if let Some(at) = arguments.iter().rposition(|word| word == UNSTABLE) {
        arguments.remove(at);
    } else if let Some(at) = arguments.windows(2).rposition(|pair| pair == ["-Z", &UNSTABLE[2..]]) {
        arguments.drain(at..at + 2);
    }
    Ok(arguments)
}

pub fn run(all: &Path, arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut arguments = plain_arguments(arguments)?;
    let Some(file) = std::env::var_os(FILE_VARIABLE).filter(|_| arguments.iter().any(|word| word == "-"))
    else {
        // rustdoc has merged several doctests into one program. If that fails, it compiles each by itself.
        return Ok(ExitCode::FAILURE);
    };
    let offset = std::env::var(OFFSET_VARIABLE).ok().and_then(|offset| offset.parse().ok()).unwrap_or(0);
    let code = source::without_place(&std::io::read_to_string(std::io::stdin())?);
    let folder = tempfile::Builder::new().prefix("").tempdir_in(all)?.keep();
    let name = folder.file_name().unwrap_or_default().display();
    terminal::say(format_args!("{MARKER}{name}"));
    fs::write(folder.join(CHECKSUM), crc32fast::hash(code.as_bytes()).to_string())?;

    let output = arguments.iter().position(|word| word == "-o").and_then(|at| arguments.get_mut(at + 1));
    let stub = output.map(|path| PathBuf::from(std::mem::replace(path, folder.join(PROGRAM).into())));
    let Toolchain { rustc, minor_version, host } = serde_json::from_str(&std::env::var(TOOLCHAIN)?)?;
    let mut rustc = Command::new(rustc);
    rustc.args(wrapper::for_doctest(arguments, minor_version, &host, all.parent().unwrap_or(all))?);
    let code = if source::reads_own_lines(&code) {
        // The code cannot be moved to its true lines, and having no line numbers is better than wrong ones.
        rustc.arg("-Cdebuginfo=0");
        code
    } else {
        rustc.env(OFFSET_VARIABLE, "0");
        source::in_place(&code, &fs::read_to_string(file).unwrap_or_default(), offset).unwrap_or_else(|| {
            rustc.env(FILE_VARIABLE, NO_FILE);
            code
        })
    };
    match std::env::var_os(OWN_BOOTSTRAP) {
        Some(value) => rustc.env(BOOTSTRAP, value),
        None => rustc.env_remove(BOOTSTRAP),
    };
    let mut child = rustc.stdin(Stdio::piped()).spawn().context("cannot run rustc; put it on the PATH")?;
    // If rustc stops reading, its status says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(code.as_bytes()));
    if !child.wait()?.success() {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(stub) = stub {
        let mut stub = fs::File::options().write(true).create(true).truncate(true).mode(0o700).open(stub)?;
        writeln!(stub, "#!/bin/sh\n: > \"${FOLDER}/{name}/{WAS_RUN}\"")?;
    }
    Ok(ExitCode::SUCCESS)
}
