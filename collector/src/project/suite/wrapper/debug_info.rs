//! Overrides the rustc flags that would cost the tests their symbols, their line numbers or their real paths.

use super::call::RustcCall;

/// The first versions of Rust that have `-Ccollapse-macro-debuginfo` and `--remap-path-scope`.
const HAS_COLLAPSE: u32 = 79;
const HAS_REMAP_SCOPE: u32 = 95;
const STRIPPING_FLAGS: [&str; 6] = ["-s", "-S", "--strip-all", "--strip-debug", "-strip-all", "-strip-debug"];
/// These drop the names of local functions.
const DISCARDING_FLAGS: [&str; 2] = ["-x", "--discard-all"];

pub fn keep(call: &mut RustcCall, minor_version: u32) {
    // `limited` is the lowest level that has the full names of inlined functions.
    if !call.has("-g") && !matches!(call.value("-Cdebuginfo"), Some("1" | "2" | "limited" | "full")) {
        call.change("-Cdebuginfo", |_| None);
        call.add("-Cdebuginfo=1");
    }
    call.change("-Cstrip", |_| None);
    call.change("-Csplit-debuginfo", |_| None);
    keep_symbols_in_link(call);

    // With collapsed debug info, an allocation inside a macro is attributed to the line that uses the macro.
    let is_local = call.source().is_some_and(|it| it.is_relative()) || call.value("--cap-lints").is_none();
    if is_local && minor_version >= HAS_COLLAPSE && call.value("-Ccollapse-macro-debuginfo").is_none() {
        call.add("-Ccollapse-macro-debuginfo=yes");
    }
    if minor_version >= HAS_REMAP_SCOPE && call.value("--remap-path-prefix").is_some() {
        keep_paths(call);
    }
}

fn strips(linker_flag: &str) -> bool {
    STRIPPING_FLAGS.contains(&linker_flag) || DISCARDING_FLAGS.contains(&linker_flag)
}

/// Removes the stripping flags from one linker argument, and returns `None` if nothing else is left.
fn without_stripping(argument: &str) -> Option<String> {
    match argument.strip_prefix("-Wl,") {
        Some(list) => {
            let kept: Vec<&str> = list.split(',').filter(|flag| !strips(flag)).collect();
            (!kept.is_empty()).then(|| format!("-Wl,{}", kept.join(",")))
        }
        None => (!STRIPPING_FLAGS.contains(&argument)).then(|| argument.to_owned()),
    }
}

fn keep_symbols_in_link(call: &mut RustcCall) {
    // Dropping the `-s` of `-Xlinker -s` would make `-Xlinker` take the next argument, so a harmless flag
    // replaces it.
    let after_xlinker = std::cell::Cell::new(false);
    let filter = |argument: &str| {
        if after_xlinker.replace(argument == "-Xlinker") && strips(argument) {
            Some("--eh-frame-hdr".to_owned())
        } else {
            without_stripping(argument)
        }
    };
    call.change("-Clink-arg", filter);
    call.change("-Clink-args", |list| {
        Some(Vec::from_iter(list.split_whitespace().filter_map(filter)).join(" "))
    });
}

/// Turns off path remapping in debug info. `file!()` and panic messages stay remapped, as tests may check
/// them.
fn keep_paths(call: &mut RustcCall) {
    const OPTION: &str = "--remap-path-scope";
    let scopes = call.value(OPTION).or(call.value("-Zremap-path-scope")).unwrap_or("all");
    let remaps_macros = scopes.split(',').any(|scope| ["all", "object", "macro"].contains(&scope));
    call.change(OPTION, |_| None);
    call.change("-Zremap-path-scope", |_| None);
    call.add(format!("{OPTION}={}", if remaps_macros { "macro,diagnostics" } else { "diagnostics" }));
}

#[cfg(test)]
mod tests {
    use super::super::call::tests::{call, line};

    #[test]
    fn only_what_strips_is_taken_out() {
        for (flags, kept) in [
            ("-C link-arg=-s -C strip=symbols -C debuginfo=2", "-C debuginfo=2"),
            ("-g -Clink-arg=-Wl,-z,now,--strip-all -Clink-arg=-Wl,-S", "-g -C link-arg=-Wl,-z,now"),
            ("-g -Clink-arg=-Xlinker -Clink-arg=-s", "-g -C link-arg=-Xlinker -C link-arg=--eh-frame-hdr"),
            ("-C debuginfo=2 --cfg x -Cdebuginfo=line-tables-only", "--cfg x -C debuginfo=1"),
            ("-C link-args=-static", "-C link-args=-static -C debuginfo=1"),
        ] {
            let mut call = call(&format!("rustc {flags}"));
            super::keep(&mut call, 70);
            assert_eq!(line(&call), format!("rustc {kept}"));
        }
    }
}
