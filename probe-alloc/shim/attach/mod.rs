//! The shim as the collector puts it into a process that is already running.
//!
//! The collector copies it into memory and links it, so the loader never knows of it. It then has one thread
//! of the process call [`visit`], wherever that thread happens to be. Like a signal handler, a visit therefore
//! takes no lock and allocates nothing. It only prepares the patches. The collector writes them, while the
//! other threads are stopped.

mod files;
mod mappings;

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::recorder::os::modules;
use crate::recorder::transport::{chunks, connection};
use crate::recorder::wire::attach::{Obstacle, RECORD_WORDS, REPLY_WORDS, Reply, Request};
use crate::recorder::wire::description::Hook;
use crate::recorder::{process, sample, workspace};
use crate::{gate, host};

#[repr(C)]
struct Replies {
    length: u64,
    records: [[u64; RECORD_WORDS]; REPLY_WORDS / RECORD_WORDS],
}

impl Replies {
    /// A reply that finds no room is dropped. So is the `Done` after it, which the collector notices.
    fn add(&mut self, reply: Reply) {
        if let Some(record) = self.records.get_mut(self.length as usize / RECORD_WORDS) {
            *record = reply.encode();
            self.length += RECORD_WORDS as u64;
        }
    }
}

/// An attribute cannot refer to a constant, so this name repeats `ENTRY_SYMBOL`.
///
/// # Safety
/// `memory` must be that of a visit, and its requests must describe this process.
#[cfg_attr(attached, unsafe(export_name = "alloc_flame_visit"))]
#[allow(dead_code, reason = "only the attached shim exports it")]
unsafe extern "C" fn visit(memory: *mut u64) -> c_int {
    /// A visit goes on by itself if its collector is killed, so the next collector's can overlap it.
    static IS_VISITED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the requests follow their length, and the room for the replies follows them.
    let (mut bytes, replies) = unsafe {
        let (length, start) = (memory.read() as usize, memory.add(1));
        let bytes = std::slice::from_raw_parts(start.cast::<u8>(), length * size_of::<u64>());
        (bytes, &mut *start.add(length).cast::<Replies>())
    };
    if IS_VISITED.swap(true, Acquire) {
        replies.add(Reply::Refused(Obstacle::Busy));
        return -1;
    }
    let mut request = Request::take(&mut bytes);
    while let Some(Request::Resolve { slot, resolver }) = request {
        // SAFETY: the slot is an import of this code's. The resolver is one of libc's, which takes no lock.
        unsafe { (slot as *mut u64).write(std::mem::transmute::<u64, extern "C" fn() -> u64>(resolver)()) };
        request = Request::take(&mut bytes);
    }
    let outcome = clean_up().and_then(|()| match request {
        Some(Request::Record { sample_bytes, seed }) => {
            sample::set(sample_bytes, seed);
            // SAFETY: the requests describe this process.
            unsafe { start(bytes, replies) }
        }
        _ => Ok(-1),
    });
    replies.add(outcome.map_or_else(Reply::Refused, |_| Reply::Done));
    IS_VISITED.store(false, Release);
    outcome.unwrap_or(-1)
}

/// Frees the memory of the last recording. That takes two visits: the first only closes the gate.
fn clean_up() -> Result<(), Obstacle> {
    if let Some(shared) = connection::current() {
        chunks::is_collector_gone(&shared.header).then_some(()).ok_or(Obstacle::Taken)?;
        connection::close();
        return Err(Obstacle::Busy);
    }
    gate::clear_all().ok_or(Obstacle::Busy)?;
    // SAFETY: no thread is inside the recorder or keeps a workspace, and none can enter without a connection.
    unsafe {
        workspace::unmap_all();
        connection::unmap();
    }
    process::wipe();
    sample::forget_blocks();
    Ok(())
}

/// Prepares the patches and the shared memory, and returns the descriptor of that.
///
/// # Safety
/// The requests must describe files that are loaded in this process.
unsafe fn start(requests: &[u8], replies: &mut Replies) -> Result<c_int, Obstacle> {
    modules::run_as_shim();
    host::set_hook(Hook::Malloc);
    // SAFETY: the requests describe loaded files.
    unsafe { files::prepare(requests, &mut |reply| replies.add(reply)) }.ok_or(Obstacle::Unpatchable)?;
    mappings::stand_ins().for_each(|reply| replies.add(reply));
    connection::create().ok_or(Obstacle::NoSharedMemory)
}
