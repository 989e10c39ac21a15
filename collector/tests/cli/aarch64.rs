//! The library's tests and the whole recorder, cross-built for AArch64 and run under qemu.

#![cfg(target_arch = "x86_64")]

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::stacks::assert_same_as_libgcc;
use crate::support::{Run, cache_dir, entry, fixture, has_program, repository, skip};
use crate::zoo::Profiled;

const QEMU: &str = "qemu-aarch64";
/// Where Debian's cross compiler keeps libc.
const SYSROOT: &str = "/usr/aarch64-linux-gnu";

/// The `bin` folder of a Rust that has the target's std.
fn toolchain() -> Option<PathBuf> {
    let folder = std::env::var_os("ALLOC_FLAME_AARCH64_RUST");
    let is_set =
        folder.is_some() || skip("needs ALLOC_FLAME_AARCH64_RUST, the bin folder of a Rust for AArch64");
    folder.filter(|_| is_set && has_program(QEMU) && has_program("aarch64-linux-gnu-gcc")).map(PathBuf::from)
}

fn cargo(toolchain: &Path, folder: &Path, arguments: &[&str]) -> Command {
    let mut cargo = Command::new(toolchain.join("cargo"));
    cargo
        .current_dir(folder)
        .arg("--locked")
        .args(arguments)
        .env("CARGO_BUILD_TARGET", "aarch64-unknown-linux-gnu");
    cargo.env("RUSTC", toolchain.join("rustc")).env("CARGO_TARGET_DIR", cache_dir("aarch64"));
    cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", QEMU).env("QEMU_LD_PREFIX", SYSROOT);
    cargo
}

fn executable(cargo: &mut Command) -> String {
    let built = cargo.arg("--message-format=json").run().exits(0);
    let mut messages = built.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.find_map(|message| message["executable"].as_str().map(str::to_owned)).unwrap()
}

#[test]
#[ignore = "slow"]
fn the_librarys_tests_pass() {
    let Some(toolchain) = toolchain() else { return };
    // qemu ignores a limit on the address space, which this test needs.
    let skipped = "--skip=without_memory_for_its_tables";
    // Emulated, unoptimised tests would take ten minutes.
    let optimised = "--config=profile.dev.package.probe-alloc.opt-level=1";
    let arguments = ["test", optimised, "-p", "probe-alloc", "--lib", "--tests", "--", skipped];
    let ran = cargo(&toolchain, repository(), &arguments).run().exits(0);
    assert!(ran.stdout.contains("predictions_walks_and_libgcc_agree ... ok"), "{}", ran.stdout);
}

#[test]
#[ignore = "slow"]
fn recorded_stacks_are_libgccs_and_the_probes_are_there() {
    let Some(toolchain) = toolchain() else { return };
    let collector = executable(&mut cargo(
        &toolchain,
        repository(),
        &["build", "-p", "alloc-flame", "--bin=alloc-flame"],
    ));
    let subject = executable(&mut cargo(&toolchain, &fixture("zoo"), &["test", "--no-run", "--test=stacks"]));

    // The kernel cannot start the subject by itself, so the command is a second qemu.
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(QEMU);
    command.env("QEMU_LD_PREFIX", SYSROOT).env("ZOO_FEWER_ROUNDS", "1").args([&collector, "collect", "-o"]);
    command.arg(folder.path().join("profile.json")).args(["--", QEMU, &subject, "walks", "--nocapture"]);
    let profiled = Profiled { ran: command.run(), folder }.exits(0);
    assert_same_as_libgcc(&profiled);
    assert_eq!(entry(&profiled.totals(), "walks")["complete"], true);

    // The embedded shim has the notes.
    let note = ["LockedAllocator", "alloc", "8@x0 8@x1 8@x2 8@x3 8@x4 8@x5"].join("\0");
    assert!(memchr::memmem::find(&std::fs::read(collector).unwrap(), note.as_bytes()).is_some());
}
