//! The shim as an object file, which `alloc-flame test` links into a static executable.
//!
//! There is no loader to put it first. The collector's build script renames each function that it
//! exports to `__wrap_NAME`, and the linker is given `--wrap=NAME` for each `__real_NAME` named here.
//! In the shared library, those are undefined and nothing here is called.

use std::ffi::CStr;

use crate::next::{Pointer, Text};
use crate::recorder::wire::shared::RECORDER_SYMBOL;
use crate::{environment, tls};

macro_rules! wrapped {
    ($($name:literal)*) => {
        std::arch::global_asm!($(concat!(".weak __real_", $name)),*);

        /// libc's function of that name.
        fn real(name: &CStr) -> Pointer {
            $(
                if name.to_bytes() == $name.as_bytes() {
                    unsafe extern "C" {
                        #[link_name = concat!("__real_", $name)]
                        fn real();
                    }
                    return real as Pointer;
                }
            )*
            std::ptr::null_mut()
        }
    };
}

// Both glibc and musl have these. musl's `_exit` calls `_Exit`, so wrapping that too would never end.
wrapped! {
    "malloc" "calloc" "realloc" "free" "memalign" "posix_memalign" "aligned_alloc" "valloc" "pthread_create"
    "execve" "execv" "execvp" "execvpe" "fexecve" "posix_spawn" "posix_spawnp" "system" "popen" "_exit" "malloc_usable_size" "dlsym"
    "mmap" "munmap" "mremap" "mprotect" "madvise" "brk" "sbrk"
}

// Only glibc has this name. Its stand-in calls the real `mmap`, so it is named here only to be wrapped.
std::arch::global_asm!(".weak __real_mmap64");

/// Becomes `__wrap_dlsym`. It answers the recorder's own lookups, which are made while muted. A
/// `LockedAllocator` asks for the recorder this way too, and would otherwise start a second one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn alloc_flame_dlsym(handle: Pointer, name: Text) -> Pointer {
    type Dlsym = unsafe extern "C" fn(Pointer, Text) -> Pointer;
    // SAFETY: `name` is a C string, as `dlsym` requires, and `Dlsym` is the type of libc's function.
    unsafe {
        match CStr::from_ptr(name) {
            name if name == RECORDER_SYMBOL => (&raw const crate::RECORDER).cast_mut().cast(),
            name if tls::thread().is_muted.get() => real(name),
            _ => std::mem::transmute::<Pointer, Dlsym>(real(c"dlsym"))(handle, name),
        }
    }
}

/// The path of the shim that children will load, which is the first entry of `LD_PRELOAD`.
pub fn preloaded_shim() -> &'static CStr {
    static mut PATH: [u8; 64] = [0; _];
    // SAFETY: only the shim's set-up calls this, once, so there is no other reference to `PATH`.
    let path = unsafe { &mut *std::ptr::addr_of_mut!(PATH) };
    let first = environment::own(c"LD_PRELOAD")
        .unwrap_or_default()
        .to_bytes()
        .iter()
        .take_while(|byte| !b": ".contains(byte));
    path.iter_mut().zip(first.take(63)).for_each(|(stored, &byte)| *stored = byte);
    CStr::from_bytes_until_nul(path).unwrap_or_default()
}
