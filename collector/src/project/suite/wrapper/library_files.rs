//! Asks rustc which files a crate reads when it is compiled without its unit tests.
//!
//! The dep-info of a unit-test binary mixes the library's files with those of its tests, and cargo may never
//! compile the library by itself. So rustc expands the crate once more, without `cfg(test)`, and stops there.
//! A package that has integration tests needs no expansion, since cargo compiles its crates for those.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Stdio;

use cargo_metadata::Target;

use super::call::RustcCall;
use crate::project::suite::{CargoFlags, Workspace};

/// The extension of the file that is written beside the binary's own dep-info, in the same format.
pub const EXTENSION: &str = "library-files";
/// These options name the outputs of the real compilation.
const OUTPUT_OPTIONS: [&str; 3] = ["--emit=", "--crate-type=", "-Cincremental="];

/// The folders of the members whose crates cargo compiles without `cfg(test)` as well.
pub fn compiled_plainly(workspace: &Workspace, flags: &CargoFlags) -> Vec<PathBuf> {
    let is_always_built =
        |target: &Target| target.is_test() && target.test && target.required_features.is_empty();
    let members = workspace.members().iter().filter(|_| flags.has_default_targets() && !flags.doc);
    let members = members.filter(|member| member.targets.iter().any(is_always_built));
    members.filter_map(|member| Some(member.manifest_path.parent()?.into())).collect()
}

/// Writes the list if `call` compiles unit tests of a package that is not among `compiled_plainly`. A failure
/// leaves no list, and then every file of the binary counts as the library's.
pub fn list(call: &RustcCall, compiled_plainly: &[PathBuf]) {
    let (Some(mut rustc), Some(path)) = (call.compiler(), call.output_with_extension(EXTENSION)) else {
        return;
    };
    let (mut words, mut is_test, mut kind) = (call.arguments().iter().peekable(), false, "lib");
    while let Some(word) = words.next() {
        if word == "--test" || word == "--cfg" && words.next_if(|next| *next == "test").is_some() {
            is_test = true;
        } else if !OUTPUT_OPTIONS.iter().any(|it| word.as_encoded_bytes().starts_with(it.as_bytes())) {
            kind = if word == "proc_macro" { "proc-macro" } else { kind };
            rustc.arg(word);
        }
    }
    // Cargo sets this variable only for integration tests and benchmarks, which have no library code.
    if !is_test || std::env::var_os("CARGO_TARGET_TMPDIR").is_some() {
        return;
    }
    let _ = std::fs::remove_file(&path);
    if std::env::var_os("CARGO_MANIFEST_DIR").is_some_and(|it| compiled_plainly.contains(&it.into())) {
        return;
    }
    rustc.arg(format!("--crate-type={kind}"));
    rustc.arg(OsString::from_iter([OsStr::new("--emit=dep-info="), path.as_os_str()]));
    if !rustc.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success()) {
        let _ = std::fs::remove_file(path);
    }
}
