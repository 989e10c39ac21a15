//! Parses the value of `--sample`.

use crate::collect::event::sample::Interval;
use crate::profile::Metric;
use crate::report::budget::Amount;

pub fn parse_interval(text: &str) -> Result<Interval, &'static str> {
    let interval = match Amount::parse(&text.into(), Metric::Bytes) {
        Ok(Amount::Fixed(bytes)) => Interval::new(bytes),
        _ => None,
    };
    interval.ok_or("write a size from 1 B to 1 GiB, such as 512KiB (B, KiB, MiB, GiB, kB, MB, GB)")
}
