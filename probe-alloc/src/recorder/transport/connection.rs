//! This process's mapping of the shared file. No descriptor stays open, so the program cannot close it.
//!
//! The file is long enough for 30,000 threads. Only its start is mapped until more is needed, since address space
//! counts against a program's `RLIMIT_AS` even when it is never touched.

use std::ffi::{CStr, c_int};
use std::mem::offset_of;
use std::num::NonZeroU64;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use crate::recorder::arch;
use crate::recorder::os::sys::{self, Access, File};
use crate::recorder::process::{self, Process};
use crate::recorder::wire::entry::{Key, Origin};
use crate::recorder::wire::shared::{self, CHUNKS, Chunk, Clock, Header, MAGIC, MAGIC_PREFIX, WINDOW};

/// The part of the file that is mapped from the start.
pub type Shared = shared::Shared<{ 2 * WINDOW as usize }>;
const FILE_BYTES: usize = size_of::<shared::Shared>();
/// How many chunks each of [`Process::wider_views`] has.
const WIDER_CHUNKS: [usize; 2] = [CHUNKS / 4, CHUNKS];

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
/// The same mapping, also once the connection is closed.
static MAPPED: AtomicPtr<Shared> = AtomicPtr::new(null_mut());
/// The file's path. The last byte stays 0.
static PATH: [AtomicU8; 64] = [const { AtomicU8::new(0) }; 64];
/// A fork does not wipe these, so a child finds its parent's key and lease here.
static LATEST_KEY: AtomicU64 = AtomicU64::new(0);
static LATEST_LEASE: AtomicU64 = AtomicU64::new(0);
static FORKED_FROM: AtomicU64 = AtomicU64::new(0);

/// The shared memory, or `None` if no collector is reading.
#[inline(always)]
pub fn current() -> Option<&'static Shared> {
    // SAFETY: the pointer is null or points to a mapping that stays while any thread is inside the recorder.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

/// Stops recording.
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
    let has_our_layout = magic == MAGIC && file.length()? >= FILE_BYTES;
    let has_our_clock =
        arch::HAS_CYCLES || file.word_at(offset_of!(Header, clock))? as u32 == Clock::Counter as u32;
    if !has_our_layout || !has_our_clock {
        file.set_word_at(offset_of!(Header, mismatch), MAGIC);
        return None;
    }
    PATH.iter().zip(path.to_bytes()).for_each(|(stored, &byte)| stored.store(byte, Relaxed));
    connect(&file)
}

/// Makes the shared file in this process, and returns its descriptor for the collector to take. It counts as
/// closed until the collector has filled in its header.
#[allow(dead_code, reason = "only the attached shim makes its own")]
pub fn create() -> Option<c_int> {
    let file = File::in_memory(shared::FILE_NAME, FILE_BYTES)?;
    file.set_word_at(offset_of!(Header, is_closed), 1);
    FORKED_FROM.store(0, Relaxed);
    connect(&file).map(|()| file.into_descriptor())
}

/// Removes the mappings of a connection that has been closed.
///
/// # Safety
/// No thread may still be using the shared memory.
#[allow(dead_code, reason = "only the attached shim outlasts a recording")]
pub unsafe fn unmap() {
    let wider = process::current().0.wider_views.iter().map(|view| view.swap(null_mut(), Relaxed));
    let first = (MAPPED.swap(null_mut(), Relaxed).cast(), size_of::<Shared>());
    for (view, bytes) in wider.zip(WIDER_CHUNKS.map(offset_of_chunk)).chain([first]) {
        // SAFETY: each is a whole mapping of that length, which nothing uses.
        NonNull::new(view).into_iter().for_each(|view| unsafe { sys::unmap(view, bytes) });
    }
}

fn offset_of_chunk(index: usize) -> usize {
    offset_of!(Shared, chunks) + index * size_of::<Chunk>()
}

/// The chunk with this index. `None` if there is none, or no address space for it.
#[inline(always)]
pub fn chunk(shared: &'static Shared, index: usize) -> Option<&'static Chunk> {
    shared.chunks.get(index).or_else(|| far_chunk(shared, index))
}

#[cold]
fn far_chunk(shared: &'static Shared, index: usize) -> Option<&'static Chunk> {
    let (view, count) = process::current().0.wider_views.iter().zip(WIDER_CHUNKS).find(|it| index < it.1)?;
    // SAFETY: `shared` is the start of a shared mapping. The view has `count` chunks, which are all atomics, and
    // stays as long as `shared` does. A view that loses the race has not been used.
    unsafe {
        if view.load(Acquire).is_null() {
            let new = sys::map_again(NonNull::from(shared).cast(), offset_of_chunk(count))?;
            if view.compare_exchange(null_mut(), new.as_ptr(), AcqRel, Acquire).is_err() {
                sys::unmap(new, offset_of_chunk(count));
            }
        }
        view.load(Acquire).add(offset_of_chunk(index)).cast::<Chunk>().as_ref()
    }
}

fn connect(file: &File) -> Option<()> {
    // SAFETY: there is no earlier mapping. The new one has the layout of `Shared`, which is all atomics.
    let shared = unsafe { file.map_shared(size_of::<Shared>(), None)?.cast::<Shared>().as_ref() };
    MAPPED.store(std::ptr::from_ref(shared).cast_mut(), Relaxed);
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
