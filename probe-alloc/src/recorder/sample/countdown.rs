//! The gaps between samples. They are exponential, and so have no memory: a gap can be thrown away
//! and drawn anew at any moment, provided that its length plays no part in that.

use std::sync::atomic::Ordering::Relaxed;

use super::request;
use crate::recorder::process;
use crate::recorder::thread::Thread;
use crate::recorder::wire::description::mix;
use crate::recorder::wire::sample::Interval;

/// Counts a call's bytes, and returns the interval and whether the call is picked. Returns `None` if nobody
/// wants samples, or the thread is muted.
pub fn spend(thread: &Thread, size: usize) -> Option<(Interval, bool)> {
    let (countdown, request) = (&thread.countdown, request::current());
    let is_new = countdown.request.replace(request) != request || countdown.left.get() == 0;
    let Some(interval) = request::interval(request) else {
        countdown.left.set(u64::MAX);
        return None;
    };
    if is_new {
        countdown.left.set(draw(interval));
    }
    let is_picked = !countdown.passes_over(size);
    if is_picked {
        countdown.left.set(draw(interval));
    }
    (!thread.is_muted.get()).then_some((interval, is_picked))
}

/// Draws the next gap. Draws are rare, so all threads can share one sequence of random numbers.
fn draw(interval: Interval) -> u64 {
    let (process, token) = process::current();
    let seed = request::seed().unwrap_or(token.image());
    gap(mix(mix(mix(0, seed), process.draws.fetch_add(1, Relaxed)), 0), interval)
}

/// Turns a random word into a gap of at least 1, which is at most `n` with probability `1 - exp(-n /
/// interval)`.
fn gap(random: u64, interval: Interval) -> u64 {
    let uniform = ((random >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    (-logarithm(uniform) * interval.bytes() as f64) as u64 + 1
}

/// The natural logarithm, since `f64::ln` would make the shim load libm. With `x = m * 2^e`, this sums the
/// series of `ln m = 2 atanh((m - 1) / (m + 1))`.
fn logarithm(x: f64) -> f64 {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let exponent = (x.to_bits() >> MANTISSA_BITS) as f64 - f64::from(f64::MAX_EXP - 1);
    let mantissa = f64::from_bits((x.to_bits() % (1 << MANTISSA_BITS)) | 1_f64.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..17).rfold(0.0, |sum, term| sum * ratio * ratio + 1.0 / f64::from(2 * term + 1));
    exponent * std::f64::consts::LN_2 + 2.0 * ratio * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_is_stds() {
        for x in (1..=1000).map(|n| f64::from(n) / 1000.0).chain([1e-16, 1.0 - 1e-12, 0.5 - 1e-15]) {
            assert!((logarithm(x) - x.ln()).abs() < 1e-14, "{x}");
        }
    }

    #[test]
    fn gaps_follow_the_exponential_distribution() {
        const DRAWS: u32 = 200_000;
        for bytes in [1, 100, 512 << 10] {
            let gaps = Vec::from_iter((0..DRAWS).map(|_| draw(Interval::new(bytes).unwrap())));
            for size in [1, bytes / 10 + 1, bytes, 4 * bytes] {
                let expected = f64::from(DRAWS) * -(-(size as f64) / bytes as f64).exp_m1();
                let found = gaps.iter().filter(|&&gap| gap <= size).count() as f64;
                assert!((found - expected).abs() < 6.0 * expected.sqrt() + 6.0, "{size} of {bytes}: {found}");
            }
        }
    }
}
