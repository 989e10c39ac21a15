//! The large per-thread state: an unwinder, a stream, and the stacks that were described. Threads
//! take one from a pool and give it back, so memory follows the threads that are alive.
//!
//! Whoever holds a workspace has it alone. A signal handler that allocates meanwhile takes another.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use super::arch;
use super::describe::SentStacks;
use super::os::modules;
use super::os::procfs::LineBuffer;
use super::os::sys::{self, Advice, PAGE_BYTES};
use super::table::Table;
use super::thread::{AtEnd, Thread};
use super::transport::Stream;
use super::unwind::{FrameSizes, Predictor, Stack, Walker};
use super::wire::entry::StackIndex;

/// All zeros is a new workspace. The small fields come first, to share a page.
#[repr(C)]
pub struct Workspace {
    pub stream: Stream,
    /// Predicts stacks that the stream knows. It is large, so it is made only once the thread has proved
    /// busy.
    pub predictor: Option<&'static mut Predictor>,
    pub walks: u32,
    /// The stream's stacks by their [`Walker::hash`], for those that cannot be predicted.
    pub by_hash: Table<StackIndex>,
    /// How many libraries had been unloaded when `sent_to_stream` was last cleared.
    pub unloads: u64,
    /// The thread's introduction and the count of unloads when `sent_to_probes` was last cleared.
    pub probes_epoch: (u64, u64),
    pub sent_to_stream: SentStacks,
    pub walker: Walker,
    pub sent_to_probes: SentStacks,
    pub line: LineBuffer,
    /// A quicker `by_hash`, for stacks whose frames all have fixed sizes.
    pub sizes: FrameSizes,
}

impl Workspace {
    /// Forgets which stacks the stream knows, and frees the tables of those.
    #[cold]
    pub fn forget_stacks(&mut self) {
        self.unloads = modules::unloads();
        self.sent_to_stream.clear();
        self.by_hash.clear();
        self.sizes.clear();
        self.predictor.iter_mut().for_each(|predictor| predictor.clear());
    }
}

/// A workspace with its link in the pool. The link lies outside the workspace, because a thread that
/// loses the race for it may still read the link while the winner holds `&mut Workspace`.
#[repr(C)]
struct Pooled {
    /// While it is in the pool, the [`Top`] that was there before it.
    below: AtomicU64,
    workspace: Workspace,
}

/// The top of the pool, which is a lock-free stack. It holds the page number of a [`Pooled`], or 0, and a
/// count of changes, so that one that was taken and put back is not mistaken for one that stayed.
#[derive(Clone, Copy)]
struct Top(u64);

static POOL: AtomicU64 = AtomicU64::new(0);

impl Top {
    const COUNT_BITS: u32 = 24;

    fn pooled(self) -> Option<NonNull<Pooled>> {
        NonNull::new(((self.0 >> Self::COUNT_BITS) * PAGE_BYTES) as *mut Pooled)
    }

    fn followed_by(self, pooled: Option<NonNull<Pooled>>) -> u64 {
        let page = pooled.map_or(0, |pooled| pooled.as_ptr() as u64 / PAGE_BYTES);
        (page << Self::COUNT_BITS) | (self.0.wrapping_add(1) % (1 << Self::COUNT_BITS))
    }
}

fn below(pooled: NonNull<Pooled>) -> &'static AtomicU64 {
    // SAFETY: a `Pooled` is never unmapped, and no `&mut` ever covers this field.
    unsafe { &(*pooled.as_ptr()).below }
}

#[cold]
fn acquire() -> Option<NonNull<Pooled>> {
    let popped = POOL.fetch_update(AcqRel, Acquire, |top| {
        Some(Top(top).followed_by(Top(below(Top(top).pooled()?).load(Relaxed)).pooled()))
    });
    match popped {
        Ok(top) => Top(top).pooled(),
        Err(_) => sys::map_advised(size_of::<Pooled>(), Advice::NoHugePages).map(NonNull::cast),
    }
}

#[cold]
fn release(workspace: NonNull<Pooled>) {
    lend(workspace, |workspace| workspace.stream.leave_thread());
    let _ = POOL.fetch_update(AcqRel, Acquire, |top| {
        below(workspace).store(top, Relaxed);
        Some(Top(top).followed_by(Some(workspace)))
    });
}

/// Runs `work` on the workspace. The fences keep its accesses between the taking and the giving back, as a
/// signal handler on this thread sees them.
#[inline(always)]
fn lend<T>(pooled: NonNull<Pooled>, work: impl FnOnce(&mut Workspace) -> T) -> T {
    compiler_fence(SeqCst);
    // SAFETY: each caller has taken the only pointer to this workspace out of the pool or out of its thread.
    let result = work(unsafe { &mut (*pooled.as_ptr()).workspace });
    compiler_fence(SeqCst);
    result
}

/// Lends out the workspace that the thread keeps, if it has one and has not lent it already.
#[inline(always)]
pub fn with_kept<T>(thread: &Thread, work: impl FnOnce(&mut Workspace) -> Option<T>) -> Option<T> {
    let kept = thread.workspace.take()?;
    let result = lend(kept.cast(), work);
    thread.workspace.set(Some(kept));
    result
}

/// Lends out the thread's workspace, or another. `None` if there is no memory for one.
#[inline(always)]
pub fn with_any<T>(thread: &Thread, work: impl FnOnce(&mut Workspace) -> T) -> Option<T> {
    let kept = thread.workspace.take();
    let workspace = kept.map(NonNull::cast).or_else(acquire)?;
    let result = lend(workspace, work);
    if kept.is_some() {
        thread.workspace.set(kept);
    } else {
        keep_or_release(thread, workspace);
    }
    Some(result)
}

#[cold]
fn keep_or_release(thread: &Thread, workspace: NonNull<Pooled>) {
    if thread.has_had_workspace.replace(true) {
        return release(workspace);
    }
    thread.call_at_end(AtEnd::ReturnWorkspace, give_back);
    thread.workspace.set(Some(workspace.cast()));
}

/// Returns the workspace that the thread keeps to the pool.
pub fn give_back(thread: &Thread) {
    thread.workspace.take().into_iter().for_each(|kept| release(kept.cast()));
}

/// Frees every workspace in the pool.
///
/// # Safety
/// No other thread may use the pool meanwhile.
#[allow(dead_code, reason = "only the attached shim outlasts a recording")]
pub unsafe fn unmap_all() {
    let mut top = Top(POOL.swap(0, Acquire));
    while let Some(pooled) = top.pooled() {
        top = Top(below(pooled).load(Relaxed));
        let predictor = lend(pooled, |workspace| {
            workspace.forget_stacks();
            workspace.walker.forget_rules();
            workspace.predictor.take()
        });
        // SAFETY: both are whole mappings, and the pool had the only way to them.
        unsafe {
            predictor.into_iter().for_each(|it| sys::unmap(NonNull::from(it).cast(), size_of::<Predictor>()));
            sys::unmap(pooled.cast(), size_of::<Pooled>());
        }
    }
}

/// Passes the calling function's stack to `read`. Returns `None` if the thread is muted, or if there is no
/// memory for a workspace.
#[inline(always)]
#[allow(dead_code, reason = "the shim has no use for it")]
pub fn with_stack<T>(thread: &Thread, read: impl FnOnce(Stack) -> T) -> Option<T> {
    let registers = arch::registers();
    (!thread.is_muted.get()).then_some(())?;
    with_any(thread, |Workspace { walker, line, .. }| {
        // SAFETY: `registers` describe the function that this is inlined into, which runs on `thread`.
        read(unsafe { walker.walk(registers, &thread.bounds, line) })
    })
}
