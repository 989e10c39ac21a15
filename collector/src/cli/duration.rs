//! Parses durations on the command line.

use std::time::Duration;

const EXPECTED: &str = "expected a time such as 90, 1.5s, 500ms or 5m";

/// Reads `90`, `1.5s`, `500ms` or `5m`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    parse_time(text).ok().filter(|duration| !duration.is_zero()).ok_or(EXPECTED)
}

/// Like [`parse_duration`], but also accepts zero.
pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds = units
        .iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale));
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or(EXPECTED)
}
