//! Waits before `main`, and forks a process for each test. A binary is then loaded, relocated and searched for
//! its allocator once, and not once for each of its tests.
//!
//! A child looks as if it had been started by `exec`: the collector is its parent, and it has its own arguments,
//! in `/proc/self/cmdline` too. The collector uses this only for a binary in which no code of the program's own
//! has run by now.

use std::ffi::CStr;

use crate::environment;
use crate::recorder::arch::Syscall;
use crate::recorder::os::sys::{self, AT_FDCWD, Access, File};
use crate::recorder::wire::fork_server::{ARGUMENT, MAX_REQUEST_BYTES};
use crate::recorder::wire::shared::ENVIRONMENT;

const STDIN: usize = 0;
const STDOUT: usize = 1;
const STDERR: usize = 2;
/// The status of a child that could not be set up, as of a program that a shell cannot run.
const NOT_STARTED: usize = 127;

/// A `struct prctl_mm_map`: where the kernel takes a process's parts to be.
#[repr(C)]
struct Layout {
    code_and_data: [usize; 4],
    heap: [usize; 2],
    stack: usize,
    arguments: [usize; 2],
    environment: [usize; 2],
    auxiliary_vector: usize,
    auxiliary_bytes: u32,
    executable: i32,
}

impl Layout {
    fn own() -> Option<Self> {
        let mut stat = [0; 1024];
        let length = File::open(c"/proc/self/stat", Access::Read)?.read(&mut stat)?;
        let after_name = str::from_utf8(stat[..length].rsplit(|&byte| byte == b')').next()?).ok()?;
        // The fields are numbered as in `proc_pid_stat(5)`, where the name is the second.
        let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok();
        // SAFETY: with 0, `brk` only reports the end of the heap.
        let heap_end = unsafe { sys::call(Syscall::BRK, [0]) }.ok()?;
        Some(Self {
            code_and_data: [field(26)?, field(27)?, field(45)?, field(46)?],
            heap: [field(47)?, heap_end],
            stack: field(28)?,
            arguments: [field(48)?, field(49)?],
            environment: [field(50)?, field(51)?],
            auxiliary_vector: 0,
            auxiliary_bytes: 0,
            executable: -1,
        })
    }

    fn tell_kernel(&self) -> Option<()> {
        const PR_SET_MM: usize = 35;
        const PR_SET_MM_MAP: usize = 14;
        let arguments = [PR_SET_MM, PR_SET_MM_MAP, std::ptr::from_ref(self) as usize, size_of::<Self>()];
        // SAFETY: the call reads one layout, and that changes at most what `/proc` shows as the arguments.
        unsafe { sys::call(Syscall::PRCTL, arguments) }.ok().map(drop)
    }
}

/// What libc's `fork` would renew for the thread. That function cannot give a child another parent.
#[derive(Default)]
struct ThreadState {
    /// Where libc keeps the thread's id.
    id_address: usize,
    robust_list: [usize; 2],
}

impl ThreadState {
    fn own() -> Option<Self> {
        const PR_GET_TID_ADDRESS: usize = 40;
        let mut state = Self::default();
        let [head, length] = state.robust_list.each_mut().map(|word| std::ptr::from_mut(word) as usize);
        // SAFETY: each call writes one word to each address.
        unsafe {
            sys::call(Syscall::GET_ROBUST_LIST, [0, head, length]).ok()?;
            sys::call(Syscall::PRCTL, [PR_GET_TID_ADDRESS, &raw mut state.id_address as usize]).ok()?;
        }
        (state.id_address != 0).then_some(state)
    }

    /// Forks a sibling of this process. Returns its id, or 0 in the sibling.
    fn fork(&self) -> Option<usize> {
        const SIGCHLD: usize = 17;
        const CLONE_PARENT: usize = 0x8000;
        const CLONE_CHILD_CLEARTID: usize = 0x20_0000;
        const CLONE_CHILD_SETTID: usize = 0x100_0000;
        let flags = SIGCHLD | CLONE_PARENT | CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID;
        // SAFETY: the process has one thread. x86-64 takes the address of the child's id as the fourth argument
        // and AArch64 as the fifth, and each ignores the other without `CLONE_SETTLS`.
        let child =
            unsafe { sys::call(Syscall::CLONE, [flags, 0, 0, self.id_address, self.id_address]) }.ok()?;
        if child == 0 {
            // SAFETY: the list is libc's own for this thread, and it is still empty.
            let _ = unsafe { sys::call(Syscall::SET_ROBUST_LIST, self.robust_list) };
        }
        Some(child)
    }
}

fn exit(status: usize) -> ! {
    loop {
        // SAFETY: ending the process breaks nothing that is used afterwards.
        let _ = unsafe { sys::call(Syscall::EXIT_GROUP, [status]) };
    }
}

fn answer(process: usize) {
    let bytes = (process as i32).to_ne_bytes();
    // SAFETY: the call reads `bytes`.
    let _ = unsafe { sys::call(Syscall::WRITE, [STDOUT, bytes.as_ptr() as usize, bytes.len()]) };
}

/// Opens `path` in the place of each of `descriptors`.
fn redirect(path: &CStr, flags: usize, descriptors: &[usize]) -> Option<()> {
    // SAFETY: `path` is a C string, and nothing in the process holds the descriptors that are replaced.
    unsafe {
        let opened = sys::call(Syscall::OPENAT, [AT_FDCWD, path.as_ptr() as usize, flags]).ok()?;
        descriptors.iter().try_for_each(|&to| sys::call(Syscall::DUP3, [opened, to, 0]).map(drop)).ok()?;
        sys::call(Syscall::CLOSE, [opened]).ok().map(drop)
    }
}

/// Puts `path`, which ends with its zero, in the place of the server's longer one. The start of the environment
/// moves up to close the gap, and the rest stays where libc and the loader have found it.
fn set_shared_file(path: &[u8], layout: &mut Layout) -> Option<()> {
    let old = environment::own(ENVIRONMENT)?;
    let gap = (old.count_bytes() + 1).checked_sub(path.len())?;
    let (start, value) = (layout.environment[0] as *mut u8, old.as_ptr().cast_mut().cast::<u8>());
    // SAFETY: the variables lie one after another from `start`, in the order of their list, which ends with a
    // null pointer. Nothing else reads them meanwhile.
    unsafe {
        start.add(gap).copy_from(start, value.offset_from_unsigned(start));
        value.add(gap).copy_from(path.as_ptr(), path.len());
        let mut entry = environment::list().cast_mut().cast::<*mut u8>();
        while (start..value).contains(&*entry) {
            (*entry, entry) = ((*entry).add(gap), entry.add(1));
        }
    }
    layout.environment[0] += gap;
    Some(())
}

/// Makes a new child the test that `request` describes. `arguments` are the process's, after its name.
fn become_test(request: &[u8], arguments: &mut [*mut u8], mut layout: Layout, parent: usize) -> Option<()> {
    const O_RDONLY: usize = 0;
    const O_WRONLY: usize = 1;
    const PR_SET_PDEATHSIG: usize = 1;
    const SIGKILL: usize = 9;
    // SAFETY: these calls touch no memory.
    unsafe {
        sys::call(Syscall::PRCTL, [PR_SET_PDEATHSIG, SIGKILL]).ok()?;
        (sys::call(Syscall::GETPPID, []) == Ok(parent)).then_some(())?;
        sys::call(Syscall::SETPGID, [0, 0]).ok()?;
    }
    let mut texts = request.split_inclusive(|&byte| byte == 0);
    redirect(c"/dev/null", O_RDONLY, &[STDIN])?;
    redirect(CStr::from_bytes_with_nul(texts.next()?).ok()?, O_WRONLY, &[STDOUT, STDERR])?;
    set_shared_file(texts.next()?, &mut layout)?;

    let mut end = *arguments.first()?;
    for (argument, text) in arguments.iter_mut().zip(texts) {
        // SAFETY: the server's own arguments lie one after another from the first, and are longer than a request.
        unsafe {
            end.copy_from(text.as_ptr(), text.len());
            (*argument, end) = (end, end.add(text.len()));
        }
    }
    layout.arguments[1] = end as usize;
    layout.tell_kernel()
}

/// If this process was started as a server, this returns only in its children.
///
/// # Safety
/// The program must not have read its arguments yet, nor started a thread.
pub unsafe fn serve() {
    // SAFETY: nothing else uses the list of arguments yet.
    let [_, arguments @ ..] = (unsafe { environment::arguments() }) else { return };
    // SAFETY: each argument is a C string.
    let last = arguments.last().map(|&last| unsafe { CStr::from_ptr(last.cast()) }.to_bytes());
    if !last.is_some_and(|last| last.len() >= MAX_REQUEST_BYTES && last.starts_with(ARGUMENT.as_bytes())) {
        return;
    }
    // A kernel that lacks one of these calls has no server, and the collector starts each test by itself.
    let layout = Layout::own().filter(|layout| layout.tell_kernel().is_some());
    // SAFETY: `getppid` takes no arguments.
    let parent = unsafe { sys::call(Syscall::GETPPID, []) }.ok();
    let (Some(layout), Some(thread), Some(parent)) = (layout, ThreadState::own(), parent) else {
        exit(NOT_STARTED)
    };
    // SAFETY: the program has not started a thread. Each child then finds the path without reading `/proc`.
    unsafe { crate::recorder::os::modules::save_executable_path() };
    answer(sys::process_id() as usize);
    let mut request = [0; MAX_REQUEST_BYTES];
    loop {
        // SAFETY: the call writes at most `request.len()` bytes.
        let read = unsafe { sys::call(Syscall::READ, [STDIN, request.as_mut_ptr() as usize, request.len()]) };
        let Ok(length @ 1..) = read else { exit(0) };
        match thread.fork() {
            Some(0) => {
                crate::recorder::process::wipe();
                return become_test(&request[..length], arguments, layout, parent)
                    .unwrap_or_else(|| exit(NOT_STARTED));
            }
            child => answer(child.unwrap_or(0)),
        }
    }
}
