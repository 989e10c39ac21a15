//! On random call paths, every quicker way agrees with a full walk, and a full walk equals libgcc's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::AtomicU64;

use super::last_walk::Proof;
use super::{FrameSizes, Predictor, StackBounds, Walker};
use crate::recorder::arch;
use crate::recorder::os::procfs::LineBuffer;
use crate::recorder::os::sys;
use crate::recorder::wire::description::mix;
use crate::recorder::wire::entry::StackIndex;

struct State {
    predictor: Predictor,
    walker: Walker,
    /// This walker only ever uses the general unwinder, so it remembers nothing.
    plain: Walker,
    bounds: StackBounds,
    line: LineBuffer,
    sizes: FrameSizes,
    predicted: usize,
    recognised: usize,
}

thread_local! {
    static STATE: Cell<*mut State> = const { Cell::new(std::ptr::null_mut()) };
    /// The stacks that have been seen, by their index.
    static STACKS: Cell<Vec<Vec<u64>>> = const { Cell::new(Vec::new()) };
    /// The stack id that each hash has stood for.
    static HASHES: RefCell<BTreeMap<u64, u64>> = const { RefCell::new(BTreeMap::new()) };
    /// The rest of the call path, for a signal handler to go on with.
    static REST: Cell<u32> = const { Cell::new(NO_SIGNAL) };
}
const NO_SIGNAL: u32 = u32::MAX;

/// The return addresses outside the caller, outermost first.
#[inline(never)]
fn by_libgcc() -> Vec<u64> {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            found: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut c_int) -> u64;
    }
    unsafe extern "C" fn visit(context: *mut c_void, found: *mut c_void) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: libgcc has passed its context, and the vector below.
        let (address, found) =
            unsafe { (_Unwind_GetIPInfo(context, &raw mut was_interrupted), &mut *found.cast::<Vec<u64>>()) };
        found.extend((address != 0).then_some(address + was_interrupted as u64));
        0
    }
    let mut found: Vec<u64> = Vec::new();
    // SAFETY: `visit` expects that vector.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found.into_iter().skip(2).rev().collect()
}

#[inline(never)]
fn leaf() {
    let (now, mut stacks) = (arch::registers(), STACKS.take());
    // SAFETY: only this thread uses the state, and the registers describe this running function.
    unsafe {
        let State { predictor, walker, plain, bounds, line, sizes, predicted, recognised } =
            &mut *STATE.get();
        // This comes before the walk, while the walker still remembers another stack.
        let (hash, known) = (walker.hash(now, bounds), walker.recognise(now, bounds, sizes));
        let mut needs_fp = false;
        let index = predictor.predict(now).inspect(|_| *predicted += 1).or_else(|| {
            predictor.count_miss();
            let stack = walker.walk(now, bounds, line);
            needs_fp = stack.proof.is_some_and(|proof| proof.fp.is_some());
            let mut look_up = || {
                stacks.push(stack.addresses.to_vec());
                Some(StackIndex(stacks.len() as u32 - 1))
            };
            stack.proof.and_then(|proof| predictor.learn(now, proof, &mut look_up)).or_else(look_up)
        });
        match known {
            Some(known) => {
                *recognised += 1;
                assert_eq!(stacks[known.0 as usize], stacks[index.unwrap().0 as usize]);
            }
            None if hash.is_some() => _ = walker.teach(now, bounds, sizes, index.unwrap()),
            None => {}
        }
        if needs_fp {
            assert_eq!(walker.recognise(arch::Registers { fp: now.fp + 16, ..now }, bounds, sizes), None);
        }
        let inner = [const { AtomicU64::new(0) }; 8];
        let count = walker.innermost(now, bounds, line, &inner);
        let full = plain.walk_generally(now, bounds, line);
        let inner: Vec<_> = inner.into_iter().take(count).map(AtomicU64::into_inner).rev().collect();
        assert!(full.addresses.ends_with(&inner) && (count == 8 || REST.get() != NO_SIGNAL), "{count}");
        assert!(!full.is_cut);
        HASHES.with_borrow_mut(|hashes| {
            hash.inspect(|&hash| assert_eq!(*hashes.entry(hash).or_insert(full.id), full.id))
        });
        assert_eq!(stacks[index.unwrap().0 as usize], full.addresses);
        assert_eq!(full.addresses[..full.addresses.len() - 1], by_libgcc());
    }
    STACKS.set(stacks);
}

#[repr(align(128))]
struct Aligned(#[allow(dead_code)] u8);

/// Twins have frames of one size, so that only their return addresses differ.
#[inline(never)]
fn with_local<T, const TWIN: u8>(path: u32) {
    let local = std::mem::MaybeUninit::<T>::uninit();
    black_box(&local);
    step(path);
    black_box((&local, TWIN));
}

extern "C" fn handler(_: c_int) {
    step(REST.get());
}

/// Each octal digit of `path` picks the next kind of frame.
#[inline(never)]
fn step(path: u32) {
    let rest = path / 8;
    match path % 8 {
        _ if path == 0 => leaf(),
        0 => with_local::<u64, 0>(rest),
        // From one call site, so that the twins' own return addresses are all that differs.
        twin @ (1 | 2) => black_box([with_local::<u64, 1>, with_local::<u64, 2>])[twin as usize - 1](rest),
        3 => with_local::<Aligned, 0>(rest),
        4 => with_local::<Aligned, 1>(rest),
        5 => with_local::<[u8; 48], 0>(rest),
        6 => with_local::<[u8; 70_000], 0>(rest),
        // A handler does not interrupt itself.
        _ if rest >= 8 || rest == 7 => step(rest),
        _ => {
            REST.set(rest);
            // SAFETY: the handler runs before this returns, and may do what this thread may.
            unsafe { libc::raise(libc::SIGUSR2) };
            REST.set(NO_SIGNAL);
        }
    }
    black_box(path);
}

#[test]
fn predictions_walks_and_libgcc_agree() {
    STATE.set(sys::map(size_of::<State>()).unwrap().as_ptr().cast());
    // SAFETY: no other test uses this signal.
    unsafe { libc::signal(libc::SIGUSR2, handler as *const () as usize) };
    let mut seed = 1_u64;
    let mut random = |below: u32| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as u32 % below
    };
    let mut paths = [0o12345; 3];
    for round in 0..6000 {
        // The paths differ little, and mostly come in a cycle that the predictor can learn.
        if random(40) == 0 {
            // SAFETY: the state is this thread's.
            unsafe { (*STATE.get()).walker.forget_common_frames() };
            let shift = 3 * random(5);
            paths[random(3) as usize] = paths[random(3) as usize] & !(7 << shift) | random(8) << shift;
        }
        step(paths[if random(10) == 0 { random(3) as usize } else { round % 3 }]);
    }
    // SAFETY: the state is this thread's.
    let State { predicted, recognised, .. } = unsafe { &*STATE.get() };
    assert!(*predicted > 2000 && HASHES.with_borrow(BTreeMap::len) > 50);
    assert_recognised(*recognised, 100);
}

#[test]
fn known_inner_frames_are_not_recognised_inside_other_outer_ones() {
    STATE.set(sys::map(size_of::<State>()).unwrap().as_ptr().cast());
    // The lowest digit is the outermost frame. Each pair of paths differs in one twin.
    let pairs = [(0o111, 0o112), (0o111, 0o121), (0o111, 0o211), (0o113, 0o114), (0o113, 0o213)];
    for (learnt, other) in pairs {
        let in_turn = [0o15000 | learnt, 0o20000 | learnt].into_iter().cycle().take(8);
        for (visit, path) in in_turn.chain([0o15000 | other]).enumerate() {
            // SAFETY: the state is this thread's.
            let State { predictor, walker, .. } = unsafe { &mut *STATE.get() };
            // Every stack is walked, and the frames in common are those of this pair's paths.
            predictor.clear();
            if visit == 1 {
                walker.forget_common_frames();
            }
            step(path);
        }
    }
    // SAFETY: the state is this thread's.
    assert_recognised(unsafe { (*STATE.get()).recognised }, 4 * pairs.len());
}

fn assert_recognised(count: usize, more_than: usize) {
    // AddressSanitizer gives every frame a frame pointer, so none can be hopped over.
    let has_fixed_frames = cfg!(target_arch = "x86_64") && std::env::var_os("ASAN_OPTIONS").is_none();
    assert!(count > more_than || !has_fixed_frames, "{count}");
}

/// Whether the predictor ever pauses, among stacks that differ only in their stack pointer.
fn gives_up_on(mut stacks: impl Iterator<Item = u64>) -> bool {
    // SAFETY: zeros are an empty predictor.
    let predictor: &mut Predictor = unsafe { sys::map(size_of::<Predictor>()).unwrap().cast().as_mut() };
    stacks.any(|stack| {
        let (now, index) = (arch::Registers { ip: 1, sp: 16 + 16 * stack, fp: 0 }, StackIndex(stack as u32));
        // SAFETY: no transition has a check, so nothing is read.
        let found = unsafe { predictor.predict(now) }.or_else(|| {
            predictor.count_miss();
            predictor.learn(now, Proof { checks: &[], fp: None, fingerprint: mix(1, stack) }, || Some(index))
        });
        assert_eq!(found, Some(index));
        predictor.is_paused()
    })
}

#[test]
fn prediction_pauses_for_a_random_order_and_not_for_a_first_pass() {
    for paths in [12, 4096] {
        assert!(gives_up_on((0..20_000).map(|n| (mix(mix(1, n), 1) >> 20) % paths)), "{paths}");
    }
    // Of each five, two are new transitions, one is known and not expected, and two are predicted.
    assert!(!gives_up_on((0..20_000).map(|n| n / 5)));
}
