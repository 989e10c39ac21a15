//! This process's mapping of the shared file. No descriptor stays open, so the program cannot close it.

use std::ffi::CStr;
use std::mem::offset_of;
use std::num::NonZeroU64;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use crate::recorder::arch;
use crate::recorder::os::sys::{Access, File};
use crate::recorder::process::{self, Process};
use crate::recorder::wire::entry::{Key, Origin};
use crate::recorder::wire::shared::{Clock, Header, MAGIC, MAGIC_PREFIX, Shared};

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
/// The file's path. The last byte stays 0.
static PATH: [AtomicU8; 64] = [const { AtomicU8::new(0) }; 64];
/// A fork does not wipe these, so a child finds its parent's key and lease here.
static LATEST_KEY: AtomicU64 = AtomicU64::new(0);
static LATEST_LEASE: AtomicU64 = AtomicU64::new(0);
static FORKED_FROM: AtomicU64 = AtomicU64::new(0);

/// The shared memory, or `None` if no collector is reading.
#[inline(always)]
pub fn current() -> Option<&'static Shared> {
    // SAFETY: the pointer is null or points to a mapping that is never removed.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

/// Stops recording for good.
pub fn close() {
    SHARED.store(null_mut(), Relaxed);
}

pub fn new_key(header: &Header) -> Key {
    Key(NonZeroU64::MIN.saturating_add(header.keys.0.fetch_add(1, Relaxed)))
}

/// Reads a word of the header from the file, for settings that are needed before the file is mapped.
pub fn peek(path: &CStr, offset: usize) -> Option<u64> {
    let file = File::open(path, Access::Read)?;
    (file.word_at(offset_of!(Header, magic))? == MAGIC).then(|| file.word_at(offset))?
}

/// Maps the shared file, or tells the collector that it has another version's layout. Call it once, at the
/// start.
pub fn open(path: &CStr) -> Option<()> {
    (path.count_bytes() < PATH.len()).then_some(())?;
    let file = File::open(path, Access::ReadWrite)?;
    let magic = file.word_at(offset_of!(Header, magic))?;
    magic.to_le_bytes().starts_with(MAGIC_PREFIX).then_some(())?;
    let has_our_layout = magic == MAGIC && file.length()? >= size_of::<Shared>();
    let has_our_clock =
        arch::HAS_CYCLES || file.word_at(offset_of!(Header, clock))? as u32 == Clock::Counter as u32;
    if !has_our_layout || !has_our_clock {
        file.set_word_at(offset_of!(Header, mismatch), MAGIC);
        return None;
    }
    // SAFETY: there is no earlier mapping. The new one has the layout of `Shared`, which is all atomics.
    let shared = unsafe { file.map_shared(size_of::<Shared>(), None)?.cast::<Shared>().as_ref() };
    PATH.iter().zip(path.to_bytes()).for_each(|(stored, &byte)| stored.store(byte, Relaxed));

    let (key, (process, _)) = (new_key(&shared.header), process::current());
    process.key.store(key.0.get(), Relaxed);
    set_latest(process, key, file.lock_byte(key.0.get()).then_some(key));
    SHARED.store(std::ptr::from_ref(shared).cast_mut(), Release);
    Some(())
}

fn set_latest(process: &Process, key: Key, lease: Option<Key>) {
    LATEST_KEY.store(key.0.get(), Relaxed);
    LATEST_LEASE.store(Key::encode(lease), Relaxed);
    process.lease.store(Key::encode(lease), Release);
}

/// Whether `path` is the one that this process records to.
#[allow(dead_code, reason = "only the shim asks")]
pub fn is_at(path: &[u8]) -> bool {
    PATH.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0).eq(path.iter().copied())
}

/// How this process introduces itself. A forked child is given its key here.
pub fn origin(shared: &Shared, process: &Process) -> Option<Origin> {
    if process.key.load(Acquire) == 0 {
        let key = new_key(&shared.header);
        if process.key.compare_exchange(0, key.0.get(), AcqRel, Acquire).is_ok() {
            FORKED_FROM.store(LATEST_KEY.load(Relaxed), Relaxed);
            set_latest(process, key, take_own_lease(shared, key).or(Key::decode(LATEST_LEASE.load(Relaxed))));
        }
    }
    Some(Origin {
        process: Key::decode(process.key.load(Acquire))?,
        forked_from: Key::decode(FORKED_FROM.load(Relaxed)),
        lease: Key::decode(process.lease.load(Acquire)),
        pid: process.pid(),
        hook: process::hook(),
    })
}

/// Gives a forked child a lease of its own. It maps the file anew, because the inherited mapping would keep
/// the parent's lock alive.
#[cold]
fn take_own_lease(shared: &Shared, key: Key) -> Option<Key> {
    let path = PATH.each_ref().map(|byte| byte.load(Relaxed));
    let file = File::open(CStr::from_bytes_until_nul(&path).ok()?, Access::ReadWrite)?;
    let is_same_file = file.word_at(offset_of!(Header, nonce))? == shared.header.nonce.load(Relaxed);
    (is_same_file && file.lock_byte(key.0.get())).then_some(())?;
    // SAFETY: the nonce shows that `shared` is a mapping of this same file.
    unsafe { file.map_shared(size_of::<Shared>(), Some(NonNull::from(shared).cast())) }?;
    Some(key)
}
