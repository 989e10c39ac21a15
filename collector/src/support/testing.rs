//! Shared by unit tests.

use proptest::test_runner::{Config, RngSeed};

/// Property tests draw the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0xa110c), failure_persistence: None, ..Config::default() }
}
