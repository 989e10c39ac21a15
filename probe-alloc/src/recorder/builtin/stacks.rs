//! Finds the index by which a stream knows the running stack, in the quickest way that works. A stack that is
//! new to the stream is described to it first.

use crate::recorder::arch::Registers;
use crate::recorder::describe::{Output, SentStacks};
use crate::recorder::os::modules;
use crate::recorder::os::procfs::LineBuffer;
use crate::recorder::os::sys::{self, Advice};
use crate::recorder::thread::Thread;
use crate::recorder::transport::Stream;
use crate::recorder::unwind::{Predictor, Stack};
use crate::recorder::wire::description::Description;
use crate::recorder::wire::entry::{Entry, StackIndex};
use crate::recorder::workspace::Workspace;

/// A thread that walks fewer stacks than this does without a predictor, whose pages and tables would cost more
/// than those walks do.
const WALKS_BEFORE_PREDICTING: u32 = 4096;
/// A thread is named as it starts. So after this many new stacks, its name is asked for only once in as many.
const STACKS_PER_NAME: u32 = 32;

pub fn update_short_name(thread: &Thread, stream: &mut Stream) -> Option<()> {
    let name = sys::thread_name();
    let has_changed = thread.builtin.short_name.replace(name) != name;
    if has_changed { stream.send_with_text(Description::ShortName, &name) } else { Some(()) }
}

/// Finds the stack without a walk: by prediction or, while stacks come in random order, by its frames' sizes.
///
/// # Safety
/// `now` must describe a function that is running on `thread`.
#[inline(always)]
pub unsafe fn known_stack(thread: &Thread, workspace: &mut Workspace, now: Registers) -> Option<StackIndex> {
    let Workspace { predictor, walker, sizes, unloads, .. } = workspace;
    (*unloads == modules::unloads()).then_some(())?;
    let predictor = predictor.as_mut()?;
    if !predictor.stays_paused() {
        // SAFETY: `now` describes a running function.
        return unsafe { predictor.predict(now) };
    }
    // SAFETY: `now` describes a running function, and the bounds are those of its thread.
    let stack = unsafe { walker.recognise(now, &thread.bounds, sizes) }?;
    predictor.count_paused_miss();
    Some(stack)
}

#[inline(always)]
fn forget_stale_stacks(workspace: &mut Workspace) -> Option<()> {
    if workspace.unloads != modules::unloads() || workspace.sent_to_stream.is_full() {
        workspace.forget_stacks();
        workspace.stream.write(Entry::ForgetStacks)?;
    }
    Some(())
}

/// Looks the stack up, and describes it to the stream if it is new.
///
/// # Safety
/// `stack` must be the running thread's, so that its code stays loaded.
#[inline(always)]
unsafe fn index_of(
    thread: &Thread,
    stack: &Stack,
    sent: &mut SentStacks,
    stream: &mut Stream,
    line: &mut LineBuffer,
) -> Option<StackIndex> {
    sent.index_of(stack).or_else(|| {
        let count = thread.builtin.new_stacks.replace(thread.builtin.new_stacks.get().wrapping_add(1));
        if count < STACKS_PER_NAME || count.is_multiple_of(STACKS_PER_NAME) {
            update_short_name(thread, stream)?;
        }
        // SAFETY: `stack` is the running thread's.
        unsafe { sent.add(stack, stream, line) }
    })
}

/// Finds the stack by a plain walk. Samples come in no regular order, so a predictor would be wasted on them.
///
/// # Safety
/// `now` must describe a function that is running on `thread`.
#[inline(always)]
pub unsafe fn only_walked_stack(
    thread: &Thread,
    workspace: &mut Workspace,
    now: Registers,
) -> Option<StackIndex> {
    forget_stale_stacks(workspace)?;
    let Workspace { stream, sent_to_stream, walker, line, .. } = workspace;
    // SAFETY: `now` describes a function that runs on `thread`, so the walk gives the running stack.
    unsafe { index_of(thread, &walker.walk(now, &thread.bounds, line), sent_to_stream, stream, line) }
}

/// Finds the stack by a walk, and teaches it to the quicker ways. The registers are separate arguments, so
/// that they are passed in registers.
///
/// # Safety
/// `ip`, `sp` and `fp` must describe a function that is running on `thread`.
#[inline(never)]
pub unsafe fn walked_stack(
    thread: &Thread,
    workspace: &mut Workspace,
    ip: u64,
    sp: u64,
    fp: u64,
) -> Option<StackIndex> {
    forget_stale_stacks(workspace)?;
    let Workspace { stream, predictor, walks, by_hash, sizes, sent_to_stream, walker, line, .. } = workspace;
    *walks = walks.saturating_add(1);
    // Under a limit on address space, the predictor could take what the program needs.
    if *walks == WALKS_BEFORE_PREDICTING && !sys::has_address_limit() {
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
    // SAFETY: `registers` describe a running function, and the bounds are those of its thread.
    let hash = if is_random { unsafe { walker.hash(registers, &thread.bounds) } } else { None };
    if let Some(index) = hash.and_then(|hash| by_hash.get(hash)) {
        return Some(index);
    }
    // SAFETY: `registers` describe a running function, and the bounds are those of its thread.
    let stack = unsafe { walker.walk(registers, &thread.bounds, line) };
    // SAFETY: `stack` was just walked on the running thread.
    let mut look_up = || unsafe { index_of(thread, &stack, sent_to_stream, stream, line) };
    let index = match (predictor, stack.proof) {
        (Some(predictor), Some(proof)) => predictor.learn(registers, proof, look_up)?,
        _ => look_up()?,
    };
    // SAFETY: `registers` describe a running function, and the bounds are those of its thread.
    let mut teach = || unsafe { walker.teach(registers, &thread.bounds, sizes, index) };
    if let Some(hash) = hash.filter(|_| teach().is_none()) {
        by_hash.insert(hash, index);
    }
    Some(index)
}
