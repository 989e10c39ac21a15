//! Measuring stack use: paint the unused part, run, and see how far the paint is gone.

use std::hint::black_box;
use std::ptr::with_exposed_provenance_mut;
use std::thread::Builder;

use crate::hook::stack_pointer;
use crate::untracked;

/// The size of the thread's stack. It is address space only, until it is painted or used.
pub const STACK_BYTES: usize = 256 << 20;
const PAGE: usize = 4096;
/// The bytes that are left unpainted, for the frames of the calls that paint and read.
const MARGIN: usize = 2 * PAGE;
/// A megabyte is left for thread-locals and for the frames further out.
const MAX_PAINTED: usize = STACK_BYTES - (1 << 20);
const PAINT: u8 = 0xa5;

#[derive(Clone, Copy, Default)]
pub struct StackUse {
    pub bytes: usize,
    /// The use went past the paint, so `bytes` is a lower bound.
    pub is_off_scale: bool,
}

/// Measures stack use. It exists only near the top of a stack of [`STACK_BYTES`], and cannot leave its
/// thread.
pub struct Gauge(std::marker::PhantomData<*const ()>);

/// Runs `work` on a thread of its own, whose start and end are not counted, and passes its panic on.
#[track_caller]
pub fn with_gauge<T: Send>(work: impl FnOnce(&Gauge) -> T + Send) -> T {
    let outcome = untracked(|| {
        std::thread::scope(|scope| {
            let builder = Builder::new().stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, || work(&Gauge(std::marker::PhantomData)));
            thread.map(|thread| thread.join())
        })
    });
    match outcome {
        Ok(result) => result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => panic!("cannot start a thread with {} MiB of stack: {error}", STACK_BYTES >> 20),
    }
}

impl Gauge {
    /// Returns how much stack `work` uses. It paints well over `expected` bytes.
    #[inline(never)]
    pub fn read(&self, expected: usize, work: &mut dyn FnMut()) -> StackUse {
        let pages = expected.saturating_mul(3).saturating_add(2 << 20).min(MAX_PAINTED) / PAGE;
        let top = (stack_pointer() - MARGIN) & !(size_of::<u64>() - 1);
        let bottom = top - pages * PAGE;
        // Paint downwards, as Windows extends a stack one page at a time.
        for page in (bottom..top).step_by(PAGE).rev() {
            // SAFETY: the page is in this thread's stack, below every live frame.
            unsafe { black_box(with_exposed_provenance_mut::<u8>(page)).write_bytes(PAINT, PAGE) };
        }
        below_margin(work);
        // SAFETY: the word is aligned, and lies in the part of this thread's stack that was painted above.
        let read = |address| unsafe { with_exposed_provenance_mut::<u64>(address).read_volatile() };
        let mut deepest = bottom;
        while deepest < top && read(deepest) == const { u64::from_ne_bytes([PAINT; 8]) } {
            deepest += size_of::<u64>();
        }
        // A large frame may write only one word in each page.
        StackUse { bytes: top - deepest, is_off_scale: deepest - bottom <= PAGE }
    }
}

#[inline(never)]
fn below_margin(work: &mut dyn FnMut()) {
    let filler = [0_u8; MARGIN];
    black_box(&filler);
    work();
    black_box(&filler);
}
