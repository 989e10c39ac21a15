//! Which of the last moments caught a program on its way out.
//!
//! A program that drops its data at the end of `main` gives back what it leaked. If a moment falls there and ends
//! the window, steady growth reads as shrinking, or its site vanishes from the ranking.

use crate::profile::{Resident, deepest_fall};

/// An ending takes at most one part in this many of a run, and gives back over one part in this many of the
/// memory.
const PARTS: u64 = 10;

/// How many of the last `moments` of a process that has ended belong to its ending.
pub fn count(moments: &[(u64, Option<Resident>)]) -> usize {
    let by = |measure: fn(Resident) -> u64| {
        after_the_top(&Vec::from_iter(moments.iter().map(|&(time, it)| (time, it.map(measure)))))
    };
    by(|resident| resident.live).max(by(Resident::private)).unwrap_or(0)
}

/// The number of levels after the highest of the latest ones, if the fall from it is over twice as deep as any other
/// in the run's second half. A program whose memory swings all the time has no such fall.
fn after_the_top(levels: &[(u64, Option<u64>)]) -> Option<usize> {
    let &(end, last) = levels.last()?;
    let first_from = |time: u64| levels.partition_point(|&(at, _)| at < time);
    let candidates = first_from(end - end / PARTS).saturating_sub(1)..levels.len();
    let top = candidates.max_by_key(|&at| levels[at].1)?;
    let (high, fall) = (levels[top].1?, levels[top].1? - last?);
    let before = levels[first_from(end / 2).min(top)..=top].iter().filter_map(|&(_, level)| level);
    // A window needs a moment after the start to end at.
    (top > 0 && fall > high / PARTS && fall / 2 > deepest_fall(before)).then_some(levels.len() - 1 - top)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ending_of(steps: u64, resident: impl Fn(u64) -> Resident) -> usize {
        count(&Vec::from_iter((0..=steps).map(|step| (step * 100, (step > 0).then(|| resident(step))))))
    }

    fn by_live(steps: u64, live: impl Fn(u64) -> u64) -> usize {
        ending_of(steps, |step| Resident { live: live(step), ..Resident::default() })
    }

    #[test]
    fn only_a_late_and_unusual_fall_is_an_ending() {
        assert_eq!(by_live(4, |step| if step == 4 { 10 } else { step * 100 }), 1, "a leak that is dropped");
        assert_eq!(by_live(40, |step| step.min(37) * 100 / (step.max(37) - 36)), 3, "a slow drop");
        assert_eq!(by_live(40, |step| step * 100), 0, "a leak that is kept");
        assert_eq!(by_live(40, |step| 5000 - step / 40 * 400), 0, "a small fall");
        assert_eq!(by_live(40, |step| 100 + step % 2 * 900), 0, "churn");
        assert_eq!(by_live(40, |step| 4100 - step * 100), 0, "a queue that drains");
        assert_eq!(
            by_live(40, |step| if step < 30 { step * 100 } else { 10 }),
            0,
            "a cache that was cleared"
        );
        assert_eq!(by_live(1, |_| 100), 0, "a single moment");
    }

    #[test]
    fn stacks_that_are_given_back_show_an_ending_too() {
        let total = |step| if step == 16 { 9000 } else { step * 1000 };
        assert_eq!(
            ending_of(16, |step| Resident { total: total(step), live: step, ..Resident::default() }),
            1
        );
    }
}
