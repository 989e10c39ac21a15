//! Keeping a `#[global_allocator]` out of line in an optimised build, so that the shim sees every call.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use super::call::RustcCall;
use crate::support::toolchain::allocator::{FUNCTIONS, OLD_FUNCTIONS};

const ATTRIBUTE: &str = "global_allocator";
/// How many files and folders of a crate are searched. If that misses its allocator, its figures are unknown.
const MAX_ENTRIES: usize = 20_000;
/// `noinline` alone is not enough. Without `nobuiltin`, LLVM drops the calls to a function that does nothing,
/// and without `optsize` it makes specialized copies for constant arguments.
const LLVM_ATTRIBUTES: [&str; 3] = ["noinline", "nobuiltin", "optsize"];
const PROBE: &str = "#[global_allocator] static A: std::alloc::System = std::alloc::System;";

/// Adds the flags to an optimised crate whose source mentions the attribute. A false match does no harm.
pub fn keep_out_of_line(call: &mut RustcCall) {
    let is_optimised = call.has("-O") || call.value("-Copt-level").is_some_and(|level| level != "0");
    let folder = call.source().and_then(Path::parent).map(|folder| Path::new(".").join(folder));
    if !is_optimised || !folder.is_some_and(|folder| mentions_attribute(&folder)) {
        return;
    }
    // Aligning functions to 16 bytes leaves room for the shim's jump, even in one that only returns.
    call.add("-Cllvm-args=-align-all-functions=4");
    for symbol in symbols(call).unwrap_or_default() {
        for attribute in LLVM_ATTRIBUTES {
            call.add(format!("-Cllvm-args=-force-attribute={symbol}:{attribute}"));
        }
    }
}

fn mentions_attribute(folder: &Path) -> bool {
    let (mut folders, mut entries_left) = (vec![folder.to_owned()], MAX_ENTRIES);
    while let Some(folder) = folders.pop().filter(|_| entries_left > 0) {
        // This file marks cargo's target directories.
        if folder.join("CACHEDIR.TAG").exists() {
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders
                    .extend(Some(path).filter(|_| !entry.file_name().as_encoded_bytes().starts_with(b".")));
            } else if path.extension() == Some("rs".as_ref())
                && path.is_file()
                && std::fs::read(path)
                    .is_ok_and(|text| memchr::memmem::find(&text, ATTRIBUTE.as_bytes()).is_some())
            {
                return true;
            }
        }
    }
    false
}

/// Finds the allocator functions' mangled names, which vary with the compiler, by compiling a tiny allocator.
fn symbols(call: &RustcCall) -> Option<BTreeSet<String>> {
    let folder = tempfile::tempdir().ok()?;
    let code = folder.path().join("probe.ll");
    let mut rustc = call.compiler()?;
    rustc.args(["-", "--crate-type=lib", "--emit=llvm-ir", "-o"]).arg(&code);
    rustc.args(call.value("--target").map(|target| format!("--target={target}")));
    let mut rustc = rustc.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    let written = rustc.stdin.take()?.write_all(PROBE.as_bytes());
    rustc.wait().and(written).ok()?;

    let code = std::fs::read_to_string(code).ok()?;
    let defined = code.lines().filter(|line| line.starts_with("define "));
    let names = defined.filter_map(|line| Some(line.split_once('@')?.1.split_once('(')?.0));
    let is_wanted =
        |name: &&str| FUNCTIONS.iter().chain(&OLD_FUNCTIONS).any(|function| name.ends_with(function));
    Some(names.filter(is_wanted).map(str::to_owned).collect())
}
