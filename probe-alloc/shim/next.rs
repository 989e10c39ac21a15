//! The real functions that the shim passes its calls on to, and memory for `dlsym` while they are looked up.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::mem::transmute_copy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::os::sys;

pub type Pointer = *mut c_void;
pub type Text = *const c_char;
/// A list of C strings that ends with a null pointer.
pub type Texts = *const Text;
pub type ThreadStart = unsafe extern "C" fn(Pointer) -> Pointer;
pub type Sigaction = unsafe extern "C" fn(c_int, *const c_void, *mut c_void) -> c_int;
pub type Spawn = unsafe extern "C" fn(Pointer, Text, Pointer, Pointer, Texts, Texts) -> c_int;

/// Defines exported functions that take the place of libc's functions of the same names.
macro_rules! stand_ins {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the program's arguments must be valid for libc's function of this name, and the body
            // uses them only as that function would.
            unsafe { $body }
        }
    )*};
}
pub(crate) use stand_ins;

/// The allocation functions that glibc also exports with the prefix `__libc_`.
#[derive(Clone, Copy)]
pub struct Allocator {
    pub malloc: unsafe extern "C" fn(usize) -> Pointer,
    pub calloc: unsafe extern "C" fn(usize, usize) -> Pointer,
    pub realloc: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    pub free: unsafe extern "C" fn(Pointer),
    pub memalign: unsafe extern "C" fn(usize, usize) -> Pointer,
}

#[derive(Clone, Copy)]
pub struct Next {
    pub allocator: Allocator,
    /// libc's own allocator, if another one comes between it and the shim and has not taken libc's names too.
    pub bypassed_libc: Option<Allocator>,
    pub posix_memalign: unsafe extern "C" fn(*mut Pointer, usize, usize) -> c_int,
    pub aligned_alloc: unsafe extern "C" fn(usize, usize) -> Pointer,
    pub valloc: Option<unsafe extern "C" fn(usize) -> Pointer>,
    pub pvalloc: Option<unsafe extern "C" fn(usize) -> Pointer>,
    pub usable_size: Option<unsafe extern "C" fn(Pointer) -> usize>,
    /// Whether `usable_size` comes from the same library as `malloc`, and so can be trusted with its blocks.
    pub can_measure_blocks: bool,
    /// The allocator is a library that takes and gives the same blocks at other functions too.
    pub has_other_entries: bool,
    /// The allocation functions lead through slots, which see what a global allocator asks of them.
    pub passes_through_slots: bool,
    pub pthread_create: Option<unsafe extern "C" fn(Pointer, Pointer, ThreadStart, Pointer) -> c_int>,
    pub dlclose: Option<unsafe extern "C" fn(Pointer) -> c_int>,
    pub dlmopen: Option<unsafe extern "C" fn(c_long, Text, c_int) -> Pointer>,
    pub execve: Option<unsafe extern "C" fn(Text, Texts, Texts) -> c_int>,
    pub execvpe: Option<unsafe extern "C" fn(Text, Texts, Texts) -> c_int>,
    pub execveat: Option<unsafe extern "C" fn(c_int, Text, Texts, Texts, c_int) -> c_int>,
    pub fexecve: Option<unsafe extern "C" fn(c_int, Texts, Texts) -> c_int>,
    pub posix_spawn: Option<Spawn>,
    pub posix_spawnp: Option<Spawn>,
    pub system: Option<unsafe extern "C" fn(Text) -> c_int>,
    pub popen: Option<unsafe extern "C" fn(Text, Text) -> Pointer>,
    pub sigaction: Option<Sigaction>,
    pub exit_at_once: Option<unsafe extern "C" fn(c_int) -> !>,
}

/// `F` must be a pointer, or the type that libc declares for the function `name`.
pub fn find<F>(name: &CStr) -> Option<F> {
    const RTLD_NEXT: Pointer = -1_isize as Pointer;
    // SAFETY: each `F` in the shim is a pointer, or the type that libc declares for that name.
    unsafe { transmute_copy(&sys::dlsym(RTLD_NEXT, name.as_ptr())) }
}

impl Allocator {
    fn find([malloc, calloc, realloc, free, memalign]: [&CStr; 5]) -> Option<Self> {
        Some(Self {
            malloc: find(malloc)?,
            calloc: find(calloc)?,
            realloc: find(realloc)?,
            free: find(free)?,
            memalign: find(memalign)?,
        })
    }
}

pub const ALLOCATOR_NAMES: [&CStr; 5] = [c"malloc", c"calloc", c"realloc", c"free", c"memalign"];
pub const LIBC_NAMES: [&CStr; 5] =
    [c"__libc_malloc", c"__libc_calloc", c"__libc_realloc", c"__libc_free", c"__libc_memalign"];

impl Next {
    pub fn find() -> Option<Self> {
        let allocator = Allocator::find(ALLOCATOR_NAMES)?;
        Some(Self {
            bypassed_libc: Allocator::find(LIBC_NAMES)
                .filter(|libc| libc.malloc as usize != allocator.malloc as usize),
            allocator,
            posix_memalign: find(c"posix_memalign")?,
            aligned_alloc: find(c"aligned_alloc")?,
            valloc: find(c"valloc"),
            pvalloc: find(c"pvalloc"),
            usable_size: find(c"malloc_usable_size"),
            pthread_create: find(c"pthread_create"),
            dlclose: find(c"dlclose"),
            dlmopen: find(c"dlmopen"),
            execve: find(c"execve"),
            can_measure_blocks: false,
            has_other_entries: false,
            passes_through_slots: false,
            execvpe: find(c"execvpe"),
            execveat: find(c"execveat"),
            fexecve: find(c"fexecve"),
            posix_spawn: find(c"posix_spawn"),
            posix_spawnp: find(c"posix_spawnp"),
            system: find(c"system"),
            popen: find(c"popen"),
            sigaction: find(c"sigaction"),
            exit_at_once: find(c"_exit"),
        })
    }
}

const EARLY_BYTES: usize = 8192;

struct EarlyMemory(UnsafeCell<[u128; EARLY_BYTES / 16]>);
// SAFETY: `EARLY_USED` hands out each byte once.
unsafe impl Sync for EarlyMemory {}

static EARLY: EarlyMemory = EarlyMemory(UnsafeCell::new([0; EARLY_BYTES / 16]));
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
