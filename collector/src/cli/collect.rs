//! `alloc-flame collect`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, bail};

use super::duration::parse_duration;
use super::exit::{DONE, FAILED, UNABLE};
use super::guard;
use super::running_profile::{self, Publisher};
use super::size::parse_interval;
use crate::collect::event::sample::Interval;
use crate::collect::source::builtin::Setup;
use crate::collect::symbolize::Symbols;
use crate::collect::{self, Backend, Collector, Draft, Mode, Tracer};
use crate::profile::{self, ProtectKey, Role, Status};
use crate::report::{render, select};
use crate::support::io::child::Settings;
use crate::support::io::{input, interrupt, output, terminal};

/// Make a profile from a recording, a command or a running process
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("running").args(["command", "pid"]))]
#[command(after_help = "\
Examples:
  alloc-flame collect -o profile.json -- ./target/debug/server --once
  perf script | alloc-flame collect | alloc-flame render > graph.svg
  alloc-flame collect perf.data -o profile.json
  alloc-flame collect --every 10s -o profile.json -- ./target/release/server
  alloc-flame collect --pid 4242 --sample 512KiB --duration 10s -o profile.json")]
pub struct Args {
    /// perf.data, `perf script` text or bpftrace output; - for stdin [default: stdin if piped, else ./perf.data]
    #[arg(conflicts_with_all = ["command", "pid", "backend"])]
    file: Option<PathBuf>,
    /// Count each sample of the events that match as one call
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["command", "pid"])]
    event: Vec<String>,
    /// The recorded executable, if it is no longer at the recorded path
    #[arg(long, value_name = "PATH", conflicts_with_all = ["command", "pid"])]
    binary: Option<PathBuf>,
    /// How to trace [default: builtin; ebpf for a --pid that is static, or has a LockedAllocator and takes root]
    #[arg(long, value_enum, value_name = "B")]
    backend: Option<Backend>,
    /// Also find unused bytes, holders and idle blocks; SIGUSR1 scans the heap on demand
    #[arg(long, requires = "command")]
    inspect: bool,
    /// Also catch heap corruption
    #[arg(long, requires = "command", conflicts_with = "inspect")]
    guard: bool,
    /// Put the blocks that an earlier --guard run has named against a protected page, to find the line that writes
    #[arg(long, requires = "guard", value_name = "KEY", value_delimiter = ',')]
    protect: Vec<ProtectKey>,
    /// Record about one call in each SIZE bytes, such as 512KiB, and estimate the rest
    #[arg(long, requires = "running", conflicts_with_all = ["inspect", "guard"], value_name = "SIZE", value_parser = parse_interval)]
    sample: Option<Interval>,
    /// Attach to this running process
    #[arg(long, conflicts_with = "command")]
    pid: Option<u32>,
    /// How long to record, such as 10s; a command is then ended [default: until its end or Ctrl-C]
    #[arg(long, requires = "running", value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Where to write the profile [default: stdout]
    #[arg(short, long, value_name = "PROFILE")]
    output: Option<PathBuf>,
    /// The command to run and trace
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    while_running: running_profile::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(path) = &args.output {
        output::check_writable(path)?;
    }
    if let Some(flag) = args.while_running.flag().filter(|_| args.backend == Some(Backend::Perf)) {
        bail!("{flag} needs the builtin or the ebpf backend; leave out --backend");
    }
    let setup = match args {
        Args { sample: Some(interval), .. } => Setup::Sample(interval),
        Args { inspect: true, .. } => Setup::Inspect { peak: None },
        Args { guard: true, .. } => Setup::Guard { protect: &args.protect },
        _ => Setup::Exact,
    };
    let backend = match (args.backend, args.pid) {
        (None, Some(pid)) => collect::backend_for(pid)?,
        (backend, _) => backend.unwrap_or_default(),
    };
    let mode = Mode::new(backend, setup)?;
    let (draft, mut code) = if let Some((program, arguments)) = args.command.split_first() {
        trace_command(&args, mode, program, arguments)?
    } else if let Some(pid) = args.pid {
        interrupt::watch()?;
        let publisher = Publisher::start(&args.while_running, args.output.as_deref(), true)?;
        (collect::attach(mode, pid, args.duration, publisher.plan.clone(), || publisher.show())?, DONE)
    } else if args.backend.is_some() {
        bail!("--backend needs something to trace; add `-- COMMAND` or `--pid PID`");
    } else {
        let default = || if input::stdin_is_redirected() { "-" } else { "perf.data" }.into();
        (collect::read_recording(&args.file.unwrap_or_else(default), &args.event, args.binary)?, DONE)
    };

    let profile = draft.into_profile(None);
    profile.recording.warnings.iter().chain(&select::profile_caveats(&profile)).for_each(terminal::warn);
    select::inspection_caveats(&profile).iter().for_each(terminal::warn);
    if args.while_running.has_steps() && profile.tests.iter().all(|test| test.history.is_none()) {
        terminal::warn(
            "the profile has no history, as no step came while the program ran; give --every a shorter time",
        );
    }
    if !profile.tests.is_empty() && profile.tests.iter().all(|test| !test.coverage.calls) {
        code = UNABLE;
    }
    terminal::relay(render::errors::of_profile(&profile).as_bytes());
    guard::conclude(&profile);
    if args.protect.is_empty() {
        guard::offer_to_protect(&profile, args.output.as_deref(), &args.command);
    }
    if profile.fails_guard() {
        code = FAILED;
    } else if profile.lacks_guard() && code == DONE {
        code = UNABLE;
    }
    if args.output.is_none() && args.while_running.shows_itself() && std::io::stdout().is_terminal() {
        terminal::say("The profile is not kept; add `-o PROFILE` for that.");
    } else {
        output::emit(args.output.as_deref(), &profile::to_bytes(&profile)?)?;
    }
    Ok(ExitCode::from(code))
}

fn trace_command(args: &Args, mode: Mode, program: &OsString, arguments: &[OsString]) -> Result<(Draft, u8)> {
    interrupt::watch()?;
    // The program that matters may be an argument, as in `timeout 5 ./server`.
    let words: Vec<PathBuf> = [program].into_iter().chain(arguments).map(PathBuf::from).collect();
    let publisher = Publisher::start(&args.while_running, args.output.as_deref(), false)?;
    let tracer = Tracer::start(mode, &words, false, Some(publisher.plan.clone()))?;
    let mut command = Command::new(program);
    command.args(arguments);
    publisher.show()?;
    args.duration.into_iter().for_each(interrupt::request_after);
    // The process ends soon, which is quicker than freeing the debug info piece by piece.
    let symbols = std::mem::ManuallyDrop::new(Symbols::default());
    let (mut draft, ended) =
        tracer.trace(|| Collector::new(mode.source(), &symbols, None), command, Settings::Foreground)?;
    drop(publisher);
    if !draft.saw_a_process {
        bail!(collect::hidden_allocator(&program.to_string_lossy()));
    }

    if ended.was_stopped {
        let note = format!("{} was stopped on purpose, so `leaked` is what it held then", program.display());
        draft.profile.recording.warnings.insert(note);
        return Ok((draft, DONE));
    }
    // A test binary's status says nothing about any one of its tests, unless all passed.
    let status = Status::of(&ended);
    for (test, &pid) in draft.profile.tests.iter_mut().zip(&draft.pids) {
        if pid == Some(ended.pid)
            && (test.role.is_process() || test.role == Role::Test && status == Status::Passed)
        {
            test.status = Some(status);
        }
    }
    if status != Status::Passed {
        terminal::warn(format_args!(
            "{} failed ({}); what it did until then is kept",
            program.display(),
            ended.exit
        ));
    }
    Ok((draft, if status == Status::Passed { DONE } else { FAILED }))
}
