//! The environment variables that releases read. `action` covers GitHub's.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Command;
use std::ptr::null_mut;

use crate::kernel::{eventually, turn};
use crate::support::{Run, alloc_flame};

#[test]
fn the_buffers_size_has_its_range() {
    let Some(_turn) = turn(&[]) else { return };
    let collect = |kib: &str| {
        alloc_flame(["collect", "--backend", "ebpf", "--", "/bin/true"])
            .env("ALLOC_FLAME_BUFFER_KIB", kib)
            .run()
    };
    collect("4").exits(0);
    collect("3").exits(2).says("ALLOC_FLAME_BUFFER_KIB must be a number from 4 to 1048576");
}

#[test]
fn no_color_keeps_a_terminal_plain() {
    let first_byte_of_an_error = |no_color: &str| {
        let (mut screen, mut terminal) = (0, 0);
        // SAFETY: `openpty` takes null for the rest, and gives two descriptors that nothing else owns.
        let (mut screen, terminal) = unsafe {
            assert_eq!(
                libc::openpty(&raw mut screen, &raw mut terminal, null_mut(), null_mut(), null_mut()),
                0
            );
            (File::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
        };
        let mut command = alloc_flame(["render", "no-such-file"]);
        command.env("NO_COLOR", no_color).stderr(terminal).run().exits(2);
        let mut byte = [0];
        screen.read_exact(&mut byte).unwrap();
        char::from(byte[0])
    };
    assert_eq!(["", "1"].map(first_byte_of_an_error), ['\x1b', 'e']);
}

#[test]
fn cargo_rustc_and_the_browser_can_be_chosen() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("Cargo.toml"), "[package]\nname = \"demo\"\n[lib]\npath = \"lib.rs\"\n").unwrap();
    fs::write(path("lib.rs"), "#[test] fn boxes() { Box::new(1); }").unwrap();
    let mut command = alloc_flame(["test", "--open", "--target-dir", "target", "--out-dir", "out"]);
    for (variable, program) in [("CARGO", env!("CARGO")), ("RUSTC", "rustc"), ("BROWSER", "true")] {
        // A script written here could still be open for writing in a child that another test has forked.
        let script = format!("#!/bin/sh\necho \"$@\" >>\"$0.log\"\nexec '{program}' \"$@\"\n");
        let mut install = Command::new("sh");
        install
            .args(["-c", "cat >\"$0\" && chmod +x \"$0\""])
            .arg(path(variable))
            .run_with_input(script)
            .exits(0);
        command.env(variable, path(variable));
    }
    command.current_dir(&folder).run().exits(0);
    let log = |variable: &str| fs::read_to_string(path(&format!("{variable}.log"))).unwrap_or_default();
    assert!(log("CARGO").lines().any(|line| line.starts_with("test ")), "{}", log("CARGO"));
    assert!(log("RUSTC").contains("lib.rs"), "{}", log("RUSTC"));
    let page = eventually("the browser starts", || Some(log("BROWSER")).filter(|log| log.ends_with('\n')));
    assert!(page.ends_with("out/index.html\n"), "{page}");
}
