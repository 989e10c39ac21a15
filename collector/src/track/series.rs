//! The samples of memory over time, thinned out as they accumulate so that they take bounded space.

use serde::Serialize;

use crate::support::procfs::Memory;

/// When there are this many points, neighbours are joined.
const MAX_POINTS: usize = 4096;

/// The highest figures among one or more consecutive samples, dated at the first of them.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub seconds: f64,
    #[serde(flatten)]
    pub memory: Memory,
}

#[derive(Default, Serialize)]
pub struct Series {
    pub samples: u64,
    #[serde(rename = "series")]
    pub points: Vec<Point>,
    #[serde(skip)]
    halvings: u32,
}

impl Series {
    pub fn push(&mut self, seconds: f64, memory: Memory) {
        let starts_point = self.samples.is_multiple_of(1 << self.halvings);
        self.samples += 1;
        if starts_point && self.points.len() == MAX_POINTS {
            let join = |pair: &[Point]| Point { memory: pair[0].memory.highest(pair[1].memory), ..pair[0] };
            self.points = self.points.chunks_exact(2).map(join).collect();
            self.halvings += 1;
        }
        match self.points.last_mut() {
            Some(last) if !starts_point => last.memory = last.memory.highest(memory),
            _ => self.points.push(Point { seconds, memory }),
        }
    }

    pub fn highest(&self) -> Option<Memory> {
        self.points.iter().map(|point| point.memory).reduce(Memory::highest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_stays_small_and_keeps_its_spike() {
        let mut series = Series::default();
        for index in 0..100_000 {
            let resident_bytes = if index == 777 { 500 } else { 1 };
            series.push(f64::from(index), Memory { resident_bytes, virtual_bytes: 9 });
        }
        // 32 samples to a point is the first step that fits.
        assert_eq!((series.samples, series.points.len()), (100_000, 3125));
        let spikes = series.points.iter().filter(|point| point.memory.resident_bytes == 500);
        assert_eq!(spikes.map(|point| point.seconds).collect::<Vec<_>>(), [768.0]);
    }
}
