//! Remembers which tests were slow in their latest run. Starting those first keeps one from running alone at
//! the end while the other cores idle.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Case;
use crate::profile::TestKey;
use crate::support::io::output;

const SLOW: Duration = Duration::from_secs(1);

/// The times decide only an order, so a file that cannot be read or written is not an error.
pub struct SlowTests {
    path: PathBuf,
    times: BTreeMap<TestKey, Duration>,
}

impl SlowTests {
    pub fn read(target_dir: &Path) -> Self {
        let path = target_dir.join("slow-tests.json");
        let stored: Option<Vec<_>> =
            std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, times: stored.into_iter().flatten().collect() }
    }

    /// Moves the slow tests to the front, slowest first, and returns their number. The others keep their order.
    pub fn put_first(&self, cases: &mut [&Case]) -> usize {
        cases.sort_by_cached_key(|case| Reverse(self.times.get(&case.key)));
        cases.partition_point(|case| self.times.contains_key(&case.key))
    }

    pub fn note(&mut self, key: &TestKey, time: Duration) {
        if time >= SLOW {
            self.times.insert(key.clone(), time);
        } else {
            self.times.remove(key);
        }
    }

    pub fn save(self) {
        if let Ok(bytes) = serde_json::to_vec(&Vec::from_iter(self.times)) {
            let _ = output::write_file(&self.path, &bytes);
        }
    }
}
