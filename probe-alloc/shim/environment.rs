//! Reading an environment without libc's help.

use std::ffi::CStr;

use crate::next::Texts;

unsafe extern "C" {
    pub static environ: Texts;
    /// Where the kernel has put `argc`, the arguments, a null pointer and the environment.
    static __libc_stack_end: *const usize;
}

/// The program's own environment, for use while the shim is set up. libc sets `environ` only in its
/// constructor, and a sanitizer allocates before that.
pub fn list() -> Texts {
    // SAFETY: the loader has set `__libc_stack_end`. The program has no other thread yet that could change
    // `environ`.
    unsafe {
        if environ.is_null() { __libc_stack_end.add(1 + *__libc_stack_end + 1).cast() } else { environ }
    }
}

/// A variable of [`list`].
pub fn own(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the list ends with a null pointer, and no other thread runs yet that could change it.
    unsafe { value(list(), name) }
}

/// The list of the program's arguments that `main` will get, with its name first.
///
/// # Safety
/// Nothing else may use the list while the result lives.
pub unsafe fn arguments() -> &'static mut [*mut u8] {
    // SAFETY: the loader has set `__libc_stack_end`, and the list follows its length there.
    unsafe { std::slice::from_raw_parts_mut(__libc_stack_end.add(1).cast_mut().cast(), *__libc_stack_end) }
}

/// # Safety
/// `list` is null or ends with a null pointer, and its texts last for `'a`.
pub unsafe fn texts<'a>(list: Texts) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: `map_while` stops at the null pointer that ends the list, and each entry is a C string.
    (0..).map_while(move |index| unsafe {
        Some(CStr::from_ptr(list.as_ref().and_then(|_| list.add(index).read().as_ref())?))
    })
}

/// # Safety
/// `environment` must be null or a list of C strings that ends with a null pointer, and must last for `'a`.
pub unsafe fn value<'a>(environment: Texts, name: &CStr) -> Option<&'a CStr> {
    // SAFETY: `environment` is such a list, as `texts` requires.
    unsafe { texts(environment) }.find_map(|text| {
        CStr::from_bytes_until_nul(
            text.to_bytes_with_nul().strip_prefix(name.to_bytes())?.strip_prefix(b"=")?,
        )
        .ok()
    })
}
