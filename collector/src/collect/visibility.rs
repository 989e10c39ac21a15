//! Whether the shim could see a program's allocator. If not, its few stray `malloc` calls would
//! pass for a program that hardly allocates.

use crate::collect::symbolize::Binary;
use crate::support::toolchain::allocator::SANITIZERS;

pub const LINE_TO_ADD: &str = "Add probe-alloc as a dev-dependency and this line to the test or program, with your own allocator in place of `System` if you have one:\n    #[global_allocator] static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::wrap(std::alloc::System);";

pub const ESCAPING_CALLS: &str = "Some of its code can call malloc past the shim: it opened a library with dlmopen, or libc's symbols could not be redirected.";

/// libtest makes hundreds of allocations before any test; libc and std alone make a handful.
const FEWEST_OF_LIBTEST: u64 = 40;

pub enum Visibility {
    Direct,
    /// A global allocator of the program's own passes its calls on to `malloc`, or some of them.
    Wrapped,
    Hidden,
}

/// The sanitizer whose runtime is linked into the executable.
pub fn sanitizer_of(binary: &Binary) -> Option<&'static str> {
    SANITIZERS.into_iter().find(|(symbol, _)| binary.elf.has_symbol_with(symbol)).map(|(_, name)| name)
}

/// `saw_rust_allocator` says that some recorded stack passed through Rust's global allocator.
pub fn through_malloc(binary: &Binary, allocations: u64, saw_rust_allocator: bool) -> Visibility {
    let is_custom = binary.has_custom_allocator();
    let is_seen =
        if binary.is_libtest() { allocations >= FEWEST_OF_LIBTEST } else { !is_custom || saw_rust_allocator };
    match (is_seen, is_custom) {
        (false, _) => Visibility::Hidden,
        (true, true) => Visibility::Wrapped,
        (true, false) => Visibility::Direct,
    }
}
