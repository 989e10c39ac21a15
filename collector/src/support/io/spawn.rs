//! Starting a test without copying this process.
//!
//! A test must ask for its parent-death signal before `exec`. `Command` can do that only after a
//! `fork`, which copies the page tables and makes every thread here fault on its next writes. So
//! this does what `posix_spawn` does, plus that one call: the child borrows this memory until `exec`.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use rustix::process::{self, Pid, WaitOptions};

const STACK_BYTES: usize = 64 << 10;
const EXEC_FAILED: c_int = 127;

/// Everything that the child needs, prepared beforehand because the child must not allocate.
struct Plan {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    folder: Option<CString>,
    /// For stdin, stdout and stderr. Each is above 2, as std opens those at start if they are closed.
    descriptors: [RawFd; 3],
    parent: Pid,
    errno: AtomicI32,
}

/// Starts `command` in a process group of its own. The kernel kills it when this thread ends.
/// Its program is a path, and its environment is only what was set on it.
pub fn tied_to_this_thread(command: &Command, input: BorrowedFd, output: BorrowedFd) -> io::Result<Pid> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let arguments = [command.get_program()].into_iter().chain(command.get_args());
    let arguments: Vec<CString> = arguments.map(text).collect::<Result<_, _>>()?;
    let variables = command.get_envs().filter_map(|(name, value)| Some([name, value?].join(OsStr::new("="))));
    let variables: Vec<CString> = variables.map(|variable| text(&variable)).collect::<Result<_, _>>()?;
    let pointers = |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    let plan = Plan {
        arguments: pointers(&arguments),
        environment: pointers(&variables),
        folder: command.get_current_dir().map(|folder| text(folder.as_os_str())).transpose()?,
        descriptors: [input, output, output].map(|descriptor| descriptor.as_raw_fd()),
        parent: process::getpid(),
        errno: AtomicI32::new(0),
    };

    // `u128` gives the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each signal set is filled before it is read. `CLONE_VFORK` holds this thread until the
    // child has called `exec` or ended, so the plan and the stack outlive their use. Signals are
    // blocked, so no handler of this process runs in the child.
    let (pid, error) = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let top = stack.as_mut_ptr_range().end.cast();
        let pid = libc::clone(child, top, flags, (&raw const plan).cast_mut().cast());
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        (pid, error)
    };
    let pid = Pid::from_raw(pid.max(0)).ok_or(error)?;
    match plan.errno.load(SeqCst) {
        0 => Ok(pid),
        errno => {
            let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
            Err(io::Error::from_raw_os_error(errno))
        }
    }
}

/// The child's entry point. It runs in the parent's memory, so it does nothing but make system calls.
extern "C" fn child(plan: *mut c_void) -> c_int {
    // SAFETY: the argument is the plan, which the waiting parent keeps alive.
    let plan = unsafe { &*plan.cast::<Plan>() };
    restore_signals();
    // SAFETY: the plan's strings end in NUL and its lists in a null pointer. The descriptors are this
    // process's own copies.
    unsafe {
        let is_ready = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) == 0
            && process::getppid() == Some(plan.parent)
            && libc::setpgid(0, 0) == 0
            && (0..).zip(plan.descriptors).all(|(to, from)| libc::dup2(from, to) == to)
            && plan.folder.as_ref().is_none_or(|folder| libc::chdir(folder.as_ptr()) == 0);
        if is_ready {
            libc::execve(*plan.arguments.as_ptr(), plan.arguments.as_ptr(), plan.environment.as_ptr());
        }
    }
    let errno = io::Error::last_os_error().raw_os_error().filter(|&errno| errno != 0);
    plan.errno.store(errno.unwrap_or(libc::ECHILD), SeqCst);
    EXEC_FAILED
}

/// Resets signals as `Command` does: none is blocked or handled, and `SIGPIPE` is no longer ignored.
fn restore_signals() {
    // SAFETY: zeros are a valid `sigaction` and an empty set. Without `CLONE_SIGHAND` the child has
    // its own table of handlers, so the parent's stay as they are.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        for signal in 1..=libc::SIGRTMAX() {
            let mut old = default;
            libc::sigaction(signal, ptr::null(), &mut old);
            if signal == libc::SIGPIPE || ![libc::SIG_DFL, libc::SIG_IGN].contains(&old.sa_sigaction) {
                libc::sigaction(signal, &default, ptr::null_mut());
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &default.sa_mask, ptr::null_mut());
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsFd;

    use super::*;

    fn output(command: &Command) -> io::Result<String> {
        let (reader, writer) = io::pipe()?;
        let pid = tied_to_this_thread(command, File::open("/dev/null")?.as_fd(), writer.as_fd())?;
        drop(writer);
        let text = io::read_to_string(reader);
        process::waitpid(Some(pid), WaitOptions::empty())?;
        text
    }

    #[test]
    fn the_child_starts_as_it_would_from_command() {
        let script =
            "pwd; echo \"$SET ${HOME-unset} $0\" >&2; cat; exec grep -E '^Sig(Blk|Ign)' /proc/self/status";
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("exec 2>&1; {script}"), "a b"]).current_dir("/proc");
        command.env_clear().env("SET", "é=1");
        let ours = output(&command).unwrap();
        assert!(ours.starts_with("/proc\né=1 unset a b\nSigBlk:"), "{ours}");
        // SAFETY: the closure does nothing. It makes `Command` fork, as glibc's `posix_spawn` ignores two
        // more signals.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(())) };
        assert_eq!(ours.as_bytes(), command.output().unwrap().stdout);
    }

    #[test]
    fn a_missing_program_or_folder_is_an_error() {
        for command in [&Command::new("/no/such/program"), Command::new("/bin/sh").current_dir("/no/such")] {
            assert_eq!(output(command).unwrap_err().kind(), io::ErrorKind::NotFound);
        }
    }
}
