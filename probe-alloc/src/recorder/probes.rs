//! Reports allocator calls, threads and stacks through the USDT probes.

use std::mem::MaybeUninit;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::arch;
use super::describe::Output;
use super::os::{procfs, sys};
use super::process;
use super::thread::{AtEnd, Thread};
use super::usdt::Probe;
use super::wire::description::{Description, Introduction, Note, Sequence};
use super::wire::mapping::Mapping;
use super::wire::sample::Sample;
use super::workspace::{self, Workspace};

/// An idle process cannot see one tracer leave and another come. So after a silence this long, a thread
/// assumes that its tracer is new, and describes everything again.
const SILENCE: Duration = Duration::from_millis(50);

static STARTED_UNTRACED: AtomicBool = AtomicBool::new(false);
static INTRODUCTIONS: AtomicU64 = AtomicU64::new(0);

/// Call it as the program starts, so that a tracer that comes later is told that it has missed some.
#[allow(dead_code, reason = "no tracer comes late to the shim")]
pub fn note_start() {
    STARTED_UNTRACED.store(!Probe::Context.is_attached(), Relaxed);
}

/// Sends descriptions through one probe. Those that belong together are sent while the thread is
/// muted, so that a signal handler's do not come between them.
struct ProbeOutput<'a>(Probe, &'a Thread);

impl Output for ProbeOutput<'_> {
    fn send(&mut self, description: Description) -> Option<()> {
        let &mut Self(probe, thread) = self;
        if probe.is_attached() {
            let ((kind, [first, second, third]), pid) = (description.encode(), process::current().0.pid());
            probe.fire([kind.into(), first, second, third, next_sequence(thread, probe), pid.into()]);
        }
        Some(())
    }
}

fn next_sequence(thread: &Thread, probe: Probe) -> u64 {
    let in_thread = &thread.probes.sequences[probe as usize];
    in_thread.set(in_thread.get().wrapping_add(1));
    let in_process = process::current().0.sequences[probe as usize].fetch_add(1, Relaxed).wrapping_add(1);
    Sequence { in_thread: in_thread.get(), in_process }.encode()
}

/// Describes the thread, unless the tracers know it already. Call it before firing any other probe.
pub fn introduce(thread: &Thread) {
    if has_new_tracer(thread) || thread.probes.token.get() != Some(process::current().1) {
        thread.muted(|| send_introduction(thread));
    }
}

fn has_new_tracer(thread: &Thread) -> bool {
    let tracers = [Probe::Context.tracers(), Probe::Stack.tracers()];
    let before = thread.probes.tracers.replace(tracers);
    if tracers == [0; 2] {
        return false;
    }
    let now = Instant::now();
    let last = thread.probes.last_fired.replace(MaybeUninit::new(now));
    // SAFETY: `last` is read only if `before` equals `tracers`, so the previous call found tracers and set
    // it.
    before != tracers || now.saturating_duration_since(unsafe { last.assume_init() }) > SILENCE
}

#[cold]
fn send_introduction(thread: &Thread) {
    let (told, (process, token)) = (&thread.probes, process::current());
    let is_repeated = told.image.replace(token.image()) == token.image();
    if !is_repeated {
        // This is a new thread, or the one thread of a forked child.
        let earlier_tid = told.tid.replace(NonZeroU32::new(sys::thread_id()));
        told.parent_tid.set(earlier_tid.or(told.parent_tid.get()));
        told.sequences.iter().for_each(|sequence| sequence.set(0));
    }
    told.token.set(Some(token));
    told.introduction.set(INTRODUCTIONS.fetch_add(1, Relaxed) + 1);
    told.has_full_name.set(false);
    told.short_name.take();
    thread.call_at_end(AtEnd::TellProbes, end_thread);

    let mut context = ProbeOutput(Probe::Context, thread);
    context.send(Description::Thread(Introduction {
        pid: process.pid(),
        parent_tid: told.parent_tid.get(),
        image: token.image(),
        hook: process::hook(),
        is_repeated,
        is_late: STARTED_UNTRACED.load(Relaxed),
        watches_mappings: process::WATCHES_MAPPINGS.load(Relaxed),
    }));
    workspace::with_any(thread, |workspace| {
        context
            .send_with_text(Description::Program, procfs::executable(&mut workspace.line).unwrap_or_default())
    });
    update_short_name(thread);
}

fn update_short_name(thread: &Thread) {
    let name = sys::thread_name();
    if thread.probes.short_name.replace(name) != name {
        ProbeOutput(Probe::Context, thread).send_with_text(Description::ShortName, &name);
    }
}

fn end_thread(thread: &Thread) {
    if Probe::Context.is_attached() && thread.probes.token.get() == process::token() {
        thread.muted(|| {
            update_short_name(thread);
            ProbeOutput(Probe::Context, thread).send(Description::ThreadEnd);
        });
    }
}

pub fn note(thread: &Thread, note: Note, text: &[u8]) {
    if Probe::Context.is_attached() && !thread.is_muted.get() {
        introduce(thread);
        let send = || ProbeOutput(Probe::Context, thread).send_with_text(Description::Note(note), text);
        if text.is_empty() {
            send()
        } else {
            thread.muted(send)
        };
    }
}

/// The id of the running stack, which is described first if it is new. This is a function of its
/// own, so that the unwinder's large frame is gone when the probe fires: perf copies only 8 KB of stack.
#[inline(never)]
fn current_stack(thread: &Thread) -> Option<u64> {
    let registers = arch::registers();
    workspace::with_any(thread, |Workspace { probes_epoch, sent_to_probes: sent, walker, line, .. }| {
        // SAFETY: `registers` describe this function, which runs on `thread`.
        let stack = unsafe { walker.walk(registers, &thread.bounds, line) };
        let epoch = (thread.probes.introduction.get(), stack.seed);
        if std::mem::replace(probes_epoch, epoch) != epoch {
            sent.clear();
        }
        if sent.index_of(&stack).is_none() {
            thread.muted(|| {
                sent.forget_latest();
                // SAFETY: `stack` was just walked on the running thread.
                unsafe { sent.add(&stack, &mut ProbeOutput(Probe::Stack, thread), line) };
                update_short_name(thread);
            });
        }
        stack.id
    })
}

/// Fires the `sample` probe, which is attached.
#[inline(never)]
pub fn sampled(thread: &Thread, sample: Sample) {
    introduce(thread);
    let stack = (sample.has_stack() && Probe::Stack.is_attached()).then(|| current_stack(thread)).flatten();
    let [a, b, c, d] = sample.encode();
    Probe::Sample.fire([a, b, c, d, next_sequence(thread, Probe::Sample), stack.unwrap_or(0)]);
}

/// Whether a tracer follows the whole program. One that follows only measurements wants no mappings.
#[inline(always)]
pub fn want_mappings() -> bool {
    Probe::Context.is_attached() && (Probe::Alloc.is_attached() || Probe::Sample.is_attached())
}

/// Sends a change to the program's mappings through the `context` probe.
#[inline(never)]
pub fn mapped(thread: &Thread, mapping: Mapping) {
    introduce(thread);
    let needs_stack = mapping.change.has_stack() && Probe::Stack.is_attached();
    let stack = needs_stack.then(|| current_stack(thread)).flatten().and_then(NonZeroU64::new);
    ProbeOutput(Probe::Context, thread).send(Description::Mapping { mapping, stack });
}

/// Fires the probe of an allocator call, which is attached. `old` is 0 unless the call is a reallocation.
/// `docs/probes.md` lists the probe's arguments.
#[cold]
#[inline(never)]
pub fn fire(thread: &Thread, probe: Probe, pointer: usize, size: usize, old: usize, old_size: usize) {
    if thread.is_muted.get() {
        return;
    }
    introduce(thread);
    let needs_stack = Probe::Stack.is_attached() && !matches!(probe, Probe::Dealloc | Probe::DeallocLocked);
    let stack = needs_stack.then(|| current_stack(thread)).flatten();
    let (process, _) = process::current();
    let ids = [process.pid().into(), process.build_id().map_or(0, NonZeroU64::get)];
    let [third, fourth] = if old == 0 { ids } else { [old as u64, old_size as u64] };
    probe.fire([
        pointer as u64,
        size as u64,
        third,
        fourth,
        next_sequence(thread, probe),
        stack.unwrap_or(0),
    ]);
}
