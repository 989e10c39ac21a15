//! What a history says of a site or a process, as a trend and in words.

use super::estimates::with_margin;
use crate::profile::{
    History, Metric, Outside, Point, Resident, ResidentParts, Series, Test, Window, deepest_fall,
};
use crate::support::text::{counted, size, time};

/// A window needs at least this many moments to show a trend.
const LEAST_MOMENTS: usize = 3;
/// A rise counts as a step only if it is more than one part in this many of the window's whole gain.
const STEPS_PER_GAIN: u64 = 50;
/// A collection that doubles waits twice as long for each step as for the one before. Growth has stopped once
/// the wait exceeds this multiple of the longest so far.
const LONGEST_WAIT_RATIO: f64 = 2.2;
const LEAST_UNEXPLAINED: u64 = 4_000_000;
const KEPT_REMEDY: &str = "with glibc, set MALLOC_MMAP_THRESHOLD_=131072 or call malloc_trim";
const MOST_FLOORS: usize = 5;
/// Pinned memory is reported if it is at least this many bytes, and this many times the site's live bytes.
const LEAST_PINNED: (u64, u64) = (1_000_000, 2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    /// The live bytes rose by over twice as much as they ever fell and are still rising, or their low points
    /// rise evenly.
    Growth,
    Plateau,
    /// Blocks are allocated and freed all the time, and the live bytes swing widely.
    Churn,
    Shrinking,
}

impl Trend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Growth => "steady growth",
            Self::Plateau => "a plateau",
            Self::Churn => "churn",
            Self::Shrinking => "shrinking",
        }
    }
}

/// The times, up to the window's end, at which the series passed its previous high by more than `noise`.
fn steps(series: &Series, times: &[u64], noise: u64) -> Vec<u64> {
    let mut level = 0_u64;
    let mut rises = |live: u64| (live > level.saturating_add(noise)).then(|| level = live).is_some();
    times.iter().copied().filter(|&time| time <= series.window.to && rises(series.level_at(time))).collect()
}

/// Whether there have been at least three steps, and the next is not yet overdue. If the window has only one,
/// that must not have been overdue either: a full map can double once, long after it has stopped growing.
fn is_still_rising(steps: &[u64], window: Window, times: &[u64]) -> bool {
    let [.., _, previous, last] = steps[..] else { return false };
    let is_in_time = |wait: u64, earlier: &[u64], after: u64| {
        let waits = earlier.windows(2).filter(|pair| pair[1] > after).map(|pair| pair[1] - pair[0]);
        wait as f64 <= waits.max().unwrap_or(0) as f64 * LONGEST_WAIT_RATIO
    };
    // The last step came at some time after the moment before it.
    let earliest = times.iter().copied().rfind(|&time| time < last).unwrap_or(last).max(previous);
    is_in_time(window.to - last, steps, window.from)
        && (previous > window.from || is_in_time(earliest - previous, &steps[..steps.len() - 1], 0))
}

/// Whether the lowest value rises evenly from each part of `values` to the next. That is how a leak looks
/// under batches of temporary blocks that are larger than it.
fn has_rising_floor(values: &[u64]) -> bool {
    let parts = (values.len() / 2).min(MOST_FLOORS);
    let part = |at: usize| &values[at * values.len() / parts..(at + 1) * values.len() / parts];
    let floors: Vec<u64> = (0..parts).filter_map(|at| part(at).iter().copied().min()).collect();
    let [first, _, _, .., last] = floors[..] else { return false };
    let rise = last.saturating_sub(first);
    rise > last / 10
        && floors.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) > rise / parts as u64 / 2)
}

/// How much sampled live bytes can seem to change within the window by chance alone. `None` if they are
/// exact.
fn by_chance(series: &Series) -> Option<u64> {
    Some((series.uncertainty()?.margin() as f64 * series.window.seconds()) as u64)
}

/// Whether the site held or allocated anything within the window.
pub fn is_active(series: &Series) -> bool {
    let (first, last) = (series.at(series.window.from), series.at(series.window.to));
    first.bytes != last.bytes || first.live > 0 || last.live > 0 || !series.outside.is_empty()
}

/// Classifies the series within its window. Returns `None` if the window has too few of the history's
/// `times`, or if the evidence is too thin, as for a rise that has only just begun.
pub fn trend(series: &Series, times: &[u64]) -> Option<Trend> {
    let (from, to) = (series.window.from, series.window.to);
    let within = times.iter().filter(|time| (from..=to).contains(time));
    let points: Vec<Point> = within.clone().map(|&time| series.at(time)).collect();
    let net = within.map(|&time| series.level_at(time));
    let (first, last) = (net.clone().next().filter(|_| points.len() >= LEAST_MOMENTS)?, series.level_at(to));
    let (fall, rise) = (deepest_fall(net.clone()), deepest_fall(net.clone().rev()));
    let (gain, loss) = (last.saturating_sub(first), first.saturating_sub(last));
    let allocated = series.at(to).since(series.at(from)).bytes;
    let later = points[points.len() / 2..].iter().map(|point| point.live);
    let (low, high) = (later.clone().min()?, later.max()?);
    // A change within the sampling noise shows no direction. It shows a plateau only if the noise is small
    // beside the live bytes.
    if let Some(noise) = by_chance(series).filter(|&noise| gain.max(loss) <= noise) {
        let is_level = series.live() / 2 >= noise && allocated / 2 >= gain;
        let is_turned_over = allocated / 4 >= high.saturating_add(noise);
        return is_level.then_some(Trend::Plateau).or(is_turned_over.then_some(Trend::Churn));
    }
    let steps =
        if gain / 2 > fall { steps(series, times, fall.max(gain / STEPS_PER_GAIN)) } else { Vec::new() };
    if is_still_rising(&steps, series.window, times)
        || gain / 2 <= fall && has_rising_floor(&Vec::from_iter(net))
    {
        Some(Trend::Growth)
    } else if loss / 2 > rise && loss > first / 10 && (low > 0 || allocated < loss) {
        Some(Trend::Shrinking)
    } else if low <= high / 2 && allocated / 2 >= high {
        Some(Trend::Churn)
    } else {
        (steps.last() != Some(&to) || gain <= series.live() / STEPS_PER_GAIN).then_some(Trend::Plateau)
    }
}

/// `steady growth`, or `a plateau since 5.0s` for one that was reached within the window.
fn shape(series: &Series, times: &[u64]) -> Option<String> {
    let trend = trend(series, times)?;
    let slack = by_chance(series).unwrap_or(0).max(series.live() / 10);
    let near = series.level_at(series.window.to).saturating_sub(slack);
    let is_below =
        |time: &u64| (series.window.from..series.window.to).contains(time) && series.level_at(*time) < near;
    let reached = times.iter().rposition(is_below).and_then(|at| times.get(at + 1));
    let since = reached.filter(|_| trend == Trend::Plateau).map(|&at| format!(" since {}", time(at)));
    // A slower leak could hide in a sampled plateau.
    let doubt = by_chance(series).filter(|_| trend == Trend::Plateau);
    let within = doubt.map(|bytes| format!(", give or take {}", size(bytes)));
    Some(format!("{}{}{}", trend.name(), since.unwrap_or_default(), within.unwrap_or_default()))
}

/// Lower bounds in milliseconds on the median age of the live bytes, and on the age of the oldest. Ages are
/// known only at the history's last moment.
pub fn ages(series: &Series, history: &History) -> Option<(u64, u64)> {
    let end = Some(history.end()).filter(|&end| end == series.window.to && series.live() > 0)?;
    let mut left = series.born.values().fold(0_u64, |sum, &bytes| sum.saturating_add(bytes)).div_ceil(2);
    let (middle, _) = series.born.iter().find(|&(_, &bytes)| {
        left = left.saturating_sub(bytes);
        left == 0
    })?;
    Some((end.saturating_sub(*middle), end.saturating_sub(*series.born.keys().next()?)))
}

/// The freed memory that the site's blocks keep resident, if that is enough to report.
pub fn pinned(series: &Series, history: &History) -> Option<u64> {
    let least = LEAST_PINNED.0.max(series.live().saturating_mul(LEAST_PINNED.1));
    Some(series.pinned).filter(|&pinned| pinned >= least && history.end() == series.window.to)
}

/// The memory outside the site's blocks at the end of the window, as far as it is enough to report.
pub fn outside(series: &Series) -> Outside {
    let outside = series.outside_at(series.window.to);
    Outside { kept: if outside.kept < Outside::LEAST_KEPT_BYTES { 0 } else { outside.kept }, ..outside }
}

/// `+1.0 MB/s`.
pub fn rate(bytes_per_second: i64) -> String {
    let sign = ["-", "", "+"][(bytes_per_second.signum() + 1) as usize];
    format!("{sign}{}/s", size(bytes_per_second.unsigned_abs()))
}

/// Phrases on the site's trend, its live bytes, the ages of its blocks, and the memory that it keeps resident
/// besides them.
pub fn remarks(series: &Series, history: &History) -> Vec<String> {
    let last_step = history.times.iter().nth_back(1).map_or(0, |before| history.end() - before);
    let ages = ages(series, history).map(|ages| match ages {
        (_, 0) => format!("all under {} old", time(last_step)),
        (0, oldest) if oldest == last_step => format!("most under {} old", time(last_step)),
        (0, oldest) => format!("most under {} old, the oldest over {}", time(last_step), time(oldest)),
        (middle, oldest) if middle == oldest => format!("most over {} old", time(middle)),
        (middle, oldest) => format!("half over {} old, the oldest over {}", time(middle), time(oldest)),
    });
    let replaced = Some(series.at(series.window.to).replaced).filter(|&bytes| bytes > 0);
    let Outside { threads, ended, stacks, kept } = outside(series);
    let parts = [
        shape(series, &history.times),
        (threads > 0).then(|| {
            let parts = [(threads.saturating_sub(ended), "running thread"), (ended, "ended thread")];
            let threads =
                parts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count, noun));
            let remedy = if ended > 0 { ": join them, or drop their handles" } else { "" };
            format!("{} in the stacks of {}{remedy}", size(stacks), Vec::from_iter(threads).join(" and "))
        }),
        (kept > 0)
            .then(|| format!("the allocator keeps about {} of its freed blocks: {KEPT_REMEDY}", size(kept))),
        Some(format!("{}{} live", if series.sample_bytes.is_some() { "~" } else { "" }, size(series.live()))),
        replaced.map(|bytes| format!("{} of it replaced older blocks", size(bytes))),
        ages,
        pinned(series, history).map(|bytes| format!("these survivors pin {} of freed memory", size(bytes))),
    ];
    parts.into_iter().flatten().collect()
}

/// `199.0 MB resident: 4.0 MB live, 193.0 MB kept by the allocator, 2.0 MB of code and files`.
pub fn residence(Resident { total, files, live, kept, parts }: Resident, history: &History) -> String {
    let ResidentParts { stacks, recorder, unexplained } = parts.unwrap_or_default();
    let files = files.saturating_add(recorder);
    let heap = [files, kept.unwrap_or(0), stacks, unexplained].into_iter().fold(total, u64::saturating_sub);
    let (live_name, rest_name) = match kept {
        _ if history.is_attached => {
            ("live in blocks since the attach", "in older blocks, stacks or kept by the allocator")
        }
        Some(_) => ("live", "in stacks and other mappings"),
        None => ("live", "in stacks, other mappings or kept by the allocator"),
    };
    let untouched = if live / 10 * 9 > heap { " (not all of it resident)" } else { "" };
    let parts = [
        Some(format!("{} {live_name}{untouched}", size(live))),
        kept.map(|kept| format!("{} kept by the allocator", size(kept))),
        Some(heap.saturating_sub(live))
            .filter(|&rest| rest > 0 && parts.is_none())
            .map(|rest| format!("{} {rest_name}", size(rest))),
        parts.map(|_| format!("{} in stacks, {} unexplained", size(stacks), size(unexplained))),
        Some(format!("{} of code, files and shared memory", size(files))),
    ];
    format!("{} resident: {}", size(total), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The rise of the process's private memory within the window, if that is much more than the rise of its live
/// bytes. The cause is then fragmentation, or memory that the recording does not see.
fn unexplained(test: &Test, history: &History) -> Option<u64> {
    let (first, last) = (history.resident_at(history.window.from)?, history.resident()?);
    let rise = last.private().checked_sub(first.private())?;
    let live = last.live.saturating_sub(first.live).saturating_add(test.margin(Metric::Live).unwrap_or(0));
    Some(rise).filter(|&rise| rise >= LEAST_UNEXPLAINED.max(last.total / 10) && rise / 2 > live)
}

/// A phrase on the test's net growth, and on its process's memory at the end of the window.
pub fn overview(test: &Test) -> Option<String> {
    let history = test.history.as_ref()?;
    let memory = history.resident().map(|resident| format!("; {}", residence(resident, history)));
    let unexplained = unexplained(test, history)
        .map(|rise| format!("; resident memory rose by {}, which live blocks do not explain", size(rise)));
    let net = with_margin(rate(test.rate()?), test.margin(Metric::Growth), Metric::Growth);
    let doubt =
        memory.as_ref().and(test.margin(Metric::Live)).map(|it| format!(" (live bytes ± {})", size(it)));
    Some(format!("{net} net{}", String::from_iter([memory, doubt, unexplained].into_iter().flatten())))
}

/// `at 8.0s`, or `between 4.0s and 8.0s`.
pub fn when(history: &History, metric: Metric) -> Option<String> {
    let (from, to) = (time(history.window.from), time(history.window.to));
    match metric {
        Metric::Live => Some(format!("at {to}")),
        Metric::Growth => Some(format!("between {from} and {to}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Live<'a> = &'a dyn Fn(u64) -> u64;

    /// The trend over the last 10 of 20 steps. In each step the site allocates `turnover` bytes besides its
    /// gain.
    fn trend_of(turnover: u64, live: impl Fn(u64) -> u64) -> Option<Trend> {
        sampled_trend_of(None, turnover, live)
    }

    fn sampled_trend_of(
        sample_bytes: Option<u64>,
        turnover: u64,
        live: impl Fn(u64) -> u64,
    ) -> Option<Trend> {
        let high = |step| (1..=step).map(&live).max().unwrap();
        let point =
            |step| Point { live: live(step), bytes: high(step) + step * turnover, ..Point::default() };
        let points = (1..=20).map(|step| (step * 1000, point(step))).collect();
        let series =
            Series { points, sample_bytes, window: Window { from: 10_000, to: 20_000 }, ..Series::default() };
        trend(&series, &Vec::from_iter((0..=20).map(|step| step * 1000)))
    }

    #[test]
    fn a_sampled_rise_within_its_margin_is_no_growth() {
        let trend = |turnover, live: Live| sampled_trend_of(Some(100), turnover, live);
        assert_eq!(trend(0, &|step| step * 100), Some(Trend::Growth));
        assert_eq!(trend(9_000, &|step| 50_000 + step * 100), Some(Trend::Plateau));
        assert_eq!(trend(9_000, &|step| step / 20 * 100), Some(Trend::Churn));
        // Three samples could be the start of anything.
        assert_eq!(trend(0, &|step| 50_000 + step / 3 * 100), None);
    }

    #[test]
    fn a_sampled_plateau_says_what_it_could_hide_and_ranks_below_any_rise() {
        let series = |gain: u64| {
            let point =
                |step: u64| Point { live: 50_000 + step * gain, bytes: step * 50_000, ..Point::default() };
            let (points, window) =
                ((1..=3).map(|step| (step * 1000, point(step))), Window { from: 1000, to: 3000 });
            Series { points: points.collect(), sample_bytes: Some(100), window, ..Series::default() }
        };
        // 1.96 deviations of 100,000 bytes that came or went, sampled once in 100, and a little more.
        assert_eq!(shape(&series(0), &[0, 1000, 2000, 3000]).unwrap(), "a plateau, give or take 6.4 kB");
        assert!(series(1).least_rate() > series(0).least_rate());
    }

    #[test]
    fn shapes_get_their_names() {
        let noise = |step: u64| step * step * 7919 % 101;
        let cases: [(&str, u64, Live, Trend); 13] = [
            ("a leak", 0, &|step| step * 100, Trend::Growth),
            ("a leak among requests", 9_000, &|step| step * 100 + noise(step), Trend::Growth),
            ("a leak under batches", 90_000, &|step| step * 100 + step % 2 * 6000, Trend::Growth),
            ("a Vec that doubles", 0, &|step| 64 << step.ilog2(), Trend::Growth),
            ("a map that doubles late", 0, &|step| 64 << (step.min(3) + step / 14), Trend::Plateau),
            ("a full cache", 9_000, &|step| step.min(3) * 1000, Trend::Plateau),
            ("a cache that fills late", 9_000, &|step| step.min(15) * 10_000 + noise(step), Trend::Plateau),
            ("entries of any size", 9_000, &|step| 50_000 + noise(step), Trend::Plateau),
            ("a static that is made late", 0, &|step| step / 19 * 500, Trend::Plateau),
            ("requests", 9_000, &|step| step % 2 * 500, Trend::Churn),
            ("a request at the last moment", 9_000, &|step| step / 20 * 500, Trend::Churn),
            ("temporaries", 9_000, &|_| 0, Trend::Churn),
            ("a queue that drains", 0, &|step| (21 - step) * 100, Trend::Shrinking),
        ];
        for (name, turnover, live, expected) in cases {
            assert_eq!(trend_of(turnover, live), Some(expected), "{name}");
        }
        assert_eq!(trend_of(0, |step| step.saturating_sub(18) * 500), None);
    }
}
