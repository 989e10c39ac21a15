//! Decides whether a call is recorded, in a process that the shim was attached to.
//!
//! Patches can outlast their recording, as when the collector is killed, and must then only pass each call on.
//! The next visit frees that recording's memory, so it must know when no thread can be using that any more.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use crate::recorder::arch::Syscall;
use crate::recorder::os::sys;
use crate::recorder::transport::{chunks, connection};
use crate::recorder::{arch, workspace};
use crate::thread_blocks::{self, Block};
use crate::tls;

/// The address of `pthread_getcpuclockid`, or 0 in a program that has no threads.
pub static CLOCK_OF_THREAD: AtomicUsize = AtomicUsize::new(0);

/// The calling thread's id. libc derives the id of a thread's clock from that, without a system call.
#[inline(always)]
fn thread_id() -> u32 {
    type ClockOf = unsafe extern "C" fn(u64, *mut c_int) -> c_int;
    let mut clock = 0;
    // SAFETY: the address is 0 or that of libc's function, which gets this thread's own descriptor.
    match unsafe { std::mem::transmute::<usize, Option<ClockOf>>(CLOCK_OF_THREAD.load(Relaxed)) } {
        // SAFETY: the thread pointer is libc's descriptor of this thread, and `clock` is writable.
        Some(clock_of) if unsafe { clock_of(arch::thread_pointer(), &raw mut clock) } == 0 => {
            !(clock >> 3) as u32
        }
        _ => sys::thread_id(),
    }
}

/// While this lives, the thread may use its thread-locals and the recording's memory.
pub struct Inside {
    /// The block to mark on the way out. A nested call, and a shim that was preloaded, have none.
    outermost: Option<&'static Block>,
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        self.outermost.inspect(|block| block.is_inside.store(false, Release));
    }
}

/// Returns `None` if the call must only be passed on. A shim that was preloaded records every call.
#[inline(always)]
pub fn enter() -> Option<Inside> {
    if !cfg!(attached) {
        return Some(Inside { outermost: None });
    }
    connection::current()?;
    let Some(block) = thread_blocks::own_or_new() else {
        // The shared memory may be going away, so it cannot count this loss.
        connection::close();
        return None;
    };
    let tid = thread_id();
    let is_new_thread = block.tid.replace(tid) != tid;
    let is_nested = !is_new_thread && block.is_inside.load(Relaxed);
    block.is_inside.store(true, Relaxed);
    let inside = Inside { outermost: (!is_nested).then_some(block) };
    compiler_fence(SeqCst);
    let shared = connection::current()?;
    if is_new_thread {
        // SAFETY: the block's last thread has ended, and this one has not used it yet.
        unsafe { clear(block) };
    }
    (!chunks::is_collector_gone(&shared.header)).then_some(inside)
}

/// # Safety
/// No thread may be using the block's thread-locals.
#[cold]
unsafe fn clear(block: &Block) {
    // SAFETY: the `Thread` lies at this offset in every block, nothing else uses it, and zeros are valid.
    unsafe {
        workspace::give_back(&*block.locals.get().byte_add(tls::offset_of_thread()).cast());
        block.locals.get().write_bytes(0, 1);
    }
}

/// Makes all threads' storage as new, unless one is inside. The connection must have been closed before the
/// threads were last stopped, so that none can enter meanwhile.
pub fn clear_all() -> Option<()> {
    // SAFETY: the signal 0 only asks whether the thread exists.
    let lives =
        |tid| unsafe { sys::call(Syscall::TGKILL, [sys::process_id() as usize, tid as usize, 0]) }.is_ok();
    // After a fork, the blocks of the parent's other threads stay as they were.
    thread_blocks::all()
        .all(|block| !block.is_inside.load(Acquire) || !lives(block.tid.get()))
        .then_some(())?;
    // SAFETY: no living thread is inside, and none can enter while there is no connection.
    thread_blocks::all().for_each(|block| unsafe { clear(block) });
    Some(())
}
