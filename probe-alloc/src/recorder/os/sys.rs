//! The few system calls that the recorder makes. They bypass libc, so they leave `errno` alone, are not
//! cancellation points, and reach no wrapper that the program or a sanitizer has put in between.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Duration;

use crate::recorder::arch::{self, Syscall};

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    safe fn __errno_location() -> *mut c_int;
    pub safe fn pthread_self() -> usize;
    safe fn pthread_atfork(before: Callback, in_parent: Callback, in_child: Callback) -> c_int;
    pub fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn pthread_key_create(key: *mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

type Callback = extern "C" fn();

/// Has libc call `handler` in the child of every `fork`. Registering it may allocate.
pub fn run_in_forked_child(handler: Callback) {
    extern "C" fn nothing() {}
    pthread_atfork(nothing, nothing, handler);
}

/// The smallest page of any kernel.
pub const PAGE_BYTES: u64 = 4096;
pub const AT_FDCWD: usize = -100_isize as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(isize);

impl Errno {
    const FAULT: Self = Self(14);
    const TIMED_OUT: Self = Self(110);
}

/// # Safety
/// The arguments must be valid for that system call, and its effect must not break memory that is in use.
#[inline(always)]
pub unsafe fn call<const N: usize>(call: Syscall, arguments: [usize; N]) -> Result<usize, Errno> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the arguments are valid for the call, and the kernel ignores the zeros that pad them.
    match unsafe { arch::syscall(call, all) } {
        error @ -4095..0 => Err(Errno(-error)),
        result => Ok(result as usize),
    }
}

/// The entries of the auxiliary vector, which the kernel gives to a program as it starts.
#[derive(Clone, Copy)]
pub enum Auxiliary {
    ProgramHeaders = 3,
    PageBytes = 6,
    /// The address of some random bytes, which lie above the main thread's outermost frame.
    Random = 25,
    /// The path that was given to `exec`.
    ExecPath = 31,
}

pub fn auxiliary(kind: Auxiliary) -> Option<u64> {
    Some(keeping_errno(|| getauxval(kind as c_ulong))).filter(|&value| value != 0)
}

/// The path that was given to `exec` to start this program.
pub fn exec_path() -> Option<&'static CStr> {
    // SAFETY: the kernel put this C string at the top of the main thread's stack, where it stays.
    auxiliary(Auxiliary::ExecPath).map(|path| unsafe { CStr::from_ptr(path as *const _) })
}

/// The address that the rest of the program gets for a symbol, or null. The lookup may allocate.
pub fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: a null handle is `RTLD_DEFAULT`, and `name` is a C string.
    unsafe { dlsym(null_mut(), name.as_ptr()) }
}

pub fn process_id() -> u32 {
    // SAFETY: `getpid` takes no arguments.
    unsafe { call(Syscall::GETPID, []) }.unwrap_or_default() as u32
}

pub fn thread_id() -> u32 {
    // SAFETY: `gettid` takes no arguments.
    unsafe { call(Syscall::GETTID, []) }.unwrap_or_default() as u32
}

/// The kernel's name for a thread, padded with zeros.
pub type ShortName = [u8; 16];

pub fn thread_name() -> ShortName {
    const PR_GET_NAME: usize = 16;
    let mut name = ShortName::default();
    // SAFETY: the call writes at most 16 bytes.
    let _ = unsafe { call(Syscall::PRCTL, [PR_GET_NAME, name.as_mut_ptr() as usize]) };
    name
}

pub fn environment(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `getenv` returns null or a C string, which libc never frees.
    unsafe { NonNull::new(getenv(name.as_ptr()).cast_mut()).map(|value| CStr::from_ptr(value.as_ptr())) }
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let arguments = [AT_FDCWD, path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the call writes at most `buffer.len()` bytes.
    buffer.get(..unsafe { call(Syscall::READLINKAT, arguments) }.ok()?)
}

/// Runs `work`, which calls libc, and leaves `errno` as it was.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: `errno` is this thread's own.
    unsafe {
        let errno = *__errno_location();
        let result = work();
        *__errno_location() = errno;
        result
    }
}

/// Gives the result of a system call as libc's function would: on failure that is -1, with `errno` set.
#[allow(dead_code, reason = "only the shim stands in for libc before it can call libc")]
pub fn as_from_libc(result: Result<usize, Errno>) -> usize {
    result.unwrap_or_else(|Errno(number)| {
        // SAFETY: `errno` is this thread's own.
        unsafe { *__errno_location() = number as c_int };
        usize::MAX
    })
}

const SIGNAL_MASK_BYTES: usize = 8;

pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    const SIG_SETMASK: usize = 2;
    let set_mask = |mask: u64| {
        let mut before = 0_u64;
        let arguments = [SIG_SETMASK, &raw const mask as usize, &raw mut before as usize, SIGNAL_MASK_BYTES];
        // SAFETY: both masks have the stated size.
        let _ = unsafe { call(Syscall::SIGPROCMASK, arguments) };
        before
    };
    let before = set_mask(u64::MAX);
    let result = work();
    set_mask(before);
    result
}

/// Whether the word at `address` can be read. This calls `sigprocmask` with an invalid operation: the kernel
/// reads the mask first, so only an unreadable address gives `EFAULT`. Sandboxes allow that call.
pub fn is_readable(address: u64) -> bool {
    const NO_SUCH_OPERATION: usize = usize::MAX;
    // SAFETY: the call fails either way, and changes nothing.
    let result =
        unsafe { call(Syscall::SIGPROCMASK, [NO_SUCH_OPERATION, address as usize, 0, SIGNAL_MASK_BYTES]) };
    result.is_err_and(|error| error != Errno::FAULT)
}

/// A `struct timespec`.
pub fn timespec(time: Duration) -> [u64; 2] {
    [time.as_secs(), time.subsec_nanos().into()]
}

pub const CLOCK_REALTIME: i32 = 0;

/// Reads a clock, or returns `None` if there is no such clock.
pub fn time(clock: i32) -> Option<Duration> {
    let mut time = [0_u64; 2];
    // SAFETY: the call writes one `timespec`.
    unsafe { call(Syscall::CLOCK_GETTIME, [clock as usize, time.as_mut_ptr() as usize]) }.ok()?;
    Some(Duration::new(time[0], time[1] as u32))
}

/// Sleeps while `word` is `value`, until any process wakes it. Returns false if `limit` ran out.
pub fn futex_wait(word: &AtomicU32, value: u32, limit: Duration) -> bool {
    const FUTEX_WAIT: usize = 0;
    let limit = timespec(limit);
    let arguments = [word.as_ptr() as usize, FUTEX_WAIT, value as usize, limit.as_ptr() as usize];
    // SAFETY: both pointers are valid for the call.
    unsafe { call(Syscall::FUTEX, arguments) != Err(Errno::TIMED_OUT) }
}

pub fn futex_wake_one(word: &AtomicU32) {
    const FUTEX_WAKE: usize = 1;
    // SAFETY: the pointer is valid for the call.
    let _ = unsafe { call(Syscall::FUTEX, [word.as_ptr() as usize, FUTEX_WAKE, 1]) };
}

pub const PROT_READ: usize = 1;
pub const PROT_READ_WRITE: usize = 3;
const MAP_SHARED: usize = 0x1;
const MAP_PRIVATE: usize = 0x2;
pub const MAP_FIXED: usize = 0x10;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const MAP_NORESERVE: usize = 0x4000;
const MAP_POPULATE: usize = 0x8000;

#[derive(Clone, Copy)]
pub enum Advice {
    /// The child of a `fork` does not get the mapping.
    NotForChildren = 10,
    NoHugePages = 15,
    LeaveOutOfCoreDumps = 16,
    /// The child of a `fork` finds the memory zeroed.
    WipeOnFork = 18,
}

/// A kernel that does not know the advice ignores it.
///
/// # Safety
/// The range must be a new mapping that only the caller knows of.
pub unsafe fn advise(at: NonNull<u8>, length: usize, advice: Advice) {
    // SAFETY: the advice affects only this mapping, whose owner has asked for it.
    let _ = unsafe { call(Syscall::MADVISE, [at.as_ptr() as usize, length, advice as usize]) };
}

/// Whether the process has a limit on its address space or on its data, as `ulimit -v` and `ulimit -d` set.
pub fn has_address_limit() -> bool {
    const RLIMIT_DATA: usize = 2;
    const RLIMIT_AS: usize = 9;
    [RLIMIT_DATA, RLIMIT_AS].into_iter().any(|resource| {
        let mut limits = [u64::MAX; 2];
        // SAFETY: the call writes one `struct rlimit`, and sets no limit.
        let _ = unsafe { call(Syscall::PRLIMIT, [0, resource, 0, limits.as_mut_ptr() as usize]) };
        limits[0] != u64::MAX
    })
}

/// Maps the first `length` bytes of a shared file once more, given a mapping of its start.
///
/// # Safety
/// `start` must be the start of a shared mapping.
pub unsafe fn map_again(start: NonNull<u8>, length: usize) -> Option<NonNull<u8>> {
    const MREMAP_MAYMOVE: usize = 1;
    // SAFETY: with an old length of 0 the call leaves that mapping as it is, and nothing knows of the new one.
    unsafe {
        let at = call(Syscall::MREMAP, [start.as_ptr() as usize, 0, length, MREMAP_MAYMOVE]).ok()?;
        NonNull::new(at as *mut u8).inspect(|&at| advise(at, length, Advice::NotForChildren))
    }
}

/// Maps memory for the recorder's own use. It reserves no swap and is left out of core dumps, and by those two
/// marks in `smaps` the collector tells it from the program's.
fn map_own(length: usize, flags: usize) -> Option<NonNull<u8>> {
    // SAFETY: neither caller passes `MAP_FIXED`, and nothing else knows of the new mapping yet.
    unsafe {
        map_at(0, length, PROT_READ_WRITE, MAP_NORESERVE | flags)
            .inspect(|&at| advise(at, length, Advice::LeaveOutOfCoreDumps))
    }
}

/// Maps zeroed private memory, which costs nothing until it is touched.
pub fn map(length: usize) -> Option<NonNull<u8>> {
    map_own(length, 0)
}

/// Like [`map`], for memory that will all be used. A page that is read and then written would fault twice.
pub fn map_populated(length: usize) -> Option<NonNull<u8>> {
    map_own(length, MAP_POPULATE)
}

/// Maps zeroed private memory. `address` is only a hint, unless `flags` say otherwise.
///
/// # Safety
/// With [`MAP_FIXED`] the mapping replaces whatever is in its range, so nothing may still use that.
pub unsafe fn map_at(address: usize, length: usize, access: usize, flags: usize) -> Option<NonNull<u8>> {
    let arguments = [address, length, access, MAP_PRIVATE | MAP_ANONYMOUS | flags, usize::MAX, 0];
    // SAFETY: the mapping goes where nothing is mapped, or replaces memory that is no longer used.
    NonNull::new(unsafe { call(Syscall::MMAP, arguments) }.ok()? as *mut u8)
}

/// Points `link` to `length` new zeroed bytes, unless another thread sets it first.
#[cold]
pub fn map_once<T>(link: &AtomicPtr<T>, length: usize, advice: Advice) -> Option<()> {
    let new = map_advised(length, advice)?;
    if link.compare_exchange(null_mut(), new.as_ptr().cast(), AcqRel, Acquire).is_err() {
        // SAFETY: the mapping was made just above, and no other thread has seen it.
        unsafe { unmap(new, length) };
    }
    Some(())
}

/// Like [`map`], with advice.
pub fn map_advised(length: usize, advice: Advice) -> Option<NonNull<u8>> {
    // SAFETY: the mapping was made just now, and nothing else knows of it.
    map(length).inspect(|&at| unsafe { advise(at, length, advice) })
}

/// # Safety
/// The range must be a whole mapping that this module made, and nothing may use it any more.
pub unsafe fn unmap(at: NonNull<u8>, length: usize) {
    // SAFETY: the range is a mapping of the recorder's own, which is no longer used.
    let _ = unsafe { call(Syscall::MUNMAP, [at.as_ptr() as usize, length]) };
}

#[derive(Clone, Copy)]
pub enum Access {
    Read = 0,
    ReadWrite = 2,
}

pub struct File(usize);

impl File {
    pub fn open(path: &CStr, access: Access) -> Option<Self> {
        const O_NOCTTY: usize = 0o400;
        const O_NONBLOCK: usize = 0o4000;
        const O_CLOEXEC: usize = 0o2_000_000;
        let flags = access as usize | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
        // SAFETY: `path` is a C string.
        unsafe { call(Syscall::OPENAT, [AT_FDCWD, path.as_ptr() as usize, flags]) }.ok().map(Self)
    }

    /// Makes a file of `length` zeros in memory.
    pub fn in_memory(name: &CStr, length: usize) -> Option<Self> {
        /// `MFD_CLOEXEC` and `MFD_ALLOW_SEALING`.
        const FLAGS: usize = 1 | 2;
        // SAFETY: `name` is a C string, and neither call touches any other memory.
        unsafe {
            let file = Self(call(Syscall::MEMFD_CREATE, [name.as_ptr() as usize, FLAGS]).ok()?);
            call(Syscall::FTRUNCATE, [file.0, length]).ok().map(|_| file)
        }
    }

    /// Leaves the closing to the caller.
    pub fn into_descriptor(self) -> c_int {
        std::mem::ManuallyDrop::new(self).0 as c_int
    }

    /// The number of bytes read, or `None` at the end or on an error.
    pub fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        // SAFETY: the call writes at most `buffer.len()` bytes.
        let count = unsafe { call(Syscall::READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) };
        count.ok().filter(|&count| count > 0)
    }

    pub fn word_at(&self, offset: usize) -> Option<u64> {
        let mut word = 0_u64;
        // SAFETY: the call writes at most one word.
        let count =
            unsafe { call(Syscall::PREAD, [self.0, &raw mut word as usize, size_of::<u64>(), offset]) };
        (count == Ok(size_of::<u64>())).then_some(word)
    }

    pub fn set_word_at(&self, offset: usize, word: u64) {
        // SAFETY: the call reads one word.
        let _ =
            unsafe { call(Syscall::PWRITE, [self.0, &raw const word as usize, size_of::<u64>(), offset]) };
    }

    pub fn length(&self) -> Option<usize> {
        const SEEK_END: usize = 2;
        // SAFETY: seeking touches no memory.
        unsafe { call(Syscall::LSEEK, [self.0, 0, SEEK_END]) }.ok()
    }

    /// Takes a shared lock on one byte. It lasts until this file is closed and no longer mapped.
    pub fn lock_byte(&self, offset: u64) -> bool {
        const F_OFD_SETLK: usize = 37;
        // A `struct flock`. Its first word, all zeros, is `F_RDLCK` and `SEEK_SET`.
        let lock = [0, offset, 1, 0];
        // SAFETY: `lock` has the layout that the call reads.
        unsafe { call(Syscall::FCNTL, [self.0, F_OFD_SETLK, lock.as_ptr() as usize]) }.is_ok()
    }

    /// Maps the whole file for reading, and returns the mapping with its length.
    #[allow(dead_code, reason = "only the shim reads symbol tables")]
    pub fn map_to_read(&self) -> Option<(NonNull<u8>, usize)> {
        let length = self.length()?;
        // SAFETY: the kernel chooses the address, so the mapping replaces no other.
        let map = |kind| unsafe { call(Syscall::MMAP, [0, length, PROT_READ, kind, self.0, 0]) };
        // The kernel would put attached probes into a private mapping too, and raise their semaphores for good.
        let at = map(MAP_SHARED).or_else(|_| map(MAP_PRIVATE)).ok()?;
        Some((NonNull::new(at as *mut u8)?, length))
    }

    /// Maps the first `length` bytes, in place of `earlier` if that is given.
    ///
    /// # Safety
    /// `earlier` is a mapping of the same bytes of the same file.
    pub unsafe fn map_shared(&self, length: usize, earlier: Option<NonNull<u8>>) -> Option<NonNull<u8>> {
        let (at, flags) =
            earlier.map_or((0, MAP_SHARED), |at| (at.as_ptr() as usize, MAP_SHARED | MAP_FIXED));
        // SAFETY: the mapping goes where nothing is mapped, or replaces one with the same contents.
        unsafe {
            let at = call(Syscall::MMAP, [at, length, PROT_READ_WRITE, flags, self.0, 0]).ok()?;
            NonNull::new(at as *mut u8).inspect(|&at| advise(at, length, Advice::LeaveOutOfCoreDumps))
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        let _ = unsafe { call(Syscall::CLOSE, [self.0]) };
    }
}
