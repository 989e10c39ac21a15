//! The functions that the shim stands in for, found once, before the program has threads.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::mem::{MaybeUninit, transmute_copy};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use crate::trace::wire::{ENVIRONMENT, hook};
use crate::trace::{process, ring, sys};

pub type Pointer = *mut c_void;
pub type ThreadStart = unsafe extern "C" fn(Pointer) -> Pointer;

pub struct Next {
    pub malloc: unsafe extern "C" fn(usize) -> Pointer,
    pub calloc: unsafe extern "C" fn(usize, usize) -> Pointer,
    pub realloc: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    pub free: unsafe extern "C" fn(Pointer),
    pub posix_memalign: unsafe extern "C" fn(*mut Pointer, usize, usize) -> c_int,
    pub aligned_alloc: unsafe extern "C" fn(usize, usize) -> Pointer,
    pub memalign: unsafe extern "C" fn(usize, usize) -> Pointer,
    pub valloc: Option<unsafe extern "C" fn(usize) -> Pointer>,
    pub pvalloc: Option<unsafe extern "C" fn(usize) -> Pointer>,
    pub pthread_create: Option<unsafe extern "C" fn(Pointer, Pointer, ThreadStart, Pointer) -> c_int>,
    pub dlclose: Option<unsafe extern "C" fn(Pointer) -> c_int>,
}

struct Shared<T>(UnsafeCell<T>);
// SAFETY: `STATE` orders the one write to `NEXT` before all reads, and `EARLY_USED` hands out
// each byte of `EARLY` once.
unsafe impl<T> Sync for Shared<T> {}

const UNSET: u8 = 0;
const SEARCHING: u8 = 1;
const READY: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(UNSET);
static NEXT: Shared<MaybeUninit<Next>> = Shared(UnsafeCell::new(MaybeUninit::uninit()));

/// `None` while they are being looked for: `dlsym` itself may allocate.
#[inline(always)]
pub fn get() -> Option<&'static Next> {
    // SAFETY: `NEXT` is written before the state becomes `READY`.
    (STATE.load(Acquire) == READY || set_up()).then(|| unsafe { (*NEXT.0.get()).assume_init_ref() })
}

#[cold]
fn set_up() -> bool {
    if STATE.compare_exchange(UNSET, SEARCHING, Acquire, Acquire).is_err() {
        return false;
    }
    sys::undisturbed(|| {
        let Some(next) = find_all() else { return false };
        // SAFETY: only the thread that won the exchange gets here. A null handle is `RTLD_DEFAULT`.
        let in_use = unsafe {
            (*NEXT.0.get()).write(next);
            sys::dlsym(std::ptr::null_mut(), c"malloc".as_ptr())
        };
        if !is_in_shim(in_use) && !is_import_stub(in_use) {
            process::set_hook(hook::NONE);
        }
        sys::environment(ENVIRONMENT).and_then(ring::attach);
        STATE.store(READY, Release);
        true
    })
}

/// `Dl_info`: file name, file base, symbol name, symbol address.
type SymbolInfo = [usize; 4];

unsafe extern "C" {
    fn dladdr1(address: Pointer, info: *mut SymbolInfo, symbol: *mut *const u16, flags: c_int) -> c_int;
}

/// The base of the file that holds `address`, and its `Elf64_Sym` if it has one.
fn locate(address: Pointer) -> (usize, *const u16) {
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = ([0; 4], std::ptr::null());
    // SAFETY: both outputs are writable and of the right layout.
    unsafe { dladdr1(address, &raw mut info, &raw mut symbol, RTLD_DL_SYMENT) };
    (info[1], symbol)
}

fn is_in_shim(address: Pointer) -> bool {
    locate(address).0 == locate(set_up as Pointer).0
}

/// An executable that is not position-independent lists a stub of its own for a function whose
/// address it takes. Such a symbol has no section.
fn is_import_stub(address: Pointer) -> bool {
    let symbol = locate(address).1;
    // SAFETY: `st_shndx` is the fourth 16-bit word of an `Elf64_Sym`.
    !symbol.is_null() && unsafe { symbol.add(3).read() } == 0
}

fn find_all() -> Option<Next> {
    fn find<F>(name: &CStr) -> Option<F> {
        const RTLD_NEXT: Pointer = -1_isize as Pointer;
        // SAFETY: each `F` below is the type that libc declares for that name.
        unsafe { transmute_copy(&sys::dlsym(RTLD_NEXT, name.as_ptr())) }
    }
    Some(Next {
        malloc: find(c"malloc")?,
        calloc: find(c"calloc")?,
        realloc: find(c"realloc")?,
        free: find(c"free")?,
        posix_memalign: find(c"posix_memalign")?,
        aligned_alloc: find(c"aligned_alloc")?,
        memalign: find(c"memalign")?,
        valloc: find(c"valloc"),
        pvalloc: find(c"pvalloc"),
        pthread_create: find(c"pthread_create"),
        dlclose: find(c"dlclose"),
    })
}

const EARLY_BYTES: usize = 8192;
static EARLY: Shared<[u128; EARLY_BYTES / 16]> = Shared(UnsafeCell::new([0; EARLY_BYTES / 16]));
static EARLY_USED: AtomicUsize = AtomicUsize::new(0);

/// Zeroed memory for `dlsym`, which is never freed.
#[cold]
pub fn early_alloc(size: usize) -> Pointer {
    let size = size.min(EARLY_BYTES + 1).next_multiple_of(16);
    let start = EARLY_USED.fetch_add(size, Relaxed);
    if start + size > EARLY_BYTES {
        std::ptr::null_mut()
    } else {
        EARLY.0.get().wrapping_byte_add(start).cast()
    }
}

pub fn has_early_blocks() -> bool {
    EARLY_USED.load(Relaxed) != 0
}

/// For a block from [`early_alloc`], how many bytes can be read at it.
#[inline(always)]
pub fn early_room(pointer: Pointer) -> Option<usize> {
    let offset = (pointer as usize).wrapping_sub(EARLY.0.get() as usize);
    (offset < EARLY_BYTES).then(|| EARLY_BYTES - offset)
}
