//! Which executable or library holds an address, found without a lock.
//!
//! `dl_iterate_phdr` and libgcc take locks that the program may hold while it allocates, or that stay locked
//! in a forked child. `_dl_find_object` takes none. Before glibc 2.35, `/proc` is read in its place.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::elf::Elf;
use super::procfs::{self, LineBuffer};
use super::sys::{self, Auxiliary};

/// A `struct dl_find_object`.
#[repr(C)]
struct Object {
    flags: u64,
    start: u64,
    end: u64,
    link_map: *const LinkMap,
    rest: [u64; 8],
}

/// The start of a `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(address: u64, found: *mut Object) -> c_int;

static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Looks up `_dl_find_object`. Call it once, as the program starts: it takes a lock, and may allocate.
pub fn use_loader() {
    // SAFETY: the loader gives that function or null.
    unsafe { set_find_object(sys::global_symbol(c"_dl_find_object")) };
}

/// # Safety
/// `function` must be null or `_dl_find_object`.
pub unsafe fn set_find_object(function: *mut c_void) {
    FIND_OBJECT.store(function, Relaxed);
}

static IN_UNWINDER: AtomicU64 = AtomicU64::new(0);

/// Names a function of the unwinder that this code is linked to. Like libc, that is never unloaded.
#[allow(dead_code, reason = "the shim is linked to none")]
pub fn set_unwinder(function: u64) {
    IN_UNWINDER.store(function, Relaxed);
}

static IN_SHIM: AtomicU64 = AtomicU64::new(0);

/// Names an address of the preloaded shim, which is never unloaded either. Each thread starts in one of its functions.
#[allow(dead_code, reason = "the shim knows itself")]
pub fn set_shim(address: u64) {
    IN_SHIM.store(address, Relaxed);
}

/// The collector knows the shim's frames by this name.
const SHIM_PATH: &[u8] = b"alloc-flame-shim";
static IS_SHIM: AtomicBool = AtomicBool::new(false);
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Says that this copy of the recorder is the shim's, which sees every `dlclose`.
#[allow(dead_code, reason = "only the shim calls it")]
pub fn run_as_shim() {
    IS_SHIM.store(true, Relaxed);
}

#[allow(dead_code, reason = "only the shim calls it")]
pub fn note_unload() {
    UNLOADS.fetch_add(1, SeqCst);
}

/// How many libraries have been unloaded. Whatever is cached about a code address is stale once this changes.
#[inline(always)]
pub fn unloads() -> u64 {
    UNLOADS.load(Relaxed)
}

struct SavedPath {
    bytes: UnsafeCell<LineBuffer>,
    length: AtomicUsize,
}

// SAFETY: the bytes are written once, before the length is set.
unsafe impl Sync for SavedPath {}

static EXECUTABLE_PATH: SavedPath =
    SavedPath { bytes: UnsafeCell::new([0; size_of::<LineBuffer>()]), length: AtomicUsize::new(0) };

/// Looks the executable's path up while `/proc` is still there, unless it is known. The loader does not know it.
///
/// # Safety
/// The program must not have started a thread.
pub unsafe fn save_executable_path() {
    if saved_executable_path().is_some() {
        return;
    }
    // SAFETY: there is no other thread, and nothing reads the bytes while the length is still 0.
    let buffer = unsafe { &mut *EXECUTABLE_PATH.bytes.get() };
    let start = buffer.as_ptr() as usize;
    if let Some(file) = executable().and_then(|elf| procfs::file_at(elf.header(), buffer)) {
        let (offset, length) = (file.path.as_ptr() as usize - start, file.path.len());
        buffer.copy_within(offset..offset + length, 0);
        EXECUTABLE_PATH.length.store(length, Release);
    }
}

pub fn saved_executable_path() -> Option<&'static [u8]> {
    let length = Some(EXECUTABLE_PATH.length.load(Acquire)).filter(|&length| length > 0)?;
    // SAFETY: the bytes no longer change once there is a length.
    unsafe { &*EXECUTABLE_PATH.bytes.get() }.get(..length)
}

pub fn executable() -> Option<Elf<'static>> {
    // SAFETY: the kernel has given this address of the executable's program headers, which stay loaded.
    unsafe { Elf::with_table_at(sys::auxiliary(Auxiliary::ProgramHeaders)?) }
}

/// Whether this copy of the recorder is part of the executable, as opposed to a library.
pub fn is_in_executable() -> bool {
    executable().map(Elf::header) == Elf::own().map(Elf::header)
}

#[derive(Clone, Copy)]
pub struct Module<'a> {
    pub elf: Elf<'a>,
    /// The module's path, or `None` if it has to be read from `/proc`.
    known_path: Option<&'a [u8]>,
    /// The module cannot be unloaded without [`unloads`] changing, so its unwind rules may be cached.
    pub is_stable: bool,
}

impl<'a> Module<'a> {
    /// The module that holds `address`, or `None` for code that a JIT has made.
    ///
    /// # Safety
    /// The code at `address` is running during `'a`, so that it stays loaded.
    pub unsafe fn at(address: u64, line: &mut LineBuffer) -> Option<Self> {
        let is_shim = IS_SHIM.load(Relaxed);
        let holds_it = |elf: &Elf| elf.segment_at(address).is_some();
        if let Some(elf) = executable().filter(holds_it) {
            return Some(Self { elf, known_path: saved_executable_path(), is_stable: true });
        }
        if let Some(elf) = Elf::own().filter(holds_it) {
            return Some(Self { elf, known_path: is_shim.then_some(SHIM_PATH), is_stable: true });
        }
        // SAFETY: the pointer is null or `_dl_find_object`. The code at `address` is running, so its file
        // stays loaded, and `file_at` gives only a header that is readable.
        let (elf, known_path) = unsafe {
            match std::mem::transmute::<*mut c_void, Option<FindObject>>(FIND_OBJECT.load(Relaxed)) {
                Some(find) => ask_loader(find, address)?,
                None => (Elf::at(procfs::file_at(address, line)?.header)?, None),
            }
        };
        let linked =
            [sys::pthread_self as *const () as u64, IN_UNWINDER.load(Relaxed), IN_SHIM.load(Relaxed)];
        let is_linked = linked.into_iter().any(|function| elf.segment_at(function).is_some());
        Some(Self { elf, known_path, is_stable: is_shim || is_linked }).filter(|module| holds_it(&module.elf))
    }

    pub fn path<'b>(self, line: &'b mut LineBuffer) -> Option<&'b [u8]>
    where
        'a: 'b,
    {
        // The collector can name the files of a process that it has attached to, which may have no `/proc`.
        self.known_path
            .or(cfg!(attached).then_some(b""))
            .or_else(|| Some(procfs::file_at(self.elf.header(), line)?.path))
    }
}

/// # Safety
/// `find` must be `_dl_find_object`, and the code at `address` must stay loaded during `'a`.
unsafe fn ask_loader<'a>(find: FindObject, address: u64) -> Option<(Elf<'a>, Option<&'a [u8]>)> {
    // SAFETY: zeros are a valid `Object`. The loader fills in the file's first page and its name.
    unsafe {
        let mut object: Object = std::mem::zeroed();
        (find(address, &raw mut object) == 0).then_some(())?;
        let name = CStr::from_ptr((*object.link_map).name).to_bytes();
        let means_the_same_to_others = name.starts_with(b"/") && !name.starts_with(b"/proc/");
        Some((Elf::at(object.start)?, means_the_same_to_others.then_some(name)))
    }
}
