//! glibc's `__libc_` names, by which code can ask for libc's own allocator and not for a replacement.

use crate::malloc::{traced_calloc, traced_free, traced_malloc, traced_memalign, traced_realloc};
use crate::next::Pointer;
use crate::start;

macro_rules! direct {
    ($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?, $field:ident, $traced:ident) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the arguments must be valid for libc's function of this name, and go on unchanged.
            unsafe {
                match start::next().and_then(|next| next.bypassed_libc.as_ref()) {
                    // libc's functions are patched then, and count the call unless it is the other allocator's.
                    Some(libc) => (libc.$field)($($argument),*),
                    None => $traced($($argument),*),
                }
            }
        }
    };
}

direct!(__libc_malloc(size: usize) -> Pointer, malloc, traced_malloc);
direct!(__libc_calloc(count: usize, size: usize) -> Pointer, calloc, traced_calloc);
direct!(__libc_realloc(old: Pointer, size: usize) -> Pointer, realloc, traced_realloc);
direct!(__libc_memalign(alignment: usize, size: usize) -> Pointer, memalign, traced_memalign);
direct!(__libc_free(pointer: Pointer), free, traced_free);
