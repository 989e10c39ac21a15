//! Linking the recorder into a static executable, which can load no shim.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result};

use super::call::RustcCall;
use crate::support::io::output;

const RECORDER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.o"));
const FILE_NAME: &str = "alloc-flame-recorder.o";
/// libc's functions that the recorder stands in for.
const WRAPPED: &str = env!("WRAPPED_FUNCTIONS");

/// Writes the recorder's object file, unless it is up to date: a newer date would make cargo link again.
pub fn write_recorder(folder: &Path) -> Result<()> {
    let path = folder.join(FILE_NAME);
    if std::fs::read(&path).is_ok_and(|bytes| bytes == RECORDER) {
        Ok(())
    } else {
        output::write_file(&path, RECORDER)
    }
}

fn is_static(call: &RustcCall, target: &str) -> bool {
    let features = call.values("-Ctarget-feature").flat_map(|list| list.split(','));
    let asked = features.filter_map(|feature| feature.strip_suffix("crt-static")).last();
    // Distributions that are built on musl link it dynamically, and name themselves as the vendor.
    asked.map_or(target.ends_with("-unknown-linux-musl"), |sign| sign == "+")
}

/// Adds the recorder if the call links a static executable for this machine, and returns whether it did.
pub fn add_recorder(call: &mut RustcCall, host: &str, folder: &Path) -> bool {
    let target = call.value("--target").unwrap_or(host);
    let is_for_this_machine = target.starts_with(std::env::consts::ARCH) && target.contains("-linux-");
    let is_needed = call.makes_executable() && is_for_this_machine && is_static(call, target);
    if is_needed {
        call.add(OsString::from_iter([OsStr::new("-Lnative="), folder.as_os_str()]));
        // As a library, it comes before libc on the linker's command line.
        call.add(format!("-lstatic:+verbatim={FILE_NAME}"));
        let options: String = WRAPPED.split(' ').map(|function| format!(",--wrap={function}")).collect();
        call.add(format!("-Clink-arg=-Wl{options}"));
    }
    is_needed
}

/// Adds the recorder to rustc's dependency file, so that cargo links again when the recorder changes.
pub fn depend_on_recorder(call: &RustcCall, folder: &Path) -> Result<()> {
    let Some(path) = call.output_with_extension("d").filter(|path| path.exists()) else { return Ok(()) };
    let rules = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let recorder = folder.join(FILE_NAME).to_string_lossy().replace(' ', "\\ ");
    output::write_file(&path, rules.replacen('\n', &format!(" {recorder}\n"), 1).as_bytes())
}
