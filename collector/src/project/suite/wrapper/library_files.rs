//! Asks rustc which files a crate reads when it is compiled without its unit tests.
//!
//! The dep-info of a unit-test binary mixes the library's files with those of its tests, and cargo may never
//! compile the library by itself. So rustc expands the crate once more, without `cfg(test)`, and stops there.

use std::ffi::{OsStr, OsString};
use std::process::Stdio;

use super::call::RustcCall;

/// The extension of the file that is written beside the binary's own dep-info, in the same format.
pub const EXTENSION: &str = "library-files";
/// These options name the outputs of the real compilation.
const OUTPUT_OPTIONS: [&str; 3] = ["--emit=", "--crate-type=", "-Cincremental="];

/// Writes the list if `call` compiles unit tests. A failure leaves no list, and then every file of the binary
/// counts as the library's.
pub fn list(call: &RustcCall) {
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
    rustc.arg(format!("--crate-type={kind}"));
    rustc.arg(OsString::from_iter([OsStr::new("--emit=dep-info="), path.as_os_str()]));
    if !rustc.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success()) {
        let _ = std::fs::remove_file(path);
    }
}
