//! Waiting for a runtime to free the tasks that are done.
//!
//! A worker wakes whoever joins a task, and only then lets go of the task's block. A measurement that
//! ended in between would find a leak. So one that still holds such a block waits for its free, or for
//! evidence that none is coming: every other thread is asleep, or has had ample processor time.

use std::collections::BTreeMap;
use std::time::Duration;

const QUICK_LOOKS: usize = 8;
const PAUSE: Duration = Duration::from_micros(250);
/// How many looks in a row must find the other threads idle, as one may only be waiting for a lock.
const QUIET_LOOKS: usize = 4;
/// How many looks to wait where `/proc` does not show the other threads.
const BLIND_LOOKS: usize = 100;
const MOST_LOOKS: usize = 8000;
/// The clock ticks that a thread must have run for. Two readings that differ by one may be no time apart.
const AMPLE_TICKS: u64 = 2;

/// Returns once `is_settled`, or when it is not going to be. This allocates.
pub fn wait(is_settled: impl Fn() -> bool) {
    for _ in 0..QUICK_LOOKS {
        if is_settled() {
            return;
        }
        std::thread::yield_now();
    }
    let (mut first_ticks, mut quiet_looks) = (BTreeMap::new(), 0);
    for look in 0..MOST_LOOKS {
        let is_quiet = runnable_threads().map_or(look >= BLIND_LOOKS, |threads| {
            let mut is_quiet = true;
            for (id, ticks) in threads {
                is_quiet &= ticks >= *first_ticks.entry(id).or_insert(ticks) + AMPLE_TICKS;
            }
            is_quiet
        });
        quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
        if is_settled() || quiet_looks == QUIET_LOOKS {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}

/// The process's other threads that are not asleep, each with its id and its processor time.
fn runnable_threads() -> Option<Vec<(u64, u64)>> {
    let read = |stat| std::fs::read_to_string(stat).ok();
    let (own_id, ..) = parse(&read("/proc/thread-self/stat".into())?)?;
    let threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let threads = threads.filter_map(|thread| parse(&read(thread.path().join("stat"))?));
    Some(threads.filter(|&(id, is_awake, _)| is_awake && id != own_id).map(|it| (it.0, it.2)).collect())
}

/// Fields 1, 3, and 14 plus 15 of `proc_pid_stat(5)`: the id, whether it is awake, and its ticks.
fn parse(stat: &str) -> Option<(u64, bool, u64)> {
    let id = stat.split(' ').next()?.parse().ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let is_awake = matches!(fields.next()?, "R" | "D");
    let ticks = fields.skip(10).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<u64>>()?;
    Some((id, is_awake, ticks))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = "41 (a) S (b) R 1 41 41 0 -1 4194368 90 0 0 0 7 5 0 0 20 0 3 0";
        assert_eq!(super::parse(stat), Some((41, true, 12)));
    }
}
