//! Runs nextest, and records each test that its proxies ask for.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use rustix::process::Pid;

use super::proxy::{self, Answer, Request, SOCKET};
use super::{Nextest, Turn};
use crate::project::suite::case::{Plan, Run};
use crate::project::suite::entries::{Recorded, Recorder};
use crate::project::suite::{Case, TestBinary};
use crate::support::io::{child, interrupt, terminal};
use crate::support::procfs;

/// nextest's exit status if it ran the tests and one failed.
const TEST_RUN_FAILED: i32 = 100;
/// nextest sets this variable for a test, and not for a listing or a setup script.
const SET_FOR_TESTS: &str = "NEXTEST_BINARY_ID";

struct Server<'a, 'c> {
    nextest: &'a Nextest,
    binaries: &'a [TestBinary],
    recorder: &'a Recorder<'a>,
    /// The tests to record, by their binaries and names.
    wanted: FxHashMap<(&'c OsStr, &'c OsStr), &'c Case>,
    /// The suite's other tests are not to run, and so pass at once.
    skips_others: bool,
}

impl<'c> Server<'_, 'c> {
    /// Answers one proxy, and returns the recording if it stood for a wanted test.
    fn serve(&self, mut stream: UnixStream) -> Result<Option<(&'c Case, Recorded)>> {
        // nextest may have killed the proxy already.
        let Ok(Request { pid, variable, words, mut launch }) = proxy::receive(&mut BufReader::new(&stream))
        else {
            return Ok(None);
        };
        let mut runner = self.nextest.runners.of(&variable);
        let name = words.iter().skip_while(|&word| word != "--exact").nth(1);
        let Some(name) = name.filter(|_| launch.variable(SET_FOR_TESTS).is_some()) else {
            let _ = proxy::send(&stream, &Answer::RunIt { runner });
            return Ok(None);
        };
        // The words before the binary are those of a wrapper script.
        let is_binary = |word: &OsString| self.binaries.iter().any(|it| it.path() == word);
        let at = words.iter().position(is_binary);
        let found = at.and_then(|at| self.wanted.get(&(&*words[at], &**name)));
        let (Some(at), Some((&case, run))) = (at, found.and_then(|case| Some((case, case.run()?)))) else {
            if at.is_some() && self.skips_others {
                let _ = proxy::send(&stream, &Answer::Ended { status: 0 });
                return Ok(None);
            }
            bail!(
                "nextest ran `{}` of {}, which is not among the tests that alloc-flame built; leave out the flags that change or replace the build",
                name.display(),
                words[0].display()
            );
        };
        runner.extend_from_slice(&words[..at]);
        launch
            .restore_variables(&self.nextest.runners.variables().chain([SOCKET.into()]).collect::<Vec<_>>());
        (launch.program, launch.runner) = (run.launch.program.clone(), runner);
        let here = Case { plan: Plan::Run(Run { launch: Arc::new(launch), ..run.clone() }), ..case.clone() };
        let recorder = Recorder { on_behalf_of: Pid::from_raw(pid as i32), ..*self.recorder };
        let recorded = recorder.case(&here)?;
        if let Some(Recorded { ended, .. }) = &recorded
            && proxy::send(&stream, &Answer::Ended { status: ended.exit.into_raw() }).is_ok()
        {
            let _ = stream.write_all(&ended.output);
        }
        Ok(recorded.map(|recorded| (case, recorded)))
    }
}

impl Nextest {
    /// Has nextest run those of `cases` that its filters select. `take` is given each attempt, on this thread.
    pub(in crate::project::suite) fn record_all<'c>(
        &self,
        binaries: &[TestBinary],
        cases: &[&'c Case],
        turn: Turn,
        recorder: &Recorder,
        mut take: impl FnMut(&'c Case, Recorded),
    ) -> Result<()> {
        // Whoever can reach the socket can have commands run, so its folder is private. The path through `/proc` is
        // short enough for a socket, wherever that folder is.
        let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        let scratch = scratch.context("cannot make a temporary folder; check TMPDIR")?;
        let folder = File::open(scratch.path())?;
        let socket = procfs::own_fd_path(&folder).join("socket");
        let listener = UnixListener::bind(&socket).context("cannot make a socket; check TMPDIR")?;

        let is_first_run = turn == Turn::First;
        let mut command = match turn {
            Turn::First => self.first_run(),
            Turn::Further { is_serial } => self.further_run(cases, is_serial, scratch.path())?,
        };
        child::end_with_this_thread(command.env(SOCKET, &socket));
        let by_name =
            |&case: &&'c Case| Some(((case.run()?.launch.program.as_os_str(), case.key.name.as_ref()), case));
        let wanted = cases.iter().filter_map(by_name).collect();
        let server = &Server { nextest: self, binaries, recorder, wanted, skips_others: !is_first_run };

        let (is_over, (sender, results)) = (&AtomicBool::new(false), mpsc::channel());
        let (ended, served) = std::thread::scope(|scope| {
            scope.spawn(move || {
                for stream in listener.incoming().take_while(|_| !is_over.load(SeqCst)).flatten() {
                    let sender = sender.clone();
                    scope.spawn(move || drop(sender.send(server.serve(stream))));
                }
            });
            let nextest = scope.spawn(|| {
                let ended = command.output();
                is_over.store(true, SeqCst);
                // This wakes the thread that waits for proxies.
                let _ = UnixStream::connect(&socket);
                ended
            });
            let take = |result: Result<Option<_>>| {
                result.map(|it| it.into_iter().for_each(|(case, it)| take(case, it)))
            };
            let served = results.into_iter().map(take).fold(Ok(()), Result::and);
            (nextest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), served)
        });
        interrupt::check().and(served)?;
        let Output { status, stderr, .. } = ended.context("cannot run `cargo nextest`")?;
        if status.code() == Some(TEST_RUN_FAILED) {
            self.has_failed.fetch_or(is_first_run, SeqCst);
        } else if !status.success() {
            terminal::relay(&stderr);
            bail!("nextest could not run the tests; fix the error that it shows above");
        }
        Ok(())
    }
}
