//! Stands in for `pthread_create`, to record which thread started which, and where its stack is.

use std::ffi::c_int;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::footprint::Stack;
use crate::host::Shim;
use crate::next::{Pointer, ThreadStart};
use crate::recorder::os::sys;
use crate::recorder::usdt::Probe;
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Key;
use crate::recorder::{builtin, mappings, probes, process};
use crate::stragglers::Started;
use crate::{mode, start, tls};

/// Makes this thread known even if it never allocates, since it may start one that does.
pub fn introduce() {
    builtin::introduce(tls::thread());
    if Probe::Context.is_attached() && !process::is_hooked_at(Hook::Allocator) {
        probes::introduce(tls::thread());
    }
}

struct Launch {
    function: ThreadStart,
    argument: Pointer,
    parent: Option<Key>,
    parent_tid: u32,
    /// Its place in the order of starts, from 1.
    number: u64,
    stack: Option<Stack>,
}

static STARTS: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// `boxed` must be a `Launch` in a block from the next allocator, which this call takes over.
unsafe extern "C" fn launch(boxed: Pointer) -> Pointer {
    // SAFETY: `boxed` points to a `Launch` that nothing else uses.
    let Launch { function, argument, parent, parent_tid, number, stack } =
        unsafe { boxed.cast::<Launch>().read() };
    tls::thread().builtin.parent.set(parent);
    tls::thread().probes.parent_tid.set(NonZeroU32::new(parent_tid));
    introduce();
    stack.into_iter().for_each(Stack::enter);
    mode::thread_started(number, parent_tid);
    if let Some(next) = start::next() {
        // SAFETY: the block came from this allocator, and its contents have been moved out.
        unsafe { (next.allocator.free)(boxed) };
    }
    let started = Started::now(parent_tid);
    // SAFETY: the program gave `pthread_create` this function, to be called with this argument.
    let result = unsafe { function(argument) };
    stack.into_iter().for_each(Stack::leave);
    if let Some(started) = started {
        started.finish();
        if parent_tid == sys::process_id() {
            // This is a test's thread. The mappings that it has touched may be those that another one made.
            mappings::report_touches::<Shim>(tls::thread());
        }
    }
    result
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(
    id: Pointer,
    attributes: Pointer,
    function: ThreadStart,
    argument: Pointer,
) -> c_int {
    const EAGAIN: c_int = 11;
    let Some((next, create)) = start::next().and_then(|next| Some((&next.allocator, next.pthread_create?)))
    else {
        return EAGAIN;
    };
    introduce();
    let (parent, parent_tid) = (tls::thread().builtin.key.get(), sys::thread_id());
    // SAFETY: the program's `id` and `attributes` are valid for libc's function. The block has room for a `Launch`,
    // and is freed once: here or by `launch`.
    unsafe {
        let boxed = (next.malloc)(size_of::<Launch>());
        if boxed.is_null() {
            return EAGAIN;
        }
        let number = STARTS.fetch_add(1, Relaxed) + 1;
        let stack = Stack::announce(number, attributes);
        boxed.cast::<Launch>().write(Launch { function, argument, parent, parent_tid, number, stack });
        let status = create(id, attributes, launch, boxed);
        if status != 0 {
            (next.free)(boxed);
        }
        status
    }
}
