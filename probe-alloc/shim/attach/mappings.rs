//! The stand-ins for `mmap` and its relatives, to which the collector points each file's imports.

use std::ffi::c_int;

use crate::gate;
use crate::host::Shim;
use crate::recorder::mappings::calls::{self, Function};
use crate::recorder::wire::attach::Reply;

macro_rules! stand_ins {
    ($($function:ident => fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(
            /// # Safety
            /// The arguments must be valid for libc's function of this name, and that must be set.
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                type Real = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the real function is set and has this type, and gets the caller's arguments unchanged.
                unsafe {
                    match gate::enter() {
                        Some(_inside) => calls::$name::<Shim>($($argument),*),
                        None => std::mem::transmute::<usize, Real>(Function::$function.real())($($argument),*),
                    }
                }
            }
        )*

        /// Offers the stand-ins, if the C library has all the real functions.
        pub fn stand_ins() -> impl Iterator<Item = Reply> {
            let has_all = Function::ALL.into_iter().all(|function| function.real() != 0);
            [$((Function::$function, $name as *const () as u64)),*]
                .into_iter()
                .filter(move |_| has_all)
                .map(|(function, stand_in)| Reply::StandIn { real: function.real() as u64, stand_in })
        }
    };
}

stand_ins! {
    Mmap => fn mmap(hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize;
    Munmap => fn munmap(start: usize, length: usize) -> c_int;
    Mremap => fn mremap(start: usize, length: usize, new_length: usize, flags: c_int, target: usize) -> usize;
    Mprotect => fn mprotect(start: usize, length: usize, access: c_int) -> c_int;
    Madvise => fn madvise(start: usize, length: usize, advice: c_int) -> c_int;
    Brk => fn brk(end: usize) -> c_int;
    Sbrk => fn sbrk(increment: isize) -> usize;
}
