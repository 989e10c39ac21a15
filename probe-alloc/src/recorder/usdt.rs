//! The USDT probes and their semaphores, with workarounds for the ways in which lld's layout breaks them.
//!
//! Each probe has six arguments; `docs/probes.md` lists them.

use std::arch::{asm, global_asm, naked_asm};

use super::arch::{self, address_of_symbol, probe_arguments};
use super::wire::sample::{SPARE_SITES, UNIT_SEMAPHORE_OFFSET};

// usdt defines a semaphore only if nobody has yet. Ours differ from its own in three ways:
// - They are aligned. At an odd address, the kernel refuses to attach.
// - They start a page. A probe whose semaphore shares a file page with RELRO never fires.
// - The four that matter outside a measurement lie in one word, so one load tests them all.
global_asm!(
    r#".pushsection .probes, "aw", "progbits""#,
    ".balign {page}",
    ".irp name, LockedAllocator_alloc, LockedAllocator_dealloc, LockedAllocator_realloc, AllocSample_sample, LockedAllocator_alloc_locked, LockedAllocator_dealloc_locked, LockedAllocator_realloc_locked, LockedAllocator_context, AllocFlame_stack, AllocSample_unit",
    r".globl __usdt_sema_\name",
    r".hidden __usdt_sema_\name",
    r"__usdt_sema_\name:",
    ".zero 2",
    ".endr",
    ".popsection",
    page = const arch::MAX_PAGE_BYTES,
);

/// The discriminant is the index of the probe's semaphore.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    Alloc = 0,
    Dealloc = 1,
    Realloc = 2,
    Sample = 3,
    AllocLocked = 4,
    DeallocLocked = 5,
    ReallocLocked = 6,
    Context = 7,
    Stack = 8,
}

pub const SEMAPHORES: usize = 9;

#[inline(always)]
fn semaphores() -> *const u16 {
    address_of_symbol!("__usdt_sema_LockedAllocator_alloc") as *const u16
}

/// Non-zero while `alloc`, `dealloc`, `realloc` or `sample` is attached.
#[inline(always)]
pub fn unlocked_semaphores() -> u64 {
    // SAFETY: the first four semaphores form one aligned word, which only the kernel writes.
    unsafe { arch::read_word(semaphores() as u64) }
}

/// How much one attached site adds to the `sample` probe's semaphore. See [`UNIT_SEMAPHORE_OFFSET`].
pub fn sample_unit() -> u16 {
    const INDEX: usize = Probe::Sample as usize + UNIT_SEMAPHORE_OFFSET as usize / size_of::<u16>();
    const { assert!(INDEX == SEMAPHORES) };
    // SAFETY: the assembly above defines one more semaphore after those of the probes.
    unsafe { semaphores().add(INDEX).read_volatile() }.max(1)
}

#[allow(non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/probes.rs"));
}

/// `perf probe` takes a probe's file offset from `.stapsdt.base`, which must therefore be in the same
/// segment as the code. The first definition decides its flags.
macro_rules! define_base {
    () => {
        r#".ifndef _.stapsdt.base
        .pushsection .stapsdt.base, "axGR", "progbits", .stapsdt.base, comdat
        .weak _.stapsdt.base
        .hidden _.stapsdt.base
        _.stapsdt.base:
        .space 1
        .size _.stapsdt.base, 1
        .popsection
        .endif"#
    };
}

/// usdt writes a note for each inlined copy of a probe, so each lives in one function.
macro_rules! site {
    ($provider:ident, $probe:ident) => {
        #[inline(never)]
        #[allow(clippy::undocumented_unsafe_blocks, clippy::redundant_closure_call)]
        extern "C" fn $probe(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) {
            // SAFETY: directives only; no instruction is emitted here.
            #[allow(named_asm_labels)]
            unsafe {
                asm!(define_base!(), options(nomem, nostack, preserves_flags));
            }
            generated::$provider::$probe!(|| (a, b, c, d, e, f));
        }
    };
}

site!(LockedAllocator, alloc);
site!(LockedAllocator, dealloc);
site!(LockedAllocator, realloc);
site!(LockedAllocator, alloc_locked);
site!(LockedAllocator, dealloc_locked);
site!(LockedAllocator, realloc_locked);
site!(LockedAllocator, context);
site!(AllocFlame, stack);

/// The `sample` probe. It is written by hand, because usdt cannot put the spare sites right after it.
// SAFETY: the body is a `nop` and a `ret`, so it keeps C's calling convention.
#[unsafe(naked)]
#[allow(named_asm_labels)]
extern "C" fn sample(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) {
    naked_asm!(
        define_base!(),
        "990: nop",
        "ret",
        ".rept {spare_sites} + 1",
        "nop",
        ".endr",
        r#".pushsection .note.stapsdt, "", "note""#,
        ".balign 4",
        ".4byte 992f - 991f, 994f - 993f, 3",
        r#"991: .asciz "stapsdt""#,
        "992: .balign 4",
        "993: .8byte 990b, _.stapsdt.base, __usdt_sema_AllocSample_sample",
        concat!(r#".asciz "AllocSample", "sample", ""#, probe_arguments!(), r#"""#),
        "994: .balign 4",
        ".popsection",
        spare_sites = const SPARE_SITES,
    );
}

impl Probe {
    /// How many tracers are attached.
    #[inline(always)]
    pub fn tracers(self) -> u16 {
        // SAFETY: each discriminant is the index of a semaphore.
        unsafe { semaphores().add(self as usize).read_volatile() }
    }

    #[inline(always)]
    pub fn is_attached(self) -> bool {
        self.tracers() != 0
    }

    #[inline(always)]
    pub fn fire(self, [a, b, c, d, e, f]: [u64; 6]) {
        let site = match self {
            Self::Alloc => alloc,
            Self::Dealloc => dealloc,
            Self::Realloc => realloc,
            Self::Sample => sample,
            Self::AllocLocked => alloc_locked,
            Self::DeallocLocked => dealloc_locked,
            Self::ReallocLocked => realloc_locked,
            Self::Context => context,
            Self::Stack => stack,
        };
        site(a, b, c, d, e, f);
    }
}
