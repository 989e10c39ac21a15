//! Giving a stack an id, and sending its frames and their modules the first time it is seen.

use std::sync::atomic::Ordering::Relaxed;

use super::announce::{update_short_name, watch_for_end};
use super::mappings::{self, LineBuffer};
use super::probes::Probe;
use super::thread::Thread;
use super::unwind::{Habits, Registers, Stack, UNLOADS};
use super::wire::kind;
use super::workspace::{Described, Workspace, with_kept_workspace, with_workspace};
use super::{Output, build_id};

/// Unwinds from the calling function, for use inside the process. `None` if the core itself is
/// the one allocating, or has no memory.
#[inline(always)]
#[allow(dead_code, reason = "the shim has no use for it")]
pub fn with_stack<T>(thread: &Thread, read: impl FnOnce(Stack) -> T) -> Option<T> {
    let registers = Registers::here();
    (!thread.muted.get()).then_some(())?;
    if !thread.is_watched.get() {
        thread.quietly(|| watch_for_end(thread));
    }
    with_workspace(thread, |workspace| read(workspace.walker.walk(thread, registers, &mut workspace.line)))
}

/// The id of the running function's stack, if the ring knows it and it can be guessed.
#[inline(always)]
pub fn guessed_id(thread: &Thread, registers: Registers) -> Option<u64> {
    with_kept_workspace(
        thread,
        #[inline(always)]
        |workspace| {
            let epoch = Output::Ring.listener(thread).epoch(UNLOADS.load(Relaxed));
            (workspace.described[Output::Ring as usize].epoch == epoch).then_some(())?;
            workspace.habits.guess(registers)
        },
    )?
}

/// The id of the running function's stack, which `output` can then look up; 0 without memory.
#[inline(always)]
pub fn walked_id(thread: &Thread, output: Output, registers: Registers) -> u64 {
    // Not inlined, the closure would get the registers through memory, and stall on reading them.
    let id = with_workspace(
        thread,
        #[inline(always)]
        |Workspace { described, line, walker, habits }| {
            let (described, listener) = (&mut described[output as usize], output.listener(thread));
            let stack = walker.walk(thread, registers, line);
            let is_current = listener.describer.get() == &raw const *described as usize
                && described.epoch == listener.epoch(stack.seed);
            if !is_current {
                catch_up(thread, output, stack.seed, described, habits);
            }
            let proof = stack.proof.filter(|_| output == Output::Ring);
            let is_known = proof.is_some_and(|proof| habits.learn(thread, registers, stack.id, proof));
            if !is_current || !is_known && described.stacks.get(stack.id).is_none() {
                describe(thread, output, &stack, described, line);
            }
            stack.id
        },
    );
    id.unwrap_or(0)
}

/// Forgets what no longer holds, after a change of thread, process, tracer or loaded code.
#[cold]
fn catch_up(thread: &Thread, output: Output, seed: u64, described: &mut Described, habits: &mut Habits) {
    let listener = output.listener(thread);
    let describer = &raw const *described as usize;
    let is_new_thread = listener.describer.replace(describer) != describer;
    // A ring remembers what other threads of this process sent; a new tracer knows nothing.
    let epoch = listener.epoch(seed);
    if described.epoch != epoch || (is_new_thread && output == Output::Probes) {
        (described.epoch, described.module_count) = (epoch, 0);
        thread.quietly(|| {
            described.stacks.clear();
            if output == Output::Ring {
                habits.clear();
            }
        });
    }
    described.depth = 0;
}

#[cold]
#[inline(never)]
fn describe(
    thread: &Thread,
    output: Output,
    stack: &Stack,
    described: &mut Described,
    line: &mut LineBuffer,
) {
    thread.quietly(|| {
        // A signal handler has just described a stack of its own, so neither can lean on its last one.
        let describer = &output.listener(thread).describer;
        if describer.get() != &raw const *described as usize {
            describer.set(0);
            described.depth = 0;
        }
        // Probes can lose records, so their stacks never lean on an earlier one.
        if output == Output::Probes {
            described.depth = 0;
        }
        if stack.may_be_unloaded {
            (described.module_count, described.depth) = (0, 0);
        }

        let earlier = described.frames.iter().take(described.depth);
        let shared = earlier.zip(stack.addresses).take_while(|(earlier, now)| earlier == now).count();
        let fresh = stack.addresses.get(shared..).unwrap_or_default();
        for (kept, &address) in described.frames.iter_mut().skip(shared).zip(fresh) {
            *kept = address;
        }
        described.depth = stack.addresses.len();
        described.stacks.insert(stack.id, ());

        fresh.iter().for_each(|&address| describe_module(thread, output, address, described, line));
        output.write(thread, Probe::Stack, kind::STACK_START, [shared as u64, 0, 0]);
        for frames in fresh.chunks(3) {
            let words = [0, 1, 2].map(|index| frames.get(index).copied().unwrap_or(0));
            output.write(thread, Probe::Stack, kind::FRAMES, words);
        }
        output.write(thread, Probe::Stack, kind::STACK_END, [stack.id, stack.seed, stack.is_cut.into()]);
        update_short_name(thread, output);
    });
}

fn describe_module(
    thread: &Thread,
    output: Output,
    address: u64,
    described: &mut Described,
    line: &mut LineBuffer,
) {
    let mut known = described.modules.iter().take(described.module_count);
    if known.any(|&(start, end)| (start..end).contains(&address)) {
        return;
    }
    let range = mappings::find(address, line, |mapping| {
        // SAFETY: `header` is the start of a readable mapping of a file whose code is running.
        let build_id = mapping.header.map_or(0, |header| unsafe { build_id::read(header) });
        output.write(thread, Probe::Stack, kind::BUILD_ID, [build_id, 0, 0]);
        let place = [mapping.start, mapping.end, mapping.file_offset];
        output.write_text(thread, Probe::Stack, kind::MODULE, place, mapping.path);
        (mapping.start, mapping.end)
    });
    let index = described.module_count % described.modules.len();
    described.modules[index] = range.unwrap_or((address, address.saturating_add(1)));
    described.module_count = index + 1;
}
