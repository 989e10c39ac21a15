//! Starts tests by asking a waiting copy of their binary to fork, which is quicker than an `exec`.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::collect::source::wire::fork_server::{ARGUMENT, MAX_REQUEST_BYTES};
use crate::collect::source::wire::shared::ENVIRONMENT;
use crate::support::elf::Elf;
use crate::support::io::{child, spawn};
use crate::support::procfs;
use crate::support::toolchain::system;

/// A server's first test. The others may differ from it only in their arguments, and in the path of the shared file.
struct Shape(Command);

impl Shape {
    fn fits(&self, other: &Command) -> bool {
        let Self(own) = self;
        let is_common = |(name, _): &(&OsStr, &OsStr)| name.as_bytes() != ENVIRONMENT.to_bytes();
        (own.get_program(), own.get_args().len(), own.get_current_dir())
            == (other.get_program(), other.get_args().len(), other.get_current_dir())
            && child::variables_of(own).filter(is_common).eq(child::variables_of(other).filter(is_common))
    }
}

struct Server {
    pid: Pid,
    requests: PipeWriter,
    answers: PipeReader,
}

thread_local! {
    /// The kernel makes the thread that started a server the parent of its tests, so each thread has its own.
    /// It is `None` for a shape that cannot have one.
    static LATEST: RefCell<Option<(Shape, Option<Server>)>> = const { RefCell::new(None) };
}

/// Whether any code but the C runtime's and the shim's could run before the fork. All tests would then share
/// what it did, such as the seed that it drew, and would lack the threads that it started.
fn may_run_code_early(command: &Command) -> bool {
    let loads_more = |(name, value): (&OsStr, Option<&OsStr>)| {
        value.is_some_and(|value| {
            name == "LD_AUDIT" || name == "LD_PRELOAD" && value.as_bytes().contains(&b':')
        })
    };
    let is_plain = |elf: Elf| {
        let libraries = elf.needed_libraries().unwrap_or_default();
        !libraries.is_empty()
            && libraries.iter().all(|name| system::owns_file(name))
            && !elf.has_early_constructors()
    };
    command.get_envs().any(loads_more) || !Elf::open(command.get_program().as_ref()).is_ok_and(is_plain)
}

/// Gives a pipe a high descriptor. The shared file's is in each test's environment, and a test that copies that
/// should have the same figures with a server as without.
fn out_of_the_way<P: From<OwnedFd> + AsFd>(pipe: P) -> P {
    rustix::io::fcntl_dupfd_cloexec(&pipe, 100).map_or(pipe, P::from)
}

impl Server {
    fn start(test: &Command, shared_file: &Path) -> Option<Self> {
        let mut command = Command::new(test.get_program());
        command.envs(child::variables_of(test));
        // More slashes leave room for the path of any other test's file.
        command.env(OsStr::from_bytes(ENVIRONMENT.to_bytes()), format!("////////{}", shared_file.display()));
        test.get_current_dir().map(|folder| command.current_dir(folder));
        command.args(vec![""; test.get_args().len().checked_sub(1)?]);
        command.arg(format!("{ARGUMENT:.<MAX_REQUEST_BYTES$}"));
        let ((input, requests), (answers, output)) = (io::pipe().ok()?, io::pipe().ok()?);
        let pid = spawn::tied_to_this_thread(&command, input.as_fd(), output.as_fd()).ok()?;
        drop((input, output));
        let mut server = Self { pid, requests: out_of_the_way(requests), answers: out_of_the_way(answers) };
        (server.answer()? == pid).then_some(server)
    }

    fn answer(&mut self) -> Option<Pid> {
        let mut bytes = [0; 4];
        self.answers.read_exact(&mut bytes).ok()?;
        Pid::from_raw(i32::from_ne_bytes(bytes).max(0))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = process::kill_process(self.pid, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

/// Starts `command` as [`spawn::tied_to_this_thread`] would, with no input. `output` must stay open until the test
/// has ended. Returns `None` if the command needs an `exec`.
pub fn start(command: &Command, shared_file: &Path, output: &PipeWriter) -> Option<Pid> {
    let output = procfs::own_fd_path(output);
    let texts = [output.as_os_str(), shared_file.as_os_str()].into_iter().chain(command.get_args());
    let request = Vec::from_iter(texts.flat_map(|text| text.as_bytes().iter().copied().chain([0])));
    let texts = request.iter().filter(|&&byte| byte == 0).count();
    (request.len() <= MAX_REQUEST_BYTES && texts == command.get_args().len() + 2).then_some(())?;

    LATEST.with_borrow_mut(|latest| {
        latest.take_if(|(known, _)| !known.fits(command));
        let start = || (!may_run_code_early(command)).then(|| Server::start(command, shared_file)).flatten();
        let (_, server) = latest.get_or_insert_with(|| (Shape(child::copy_of(command)), start()));
        let pid =
            server.as_mut().and_then(|it| it.requests.write_all(&request).ok().and_then(|()| it.answer()));
        server.take_if(|_| pid.is_none());
        // The test does this too, but it may have to be stopped before it gets that far.
        pid.inspect(|&pid| _ = process::setpgid(Some(pid), Some(pid)))
    })
}
