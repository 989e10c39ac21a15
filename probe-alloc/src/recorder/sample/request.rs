//! Who wants samples, and how many: the builtin recorder's collector, or tracers of the `sample` probe.

use std::ffi::CStr;
use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::transport::connection;
use crate::recorder::usdt::{self, Probe};
use crate::recorder::wire::sample::Interval;
use crate::recorder::wire::shared::Header;

/// A request is a word that changes whenever the interval does. It holds [`BY_COLLECTOR`] and the `sample`
/// probe's semaphore, at the bits which that has in [`usdt::unlocked_semaphores`].
pub const REQUEST_BITS: u64 = 0x7fff << SITES_SHIFT;
pub const BY_COLLECTOR: u64 = 1 << 62;
const SITES_SHIFT: u32 = Probe::Sample as u32 * u16::BITS;

/// The interval that the collector has asked for, in bytes, or 0.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
static SEED: AtomicU64 = AtomicU64::new(0);

/// Says whether the collector whose shared file is at `path` wants samples.
pub fn read_settings(path: Option<&CStr>) -> bool {
    let setting = |offset| path.and_then(|path| connection::peek(path, offset)).unwrap_or(0);
    let bytes = setting(offset_of!(Header, sample_bytes));
    if bytes != 0 {
        set(bytes, setting(offset_of!(Header, sample_seed)));
    }
    bytes != 0
}

/// Takes the collector's settings. An interval of 0 asks for no samples.
pub fn set(interval_bytes: u64, seed: u64) {
    INTERVAL.store(interval_bytes, Relaxed);
    SEED.store(seed, Relaxed);
}

#[inline(always)]
pub fn is_asked_for() -> bool {
    Probe::Sample.is_attached() || INTERVAL.load(Relaxed) != 0
}

/// The request as it stands now.
#[inline(always)]
pub fn current() -> u64 {
    u64::from(Probe::Sample.tracers()) << SITES_SHIFT
        | if INTERVAL.load(Relaxed) == 0 { 0 } else { BY_COLLECTOR }
}

/// The shortest interval that `request` asks for.
pub fn interval(request: u64) -> Option<Interval> {
    let sites = ((request & !BY_COLLECTOR) >> SITES_SHIFT) as u16;
    let of_tracers = Interval::of_sites(sites.div_ceil(usdt::sample_unit()));
    Interval::new(INTERVAL.load(Relaxed)).into_iter().chain(of_tracers).min()
}

/// The seed that the collector has set, if it wants the same calls picked in each run.
pub fn seed() -> Option<u64> {
    Some(SEED.load(Relaxed)).filter(|&seed| seed != 0)
}

pub fn forget_seed() {
    SEED.store(0, Relaxed);
}
