//! The Action's first step. A program of one line stands in for alloc-flame's source.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::review::scratch::Scratch;
use crate::support::{Run, has_program, repository};

const MAIN: &str = "tools/alloc-flame/collector/src/main.rs";

fn program(version: &str) -> String {
    format!("fn main() {{ println!({version:?}) }}")
}

/// A project that has alloc-flame's source inside it, and builds for a board with its own toolchain.
fn project() -> Scratch {
    let script = fs::read_to_string(repository().join("scripts/action/install.sh")).unwrap();
    let workspace = "[workspace]\nmembers = ['collector']\nresolver = '2'\n[workspace.package]\nrust-version = \"1.84\"\n";
    Scratch::new(&[
        ("rust-toolchain.toml", "[toolchain]\npath = '/no/such/toolchain'\n"),
        (".cargo/config.toml", "[build]\ntarget = 'thumbv7em-none-eabi'\nrustflags = ['--no-such-flag']\n"),
        ("tools/alloc-flame/scripts/action/install.sh", &script),
        ("tools/alloc-flame/Cargo.toml", workspace),
        (
            "tools/alloc-flame/Cargo.lock",
            "version = 4\n[[package]]\nname = 'alloc-flame'\nversion = '0.1.0'\n",
        ),
        ("tools/alloc-flame/collector/Cargo.toml", "[package]\nname = 'alloc-flame'\nversion = '0.1.0'\n"),
        ("tools/alloc-flame/probe-alloc/README.md", ""),
        (MAIN, &program("one")),
    ])
}

fn install(project: &Scratch, first_on_path: &Path) -> Command {
    let inherited = std::env::var_os("PATH").unwrap();
    let others = std::env::split_paths(&inherited).filter(|folder| !folder.join("alloc-flame").exists());
    let mut bash = Command::new("bash");
    bash.arg("tools/alloc-flame/scripts/action/install.sh").current_dir(&project.root);
    bash.env("PATH", std::env::join_paths([first_on_path.to_owned()].into_iter().chain(others)).unwrap());
    bash.env("CARGO_HOME", project.path("cargo")).env("RUNNER_TEMP", project.path("tmp"));
    bash.env("GITHUB_PATH", project.path("path"));
    bash
}

/// What the program prints that a later step would find.
fn installed(project: &Scratch) -> String {
    let added = fs::read_to_string(project.path("path")).unwrap();
    let program = Path::new(added.lines().last().unwrap()).join("alloc-flame");
    Command::new(program).run().exits(0).stdout.trim().to_owned()
}

fn write_script(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_build_ignores_the_projects_settings_and_follows_an_upgrade() {
    let project = project();
    let run = || {
        let mut install = install(&project, &project.path("cargo/bin"));
        install.env("RUSTUP_TOOLCHAIN", "/no/such/toolchain").env("RUSTFLAGS", "--no-such-flag");
        install.env("CARGO_BUILD_TARGET", "thumbv7em-none-eabi").run().exits(0)
    };
    run().says("Compiling");
    assert_eq!(installed(&project), "one");
    assert_eq!(run().stderr, "");
    project.write(&[(MAIN, &program("two"))]);
    run();
    assert_eq!(installed(&project), "two");
}

#[test]
fn an_old_default_toolchain_is_not_used() {
    let project = project();
    let tools = project.path("tools");
    write_script(&tools.join("rustc"), "echo rustc 1.70.0");
    write_script(&tools.join("rustup"), "echo rustup \"$@\"");
    write_script(&tools.join("cargo"), "echo \"cargo of $RUSTUP_TOOLCHAIN\"; mkdir -p \"$CARGO_HOME/bin\"");
    install(&project, &tools).run().exits(0).prints("rustup toolchain install 1.84").prints("cargo of 1.84");
}

#[test]
fn an_archive_is_checked_and_wins_over_what_is_installed() {
    if !has_program("curl") {
        return;
    }
    let project = project();
    write_script(&project.path("old/alloc-flame"), "echo old");
    write_script(&project.root.join("alloc-flame-1/bin/alloc-flame"), "echo archived");
    let shell = |script| Command::new("sh").args(["-c", script]).current_dir(&project.root).run().exits(0);
    let sum = shell("tar -czf 'a: b.tar.gz' --force-local alloc-flame-1 && sha256sum 'a: b.tar.gz'").stdout;
    fs::copy(project.root.join("a: b.tar.gz"), project.path("copy")).unwrap();
    let run = |archive: &str, sum: &str| {
        install(&project, &project.path("old")).env("ARCHIVE", archive).env("SHA256", sum).run()
    };
    run("a: b.tar.gz", "").exits(0);
    run(&format!("file://{}", project.path("copy").display()), &sum[..64]).exits(0);
    assert_eq!(installed(&project), "archived");
    run("a: b.tar.gz", "00").exits(2).says(&format!("SHA-256 is {}", &sum[..64]));
    run("missing.tar.gz", "").exits(2).says("no archive missing.tar.gz");
    run("Cargo.toml", "").exits(2).says("cannot unpack");
}
