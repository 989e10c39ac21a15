//! The recorder's state for each process. It lives in memory that the kernel zeroes at a fork, which is how a
//! child notices that it is one, however it was made.

use std::num::NonZeroU64;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

use super::os::elf::Elf;
use super::os::sys::{self, Advice};
use super::usdt::SEMAPHORES;
use super::wire::description::{Hook, mix};

/// Identifies one run of one program (its image) under one hook. When it changes, after a fork or when a
/// `LockedAllocator` takes over, each thread introduces itself again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token(NonZeroU64);

impl Token {
    fn new(image: u64, hook: Hook) -> Self {
        const IS_SET: NonZeroU64 = NonZeroU64::new(1 << 7).unwrap();
        Self(IS_SET | image << 8 | hook as u64)
    }

    /// Identifies the run of the program, whatever the hook.
    pub fn image(self) -> u64 {
        self.0.get() >> 8
    }
}

/// All zeros is a process that is not set up.
pub struct Process {
    token: AtomicU64,
    pid: AtomicU32,
    build_id: AtomicU64,
    /// How often each probe has fired.
    pub sequences: [AtomicU32; SEMAPHORES],
    /// The keys of this process and of its lease on the shared file, or 0 until it has them.
    pub key: AtomicU64,
    pub lease: AtomicU64,
    /// The key of the stream that may write without reading the clock.
    pub sole_writer: AtomicU64,
    /// How many gaps between samples have been drawn.
    pub draws: AtomicU64,
    /// The longer mappings of the shared file that the process has needed. A fork does not pass those on.
    pub wider_views: [AtomicPtr<u8>; 2],
}

/// Used if no page can be mapped. The kernel does not zero it at a fork.
// SAFETY: zeros are valid atomics.
static UNWIPED: Process = unsafe { std::mem::zeroed() };
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());
static HOOK: AtomicU8 = AtomicU8::new(Hook::Allocator as u8);
/// The program's calls to `mmap` and its relatives pass through this copy of the recorder.
pub static WATCHES_MAPPINGS: AtomicBool = AtomicBool::new(false);

/// The process's token, or `None` while the process is not set up.
#[inline(always)]
pub fn token() -> Option<Token> {
    // SAFETY: the pointer is null or points to a `Process` that is never unmapped.
    NonZeroU64::new(unsafe { CURRENT.load(Acquire).as_ref() }?.token.load(Acquire)).map(Token)
}

/// The process, set up if need be, and its token.
#[inline(always)]
pub fn current() -> (&'static Process, Token) {
    // SAFETY: the pointer is null or points to a `Process` that is never unmapped.
    let process = unsafe { CURRENT.load(Acquire).as_ref() }.unwrap_or_else(map);
    (process, NonZeroU64::new(process.token.load(Acquire)).map_or_else(|| process.set_up(), Token))
}

#[cold]
fn map() -> &'static Process {
    let page = sys::map_advised(size_of::<Process>(), Advice::WipeOnFork);
    let new = page.map_or((&raw const UNWIPED).cast_mut(), |page| page.as_ptr().cast());
    // The loser of a race leaks one page.
    let process = CURRENT.compare_exchange(null_mut(), new, Release, Acquire).err().unwrap_or(new);
    // SAFETY: the pointer is to `UNWIPED` or to a page that is never unmapped, and zeros are a valid
    // `Process`.
    unsafe { &*process }
}

impl Process {
    #[cold]
    fn set_up(&self) -> Token {
        let pid = sys::process_id();
        self.pid.store(pid, Relaxed);
        self.build_id.store(Elf::own().and_then(Elf::build_id).map_or(0, NonZeroU64::get), Relaxed);
        let now = sys::time(sys::CLOCK_REALTIME).unwrap_or_default().as_nanos() as u64;
        let new = Token::new(mix(now, pid.into()), hook());
        let earlier = self.token.compare_exchange(0, new.0.get(), Release, Acquire).err();
        earlier.and_then(NonZeroU64::new).map_or(new, Token)
    }

    pub fn pid(&self) -> u32 {
        self.pid.load(Relaxed)
    }

    /// The build id of the file that holds this code.
    pub fn build_id(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.build_id.load(Relaxed))
    }
}

/// Zeroes the state in the child of a `fork`, for emulators that ignore `MADV_WIPEONFORK`.
pub extern "C" fn wipe() {
    let process = CURRENT.load(Acquire);
    if !process.is_null() {
        // SAFETY: the child has one thread, and all fields are atomics.
        unsafe { process.write_bytes(0, 1) };
    }
}

#[inline(always)]
#[allow(dead_code, reason = "only the shim changes its hook")]
pub fn is_hooked_at(hook: Hook) -> bool {
    HOOK.load(Relaxed) == hook as u8
}

pub fn hook() -> Hook {
    Hook::decode(HOOK.load(Relaxed)).unwrap_or(Hook::Allocator)
}

/// Changes the hook, before the program has started a thread.
#[allow(dead_code, reason = "only the shim changes its hook")]
pub fn set_hook(hook: Hook) {
    HOOK.store(hook as u8, Relaxed);
    let (process, token) = current();
    process.token.store(Token::new(token.image(), hook).0.get(), Release);
    process.sole_writer.store(0, SeqCst);
}
