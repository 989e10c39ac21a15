//! The few system calls that the core makes. Those that libc makes cancellation points go through
//! `syscall`, since a thread must not be cancelled inside `malloc`.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::ptr::{NonNull, null_mut};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn mmap(
        at: *mut c_void,
        length: usize,
        access: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, length: usize) -> c_int;
    fn madvise(at: *mut c_void, length: usize, advice: c_int) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn __errno_location() -> *mut c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn getauxval(kind: c_ulong) -> c_ulong;
    pub fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn pthread_key_create(key: *mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

const fn number(x86_64: c_long, aarch64: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

const READ: c_long = number(0, 63);
const CLOSE: c_long = number(3, 57);
const LSEEK: c_long = number(8, 62);
const SIGPROCMASK: c_long = number(14, 135);
const NANOSLEEP: c_long = number(35, 101);
const GETTID: c_long = number(186, 178);
const OPENAT: c_long = number(257, 56);
const READLINKAT: c_long = number(267, 78);
const FACCESSAT: c_long = number(269, 48);
const AT_FDCWD: c_long = -100;
const ENOENT: c_int = 2;

/// A relaxed atomic load. As assembly it is one instruction in a debug build too, and sanitizers
/// do not object when the word belongs to another function's frame.
///
/// # Safety
/// `address` is that of a readable, aligned word.
#[inline(always)]
pub unsafe fn read_word(address: u64) -> u64 {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, [{}]", lateout(reg) value, in(reg) address, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [{}]", lateout(reg) value, in(reg) address, options(readonly, nostack, preserves_flags));
    }
    value
}

/// Starts to fetch a cache line. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect but on timing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

pub fn thread_id() -> u32 {
    // SAFETY: `gettid` takes no arguments.
    unsafe { syscall(GETTID) as u32 }
}

/// The kernel's name for this thread, padded with zeros.
pub fn thread_name() -> [u8; 16] {
    const PR_GET_NAME: c_int = 16;
    let mut name = [0; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { prctl(PR_GET_NAME, name.as_mut_ptr()) };
    name
}

pub fn environment(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `getenv` returns null or a C string, which libc never frees.
    unsafe { NonNull::new(getenv(name.as_ptr()).cast_mut()).map(|value| CStr::from_ptr(value.as_ptr())) }
}

pub fn sleep_microseconds(microseconds: i64) {
    let time = [0, microseconds * 1000];
    // SAFETY: `time` has the layout of a `timespec`.
    unsafe { syscall(NANOSLEEP, time.as_ptr(), 0_usize) };
}

pub fn is_missing(path: &CStr) -> bool {
    // SAFETY: `path` is a C string, and `errno` is this thread's own.
    unsafe { syscall(FACCESSAT, AT_FDCWD, path.as_ptr(), 0_usize) != 0 && *__errno_location() == ENOENT }
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    // SAFETY: the call writes at most `buffer.len()` bytes.
    let length = unsafe { syscall(READLINKAT, AT_FDCWD, path.as_ptr(), buffer.as_mut_ptr(), buffer.len()) };
    buffer.get(..length as usize).unwrap_or_default()
}

/// Runs `work` with signals held back, and leaves `errno` as it was.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    const SIG_SETMASK: usize = 2;
    let (all, mut before) = (u64::MAX, 0_u64);
    // SAFETY: the masks are 8 bytes, as stated, and `errno` is this thread's own.
    unsafe {
        let errno = *__errno_location();
        syscall(SIGPROCMASK, SIG_SETMASK, &raw const all, &raw mut before, 8_usize);
        let result = work();
        syscall(SIGPROCMASK, SIG_SETMASK, &raw const before, 0_usize, 8_usize);
        *__errno_location() = errno;
        result
    }
}

fn map_raw(length: usize, flags: c_int, fd: c_int) -> Option<NonNull<u8>> {
    const READ_WRITE: c_int = 3;
    // SAFETY: a mapping at an address of the kernel's choice disturbs no other memory.
    let at = unsafe { mmap(null_mut(), length, READ_WRITE, flags, fd, 0) };
    NonNull::new(at.cast()).filter(|_| at as isize != -1)
}

/// Zeroed private memory, which costs nothing until it is touched.
pub fn map(length: usize) -> Option<NonNull<u8>> {
    const PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x4022;
    map_raw(length, PRIVATE_ANONYMOUS_NORESERVE, -1)
}

/// Like [`map`], for memory of which little is touched: it never gets huge pages.
pub fn map_sparse(length: usize) -> Option<NonNull<u8>> {
    const MADV_NOHUGEPAGE: c_int = 15;
    // SAFETY: the advice concerns only the new mapping.
    map(length).inspect(|at| _ = unsafe { madvise(at.as_ptr().cast(), length, MADV_NOHUGEPAGE) })
}

/// Like [`map`], but the child of a `fork` finds it zeroed again.
pub fn map_wiped_on_fork(length: usize) -> Option<NonNull<u8>> {
    const MADV_WIPEONFORK: c_int = 18;
    // SAFETY: the advice concerns only the new mapping.
    map(length).filter(|at| unsafe { madvise(at.as_ptr().cast(), length, MADV_WIPEONFORK) } == 0)
}

/// # Safety
/// `at` and `length` are those of a mapping made here, which nothing uses any more.
pub unsafe fn unmap(at: NonNull<u8>, length: usize) {
    // SAFETY: the caller's promise.
    unsafe { munmap(at.as_ptr().cast(), length) };
}

pub struct File(c_long);

impl File {
    pub fn open(path: &CStr, writable: bool) -> Option<Self> {
        const O_CLOEXEC: usize = 0o2_000_000;
        const O_RDWR: usize = 2;
        // SAFETY: `path` is a C string.
        let fd = unsafe {
            syscall(OPENAT, AT_FDCWD, path.as_ptr(), O_CLOEXEC | if writable { O_RDWR } else { 0 })
        };
        (fd >= 0).then(|| Self(fd))
    }

    /// The number of bytes read: 0 at the end or on an error.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        // SAFETY: the call writes at most `buffer.len()` bytes.
        unsafe { syscall(READ, self.0, buffer.as_mut_ptr(), buffer.len()) }.max(0) as usize
    }

    /// Maps the whole file, and returns where and how many bytes.
    pub fn map_shared(&self) -> Option<(NonNull<u8>, usize)> {
        const SEEK_END: usize = 2;
        const MAP_SHARED: c_int = 1;
        // SAFETY: seeking touches no memory.
        let length = usize::try_from(unsafe { syscall(LSEEK, self.0, 0_usize, SEEK_END) }).ok()?;
        Some((map_raw(length, MAP_SHARED, self.0 as c_int)?, length))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { syscall(CLOSE, self.0) };
    }
}
