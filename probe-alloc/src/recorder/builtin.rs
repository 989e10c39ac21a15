//! Allocator calls, as the builtin recorder writes them to a stream.
//!
//! The usual path is that of a sole writer whose stack is predicted. It calls nothing, and leaves
//! any other case to a function that starts over. With no value to keep across a call, it has few
//! registers to save.

use std::ffi::CStr;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::arch::{self, Registers};
use super::describe::Output;
use super::os::modules;
use super::os::sys::{self, Advice, Auxiliary};
use super::process;
use super::thread::{AtEnd, Thread};
use super::transport::{Stream, connection};
use super::unwind::Predictor;
use super::wire::description::{Description, Note};
use super::wire::entry::{Compact, Entry, Lifecycle, StackIndex};
use super::wire::shared::Shared;
use super::workspace::{self, Workspace};

/// A thread that walks fewer stacks than this does without a predictor.
const WALKS_BEFORE_PREDICTING: u32 = 32;

/// Connects to the collector whose shared file is at `path`, and says whether there is one.
///
/// # Safety
/// It is called once, before the program has started a thread.
pub unsafe fn start(thread: &Thread, path: Option<&CStr>) -> bool {
    extern "C" fn nothing() {}
    if path.and_then(connection::open).is_none() {
        return false;
    }
    thread.muted(|| sys::pthread_atfork(nothing, nothing, process::wipe));
    // SAFETY: the caller's promise. The kernel gives the path as a C string.
    let started_by = unsafe {
        modules::save_executable_path();
        sys::auxiliary(Auxiliary::ExecPath).map(|path| CStr::from_ptr(path as *const _))
    };
    with_stream(thread, |Workspace { stream, .. }| {
        stream.send_with_text(Description::Program, modules::saved_executable_path().unwrap_or_default())
    });
    report(thread, Lifecycle::Started, started_by.unwrap_or_default().to_bytes());
    true
}

/// Runs `work` once the stream is ready for this thread's next event.
#[inline(always)]
fn with_stream(thread: &Thread, work: impl FnOnce(&mut Workspace) -> Option<()>) {
    let Some(shared) = connection::current().filter(|_| !thread.is_muted.get()) else { return };
    let had_memory = workspace::with_any(
        thread,
        #[inline(always)]
        |workspace| {
            if !workspace.stream.is_sole_writer() {
                prepare(thread, shared, workspace)?;
            }
            work(workspace)
        },
    );
    if had_memory.is_none() {
        shared.header.drops.fetch_add(1, Relaxed);
    }
}

#[inline(always)]
fn prepare(thread: &Thread, shared: &Shared, workspace: &mut Workspace) -> Option<()> {
    let (process, token) = process::current();
    if workspace.stream.belongs_to(token) {
        workspace.stream.stamp(&shared.header, process)?;
    } else {
        forget_stacks(workspace);
        workspace.stream.begin(process, token)?;
    }
    if workspace.stream.thread.is_none() {
        name_thread(thread, shared, &mut workspace.stream)
    } else {
        Some(())
    }
}

/// Says whose entries follow.
#[cold]
#[inline(never)]
fn name_thread(thread: &Thread, shared: &Shared, stream: &mut Stream) -> Option<()> {
    // A signal handler must not send the thread's key through another stream in between.
    thread.muted(|| {
        let (told, (_, token)) = (&thread.builtin, process::current());
        let earlier = told.token.replace(Some(token));
        if earlier != Some(token) {
            let earlier_key = told.key.replace(Some(connection::new_key(&shared.header)));
            if earlier.is_some_and(|earlier| earlier.image() != token.image()) {
                told.parent.set(earlier_key);
            }
            told.has_full_name.set(false);
            told.short_name.take();
            thread.call_at_end(AtEnd::TellBuiltin, end_thread);
        }
        stream.write(Entry::Thread {
            thread: told.key.get()?,
            parent: told.parent.get(),
            tid: sys::thread_id(),
        })?;
        stream.thread = told.key.get();
        update_short_name(thread, stream)
    })
}

fn update_short_name(thread: &Thread, stream: &mut Stream) -> Option<()> {
    let name = sys::thread_name();
    let has_changed = thread.builtin.short_name.replace(name) != name;
    if has_changed { stream.send_with_text(Description::ShortName, &name) } else { Some(()) }
}

fn end_thread(thread: &Thread) {
    if thread.builtin.token.get() == process::token() {
        with_stream(thread, |Workspace { stream, .. }| {
            update_short_name(thread, stream)?;
            stream.send(Description::ThreadEnd)
        });
    }
}

#[cold]
fn forget_stacks(workspace: &mut Workspace) {
    workspace.unloads = modules::unloads();
    workspace.sent_to_stream.clear();
    workspace.by_hash.clear();
    workspace.sizes.clear();
    workspace.predictor.iter_mut().for_each(|predictor| predictor.clear());
}

/// # Safety
/// `registers` describes a function that is running.
#[inline(always)]
unsafe fn predicted_stack(workspace: &mut Workspace, registers: Registers) -> Option<StackIndex> {
    (workspace.unloads == modules::unloads()).then_some(())?;
    // SAFETY: the caller's promise.
    unsafe { workspace.predictor.as_mut()?.predict(registers) }
}

/// While stacks come in random order, most are known all the same.
///
/// # Safety
/// As for [`predicted_stack`].
#[inline(always)]
unsafe fn recognised_stack(thread: &Thread, workspace: &mut Workspace, now: Registers) -> Option<StackIndex> {
    let Workspace { predictor, walker, sizes, unloads, .. } = workspace;
    let predictor = predictor.as_mut().filter(|it| it.stays_paused() && *unloads == modules::unloads())?;
    // SAFETY: the caller's promise.
    let stack = unsafe { walker.recognise(now, &thread.bounds, sizes) }?;
    predictor.count_miss();
    Some(stack)
}

/// The index of the stack, which is described first if it is new. The registers come apart, so that
/// they are passed in registers.
///
/// # Safety
/// As for [`predicted_stack`].
#[inline(never)]
unsafe fn walked_stack(
    thread: &Thread,
    workspace: &mut Workspace,
    ip: u64,
    sp: u64,
    fp: u64,
) -> Option<StackIndex> {
    if workspace.unloads != modules::unloads() || workspace.sent_to_stream.is_full() {
        forget_stacks(workspace);
        workspace.stream.write(Entry::ForgetStacks)?;
    }
    let Workspace { stream, predictor, walks, by_hash, sizes, sent_to_stream, walker, line, .. } = workspace;
    *walks = walks.saturating_add(1);
    if *walks == WALKS_BEFORE_PREDICTING {
        walker.forget_common_frames();
        // SAFETY: zeros are an empty predictor, and the mapping is never removed.
        *predictor = sys::map_advised(size_of::<Predictor>(), Advice::NoHugePages)
            .map(|at| unsafe { at.cast().as_mut() });
    }
    let registers = Registers { ip, sp, fp };
    if predictor.as_mut().is_some_and(|predictor| predictor.count_miss()) {
        walker.forget_common_frames();
    }
    let is_random = predictor.as_ref().is_some_and(|predictor| predictor.is_paused());
    // SAFETY: the caller's promise.
    let hash = if is_random { unsafe { walker.hash(registers, &thread.bounds) } } else { None };
    if let Some(index) = hash.and_then(|hash| by_hash.get(hash)) {
        return Some(index);
    }
    // SAFETY: the caller's promise.
    let stack = unsafe { walker.walk(registers, &thread.bounds, line) };
    let mut look_up = || {
        sent_to_stream.index_of(&stack).or_else(|| {
            update_short_name(thread, stream)?;
            // SAFETY: the stack is this thread's.
            unsafe { sent_to_stream.add(&stack, stream, line) }
        })
    };
    let index = match (predictor, stack.proof) {
        (Some(predictor), Some(proof)) => predictor.learn(registers, proof, look_up)?,
        _ => look_up()?,
    };
    // SAFETY: the caller's promise.
    let mut teach = || unsafe { walker.teach(registers, &thread.bounds, sizes, index) };
    if let Some(hash) = hash.filter(|_| teach().is_none()) {
        by_hash.insert(hash, index);
    }
    Some(index)
}

/// After an allocation that succeeded.
#[inline(always)]
pub fn allocated(thread: &Thread, pointer: usize, size: usize) {
    let registers @ Registers { ip, sp, fp } = arch::registers();
    let mut may_predict = true;
    let written = workspace::with_kept(
        thread,
        #[inline(always)]
        |workspace| {
            let size = size.try_into().ok()?;
            (!thread.is_muted.get() && workspace.stream.is_sole_writer() && workspace.stream.has_room(2))
                .then_some(())?;
            may_predict = false;
            // SAFETY: the registers are those of the function that this is inlined into.
            let stack = unsafe { predicted_stack(workspace, registers) }?;
            workspace.stream.try_write(&Compact::alloc(pointer as u64, size, stack))
        },
    );
    if written.is_none() {
        // SAFETY: likewise.
        unsafe { allocated_otherwise(thread, (pointer as u64, size as u64), may_predict, ip, sp, fp) };
        registers.outlive_call();
    }
}

#[inline(never)]
unsafe fn allocated_otherwise(
    thread: &Thread,
    (pointer, size): (u64, u64),
    may_predict: bool,
    ip: u64,
    sp: u64,
    fp: u64,
) {
    with_stream(
        thread,
        #[inline(always)]
        |workspace| {
            // SAFETY: the caller's registers.
            let stack = unsafe {
                let now = Registers { ip, sp, fp };
                let predicted = if may_predict { predicted_stack(workspace, now) } else { None };
                let known =
                    if predicted.is_none() { recognised_stack(thread, workspace, now) } else { predicted };
                known.or_else(|| walked_stack(thread, workspace, ip, sp, fp))?
            };
            match size.try_into() {
                Ok(size) => workspace.stream.write_words(&Compact::alloc(pointer, size, stack)),
                Err(_) => workspace.stream.write(Entry::Alloc { pointer, size, stack }),
            }
        },
    );
}

/// Before a free. It needs no stack: a free is charged to its block's.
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

/// Before a reallocation.
#[inline(never)]
pub fn reallocating(thread: &Thread, old: usize, old_size: Option<NonZeroU64>) {
    let told = &thread.builtin;
    let depth = told.reallocation_depth.replace(told.reallocation_depth.get().wrapping_add(1));
    compiler_fence(SeqCst);
    told.reallocations[depth % told.reallocations.len()].set((old as u64, old_size));
    with_stream(thread, |workspace| workspace.stream.write(Entry::ReallocStart { old: old as u64 }));
}

/// After a reallocation, with a null pointer if it failed.
#[inline(always)]
pub fn reallocated(thread: &Thread, pointer: usize, size: usize) {
    let registers @ Registers { ip, sp, fp } = arch::registers();
    let told = &thread.builtin;
    let depth = told.reallocation_depth.get().wrapping_sub(1);
    let (old, old_size) = told.reallocations[depth % told.reallocations.len()].get();
    with_stream(
        thread,
        #[inline(always)]
        |workspace| {
            // SAFETY: the registers are those of the function that this is inlined into.
            let stack = unsafe {
                predicted_stack(workspace, registers)
                    .or_else(|| recognised_stack(thread, workspace, registers))
                    .or_else(|| walked_stack(thread, workspace, ip, sp, fp))?
            };
            let (pointer, size) = (NonZeroU64::new(pointer as u64), size as u64);
            workspace.stream.write(Entry::Realloc { pointer, size, stack, old, old_size })
        },
    );
    told.reallocation_depth.set(depth);
}

/// Makes the thread known even if it never allocates, since it may start one that does.
#[allow(dead_code, reason = "only the shim sees threads start")]
pub fn introduce(thread: &Thread) {
    if thread.builtin.token.get().is_none_or(|token| Some(token) != process::token()) {
        with_stream(thread, |_| Some(()));
    }
}

/// `None` if the entry was not written, as when the thread is muted.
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
