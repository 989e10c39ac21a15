//! Reports the start of other programs, and the end of this one. Each start is reported before it happens, so
//! that the collector also knows of a program that never reports itself.
//!
//! These run after `vfork` and in signal handlers, so they allocate nothing. libc's own functions
//! call each other directly, which is why each of them needs a stand-in.

use std::ffi::{CStr, c_int};

use crate::environment::{self, environ, texts};
use crate::host::Shim;
use crate::next::{Next, Pointer, Spawn, Text, Texts, stand_ins};
use crate::recorder::arch::{Syscall, call_with_argument_array};
use crate::recorder::os::sys;
use crate::recorder::transport::connection;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::wire::shared::ENVIRONMENT;
use crate::recorder::{builtin, mappings, process};
use crate::{footprint, mode, start, tls};

const SHELL: &CStr = c"/bin/sh";

/// Says whether a program that is given `environment` will find the shim. Where the path is there
/// and leads nowhere, as for another user, it is blanked out, or the loader would print an error.
///
/// # Safety
/// `environment` must be null or a list of C strings that ends with a null pointer.
unsafe fn launch_step(environment: Texts) -> Lifecycle {
    const R_OK: usize = 4;
    // SAFETY: `environment` is such a list, and lasts for this call.
    let value = |name| unsafe { environment::value(environment, name) }.map(CStr::to_bytes);
    let Some((shim, preloaded)) = start::own_path().zip(value(c"LD_PRELOAD")) else {
        return Lifecycle::LaunchingWithoutShim;
    };
    let Some(entry) = preloaded.split(|byte| b": ".contains(byte)).find(|&entry| entry == shim.to_bytes())
    else {
        return Lifecycle::LaunchingWithoutShim;
    };
    // SAFETY: the path is a C string. The entry holds the collector's process id, so it is no
    // constant of the program's, and can be written.
    unsafe {
        if sys::call(Syscall::FACCESSAT, [sys::AT_FDCWD, shim.as_ptr() as usize, R_OK]).is_err() {
            std::ptr::with_exposed_provenance_mut::<u8>(entry.as_ptr() as usize)
                .write_bytes(b':', entry.len());
            return Lifecycle::LaunchingOutOfReach;
        }
    }
    if value(ENVIRONMENT).is_some_and(connection::is_at) {
        Lifecycle::Launching
    } else {
        Lifecycle::LaunchingWithoutShim
    }
}

/// Reports a launch around `real`, which gives `None` if libc lacks the function.
///
/// # Safety
/// `path` must be null or a C string, and `environment` null or a list of C strings that ends with null.
unsafe fn launch<T>(
    path: Text,
    environment: Texts,
    real: impl FnOnce(&Next) -> Option<T>,
    has_failed: impl FnOnce(&T) -> bool,
) -> Option<T> {
    let next = start::next()?;
    // SAFETY: `path` is read only if it is not null, and `environment` is a list as `launch_step` requires.
    let (path, step) = unsafe {
        (path.as_ref().map_or(c"", |path| CStr::from_ptr(path)).to_bytes(), launch_step(environment))
    };
    builtin::report(tls::thread(), step, path);
    let result = real(next);
    if result.as_ref().is_none_or(has_failed) {
        builtin::report(tls::thread(), Lifecycle::LaunchFailed, path);
    }
    result
}

/// False for a child that has reported nothing, or that `vfork` has made.
fn is_own_process() -> bool {
    process::token().is_some() && process::current().0.pid() == sys::process_id()
}

/// # Safety
/// `path` must be null or a C string, and `environment` null or a list of C strings that ends with null.
unsafe fn exec(path: Text, environment: Texts, real: impl FnOnce(&Next) -> Option<c_int>) -> c_int {
    report_end();
    // SAFETY: `launch` has the same requirements of `path` and `environment` as this function.
    let result = unsafe { launch(path, environment, real, |_| true) };
    if is_own_process() {
        builtin::report(tls::thread(), Lifecycle::WillReportEnd, &[]);
    }
    result.unwrap_or(-1)
}

/// # Safety
/// The arguments must be valid for `execve`.
unsafe fn exec_path(path: Text, arguments: Texts, environment: Texts) -> c_int {
    // SAFETY: `execve` takes a C string and two lists that end with null, which is also what `exec` requires.
    unsafe { exec(path, environment, |next| Some(next.execve?(path, arguments, environment))) }
}

/// # Safety
/// The arguments must be valid for `execvpe`.
unsafe fn exec_name(name: Text, arguments: Texts, environment: Texts) -> c_int {
    // SAFETY: `execvpe` takes a C string and two lists that end with null, which is also what `exec`
    // requires.
    unsafe { exec(name, environment, |next| Some(next.execvpe?(name, arguments, environment))) }
}

stand_ins! {
    fn execve(path: Text, arguments: Texts, environment: Texts) -> c_int {
        exec_path(path, arguments, environment)
    }
    fn execv(path: Text, arguments: Texts) -> c_int {
        exec_path(path, arguments, environ)
    }
    fn execvpe(name: Text, arguments: Texts, environment: Texts) -> c_int {
        exec_name(name, arguments, environment)
    }
    fn execvp(name: Text, arguments: Texts) -> c_int {
        exec_name(name, arguments, environ)
    }
    fn execveat(folder: c_int, path: Text, arguments: Texts, environment: Texts, flags: c_int) -> c_int {
        exec(path, environment, |next| Some(next.execveat?(folder, path, arguments, environment, flags)))
    }
    fn fexecve(file: c_int, arguments: Texts, environment: Texts) -> c_int {
        exec(std::ptr::null(), environment, |next| Some(next.fexecve?(file, arguments, environment)))
    }
    fn posix_spawn(pid: Pointer, path: Text, actions: Pointer, settings: Pointer, arguments: Texts, environment: Texts) -> c_int {
        spawn(path, environment, |next| next.posix_spawn, |real| real(pid, path, actions, settings, arguments, environment))
    }
    fn posix_spawnp(pid: Pointer, name: Text, actions: Pointer, settings: Pointer, arguments: Texts, environment: Texts) -> c_int {
        spawn(name, environment, |next| next.posix_spawnp, |real| real(pid, name, actions, settings, arguments, environment))
    }
    fn system(command: Text) -> c_int {
        launch(SHELL.as_ptr(), environ, |next| Some(next.system?(command)), |&status| status == -1).unwrap_or(-1)
    }
    fn popen(command: Text, mode: Text) -> Pointer {
        launch(SHELL.as_ptr(), environ, |next| Some(next.popen?(command, mode)), |pipe| pipe.is_null()).unwrap_or_default()
    }
}

/// # Safety
/// `path` must be null or a C string, and `environment` null or a list of C strings that ends with null.
unsafe fn spawn(
    path: Text,
    environment: Texts,
    pick: fn(&Next) -> Option<Spawn>,
    call: impl FnOnce(Spawn) -> c_int,
) -> c_int {
    const ENOSYS: c_int = 38;
    // SAFETY: `launch` has the same requirements of `path` and `environment` as this function.
    unsafe { launch(path, environment, |next| pick(next).map(call), |&error| error != 0) }.unwrap_or(ENOSYS)
}

/// Defines a variadic function such as `execl`, which stable Rust cannot do directly.
macro_rules! with_list {
    ($name:ident, |$path:ident, $list:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() -> c_int {
            unsafe extern "C" fn with_array($path: Text, $list: Texts) -> c_int {
                // SAFETY: the program must pass a path and C strings up to a null pointer, as libc requires.
                unsafe { $body }
            }
            call_with_argument_array!(with_array)
        }
    };
}

with_list!(execl, |path, list| exec_path(path, list, environ));
with_list!(execlp, |name, list| exec_name(name, list, environ));
with_list!(execle, |path, list| exec_path(path, list, list.add(texts(list).count() + 1).read().cast()));

#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    exit_at_once(status)
}

#[unsafe(no_mangle)]
pub extern "C" fn _Exit(status: c_int) -> ! {
    exit_at_once(status)
}

fn exit_at_once(status: c_int) -> ! {
    mode::exiting_at_once();
    report_end();
    // SAFETY: `_exit` and `exit_group` take any status, and do not return.
    unsafe {
        if let Some(real) = start::next().and_then(|next| next.exit_at_once) {
            real(status);
        }
        loop {
            let _ = sys::call(Syscall::EXIT_GROUP, [status as usize]);
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCT: extern "C" fn() = report_end;

extern "C" fn report_end() {
    if is_own_process() {
        mappings::report_touches::<Shim>(tls::thread());
        builtin::report(tls::thread(), Lifecycle::Ending, &[]);
        footprint::ending();
    }
}
