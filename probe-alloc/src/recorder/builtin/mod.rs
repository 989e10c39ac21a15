//! Writes allocator calls and other reports to the calling thread's stream, for the builtin recorder.
//!
//! The fast path serves a sole writer whose stack is known without a walk. It calls no function, so it has
//! few registers to save. In any other case it gives up, and a function that ends in `_otherwise` starts
//! over.

mod ready;
mod stacks;

use std::ffi::CStr;
use std::num::NonZeroU64;

use super::arch::{self, Registers};
use super::describe::Output;
use super::os::{modules, sys};
use super::process;
use super::thread::Thread;
use super::transport::connection;
use super::unwind::Stack;
use super::wire::description::{Description, Note, mix};
use super::wire::entry::{Compact, Entry, Lifecycle, StackIndex};
use super::wire::guard::GuardReport;
use super::wire::mapping::Mapping;
use super::wire::sample::Sample;
use super::workspace::{self, Workspace};
use ready::with_stream;
use stacks::{known_stack, only_walked_stack, walked_stack};

/// Connects to the collector whose shared file is at `path`, and says whether there is one.
///
/// # Safety
/// It is called once, before the program has started a thread.
pub unsafe fn start(thread: &Thread, path: Option<&CStr>) -> bool {
    if path.and_then(connection::open).is_none() {
        return false;
    }
    thread.muted(|| sys::run_in_forked_child(process::wipe));
    // SAFETY: this function runs once and before the program has threads, as that one requires.
    unsafe { modules::save_executable_path() };
    with_stream(thread, |Workspace { stream, .. }| {
        stream.send_with_text(Description::Program, modules::saved_executable_path().unwrap_or_default())
    });
    report(thread, Lifecycle::Started, sys::exec_path().unwrap_or_default().to_bytes());
    true
}

/// Writes an allocation that succeeded, with the stack of the function that this is inlined into.
#[inline(always)]
pub fn allocated(thread: &Thread, pointer: usize, size: usize) {
    let registers @ Registers { ip, sp, fp } = arch::registers();
    let mut may_be_known = true;
    let written = workspace::with_kept(
        thread,
        #[inline(always)]
        |workspace| {
            let size = size.try_into().ok()?;
            (!thread.is_muted.get() && workspace.stream.is_sole_writer() && workspace.stream.has_room(2))
                .then_some(())?;
            may_be_known = false;
            // SAFETY: `registers` describe the function that this is inlined into, which runs on `thread`.
            let stack = unsafe { known_stack(thread, workspace, registers) }?;
            workspace.stream.try_write(&Compact::alloc(pointer as u64, size, stack))
        },
    );
    if written.is_none() {
        // SAFETY: the registers describe this function's frame, which `outlive_call` keeps during the call.
        unsafe { allocated_otherwise(thread, (pointer as u64, size as u64), may_be_known, ip, sp, fp) };
        registers.outlive_call();
    }
}

/// The registers are separate arguments, so that they are passed in registers.
///
/// # Safety
/// `ip`, `sp` and `fp` must describe a function that is running on `thread`.
#[inline(never)]
unsafe fn allocated_otherwise(
    thread: &Thread,
    (pointer, size): (u64, u64),
    may_be_known: bool,
    ip: u64,
    sp: u64,
    fp: u64,
) {
    with_stream(
        thread,
        #[inline(always)]
        |workspace| {
            // SAFETY: the registers describe a function that is running on `thread`.
            let stack = unsafe {
                let known = if may_be_known {
                    known_stack(thread, workspace, Registers { ip, sp, fp })
                } else {
                    None
                };
                known.or_else(|| walked_stack(thread, workspace, ip, sp, fp))?
            };
            match size.try_into() {
                Ok(size) => workspace.stream.write_words(&Compact::alloc(pointer, size, stack)),
                Err(_) => workspace.stream.write(Entry::Alloc { pointer, size, stack }),
            }
        },
    );
}

/// Writes a free. It needs no stack, because a free is charged to the stack that allocated the block.
#[inline(always)]
pub fn freeing(thread: &Thread, pointer: usize) {
    let written = workspace::with_kept(
        thread,
        #[inline(always)]
        |Workspace { stream, .. }| {
            (!thread.is_muted.get() && stream.is_sole_writer()).then_some(())?;
            stream.try_write(&Compact::free(pointer as u64)?)
        },
    );
    if written.is_none() {
        freeing_otherwise(thread, pointer as u64);
    }
}

#[inline(never)]
fn freeing_otherwise(thread: &Thread, pointer: u64) {
    with_stream(thread, |Workspace { stream, .. }| match Compact::free(pointer) {
        Some(words) => stream.write_words(&words),
        None => stream.write(Entry::Free { pointer }),
    });
}

#[inline(never)]
pub fn reallocating(thread: &Thread, old: usize) {
    with_stream(thread, |workspace| workspace.stream.write(Entry::ReallocStart { old: old as u64 }));
}

#[inline(always)]
pub fn reallocated(thread: &Thread, pointer: usize, size: usize, old: usize, old_size: usize) {
    let (pointer, old_size) = (NonZeroU64::new(pointer as u64), NonZeroU64::new(old_size as u64));
    let (size, old) = (size as u64, old as u64);
    write_with_stack(thread, |stack| Entry::Realloc { pointer, size, stack, old, old_size });
}

/// Sends `report` with the stack of the function that this is inlined into.
#[inline(always)]
pub fn report_with_stack(thread: &Thread, report: GuardReport) {
    write_with_stack(thread, |stack| Entry::Guard(report, Some(stack)));
}

/// Writes an entry with the stack of the function that this is inlined into.
#[inline(always)]
pub fn write_with_stack(thread: &Thread, entry: impl FnOnce(StackIndex) -> Entry) {
    let now = arch::registers();
    with_stream(
        thread,
        #[inline(always)]
        |workspace| {
            // SAFETY: `now` describes the function that this is inlined into, which is running on `thread`.
            let stack = unsafe {
                known_stack(thread, workspace, now)
                    .or_else(|| walked_stack(thread, workspace, now.ip, now.sp, now.fp))
            }?;
            workspace.stream.write(entry(stack))
        },
    );
    now.outlive_call();
}

pub fn sampled(thread: &Thread, sample: Sample) {
    write_rare(thread, sample.has_stack(), |stack| Entry::Sample(sample, stack));
}

pub fn mapped(thread: &Thread, mapping: Mapping) {
    write_rare(thread, mapping.change.has_stack(), |stack| Entry::Mapping(mapping, stack));
}

/// Writes an entry whose stack, if it has one, is not worth predicting.
#[inline(never)]
fn write_rare(thread: &Thread, has_stack: bool, entry: impl FnOnce(Option<StackIndex>) -> Entry) {
    let registers = arch::registers();
    with_stream(
        thread,
        #[inline(always)]
        |workspace| {
            let mut stack = None;
            if has_stack {
                // SAFETY: `registers` describe this function, which runs on `thread`.
                stack = Some(unsafe { only_walked_stack(thread, workspace, registers) }?);
            }
            workspace.stream.write(entry(stack))
        },
    );
    registers.outlive_call();
}

/// Sends `report` with a stack that was saved earlier. `addresses` are its inner frames, outermost first.
#[allow(dead_code, reason = "only the shim has modes")]
pub fn report_with_frames(thread: &Thread, report: GuardReport, addresses: &[u64]) {
    // No walk uses this seed, so the id cannot be that of a whole stack.
    let seed = !modules::unloads();
    let id = addresses.iter().fold(seed, |id, &address| mix(id, address));
    let stack = Stack { addresses, id, seed, is_cut: true, may_be_unloaded: true, proof: None };
    with_stream(thread, |Workspace { stream, sent_to_stream, line, .. }| {
        // SAFETY: code that has been unloaded since is not found, and gets no module.
        let index = sent_to_stream
            .index_of(&stack)
            .or_else(|| unsafe { sent_to_stream.add(&stack, stream, line) })?;
        stream.write(Entry::Guard(report, Some(index)))
    });
}

/// Makes the thread known even if it never allocates, since it may start one that does.
#[allow(dead_code, reason = "only the shim sees threads start")]
pub fn introduce(thread: &Thread) {
    if thread.builtin.token.get().is_none_or(|token| Some(token) != process::token()) {
        with_stream(thread, |_| Some(()));
    }
}

/// Writes any entry. Returns `None` if it was not written, as when the thread is muted.
#[allow(dead_code, reason = "only the shim has modes")]
pub fn write(thread: &Thread, entry: Entry) -> Option<()> {
    let mut written = None;
    with_stream(thread, |workspace| workspace.stream.write(entry).inspect(|()| written = Some(())));
    written
}

pub fn note(thread: &Thread, note: Note, text: &[u8]) {
    with_stream(thread, |workspace| workspace.stream.send_with_text(Description::Note(note), text));
}

pub fn report(thread: &Thread, step: Lifecycle, text: &[u8]) {
    with_stream(thread, |Workspace { stream, .. }| {
        Description::text(text).try_for_each(|piece| stream.send(piece))?;
        stream.write(Entry::Lifecycle(step))
    });
}
