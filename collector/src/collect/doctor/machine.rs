//! Checks that this machine has what each backend needs, and then tries each backend on a real process.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Finding;
use crate::collect::kernel::{Privilege, has_semaphore_support};
use crate::collect::source::builtin::Setup;
use crate::collect::symbolize::Symbols;
use crate::collect::{Backend, Collector, Mode, Tracer};
use crate::profile::Metric;
use crate::support::io::child::Settings;
use crate::support::procfs;
use crate::support::text::counted;

const OR_BUILTIN: &str = "or use `--backend builtin`, which gives the same numbers";
/// The first version of Linux that has a BPF ring buffer.
const OLDEST_KERNEL: (u32, u32) = (5, 8);
/// The first version of perf that `--backend perf` can control through a pipe.
const OLDEST_PERF: (u32, u32) = (5, 12);

/// The first `MAJOR.MINOR` in `text`.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers =
        text.trim_start_matches(|c: char| !c.is_ascii_digit()).split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn version_line(program: &str) -> Option<String> {
    let output =
        Command::new(program).arg("--version").output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
}

fn cargo() -> Finding {
    match version_line("cargo") {
        Some(line) => Finding::fine("cargo", line),
        None => Finding::problem(
            "cargo",
            "not found; `alloc-flame test` needs it",
            "install Rust with rustup, and run alloc-flame without sudo, which has another PATH",
        ),
    }
}

fn kernel() -> Finding {
    let release = procfs::kernel_release().unwrap_or_default();
    let name = format!("Linux {release}");
    if !has_semaphore_support() {
        let fix = format!("boot Linux 5.8 or newer with CONFIG_UPROBE_EVENTS and /sys mounted, {OR_BUILTIN}");
        Finding::problem("kernel", format!("{name} shows no uprobes with semaphores"), fix)
    } else if version(&release).is_some_and(|version| version < OLDEST_KERNEL) {
        let fix = format!("boot Linux 5.8 or newer, {OR_BUILTIN}");
        Finding::problem("kernel", format!("{name} has no BPF ring buffer"), fix)
    } else {
        Finding::fine("kernel", format!("{name}, with uprobes"))
    }
}

fn privileges(privilege: Privilege) -> Finding {
    let problem = |state, fix| Finding::problem("privileges", state, format!("{fix}, {OR_BUILTIN}"));
    match privilege {
        Privilege::Own => Finding::fine("privileges", "root"),
        Privilege::Sudo => Finding::fine("privileges", "sudo starts the tracing helper without asking"),
        Privilege::SudoAsks => problem(
            "sudo wants a password or does not permit the helper, so ebpf and perf were not tried",
            "run `sudo -v` and then this command again",
        ),
        Privilege::NoSudo => problem("not root, and sudo is not installed", "run as root for ebpf and perf"),
    }
}

fn perf() -> Finding {
    let fix =
        "install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf; reading perf.data needs none";
    match version_line("perf") {
        Some(line) if version(&line).is_some_and(|version| version < OLDEST_PERF) => {
            Finding::problem("perf", format!("{line}; `--backend perf` needs 5.12"), fix)
        }
        Some(line) => Finding::fine("perf", line),
        None => Finding::problem(
            "perf",
            "not installed, or not for this kernel; only `--backend perf` needs it",
            fix,
        ),
    }
}

/// Traces `alloc-flame --version`, and returns its calls.
fn trial(backend: Backend) -> Result<u64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--version").envs(std::env::vars_os());
    let settings =
        Settings::Test { timeout: Duration::from_secs(20), is_one_of_many: false, on_behalf_of: None };
    let (mode, symbols) = (Mode::new(backend, Setup::Exact)?, Symbols::default());
    let collector = || Collector::new(mode.source(), &symbols, None);
    let (draft, _) = Tracer::start(mode, &[], true, None)?.trace(collector, command, settings)?;
    let calls = draft.profile.tests.iter().filter_map(|test| test.value(Metric::Calls)).sum();
    ensure!(calls > 0, "it saw none of a trial process's allocations");
    ensure!(draft.profile.recording.quality.complete == Some(true), "it lost events of a trial process");
    Ok(calls)
}

fn backend(subject: &'static str, backend: Backend) -> Finding {
    let fix = match backend {
        Backend::Builtin => {
            "mount /proc, permit memfd_create, and use an alloc-flame that is linked dynamically".into()
        }
        _ => format!("mend that and the problems above, {OR_BUILTIN}"),
    };
    match trial(backend) {
        Ok(calls) => {
            Finding::fine(subject, format!("recorded {} of a trial process", counted(calls, "call")))
        }
        Err(error) => Finding::problem(subject, format!("{error:#}").lines().next().unwrap_or_default(), fix),
    }
}

pub fn check_machine() -> Result<Vec<Finding>> {
    let (privilege, perf) = (Privilege::find()?, perf());
    let has_perf = perf.is_fine();
    let mut findings =
        vec![cargo(), backend("builtin backend", Backend::Builtin), kernel(), privileges(privilege), perf];
    if matches!(privilege, Privilege::Own | Privilege::Sudo) {
        findings.push(backend("ebpf backend", Backend::Ebpf));
        findings.extend(has_perf.then(|| backend("perf backend", Backend::Perf)));
    }
    Ok(findings)
}
