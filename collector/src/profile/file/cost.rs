//! How much a profile may unpack to.
//!
//! The cost of unpacked bytes is about the memory that they take once read. Reader and writer count
//! it alike, so these numbers are part of the format: they may be relaxed only with a new version.

use anyhow::{Result, ensure};

/// A profile may unpack to this much however small it is.
const FREE: u64 = 64 << 20;
const PER_STORED_BYTE: u64 = 400;
const MAX: u64 = 8 << 30;

const PER_EDGE_BYTE: u64 = 8;
/// The two bytes `{}` are a whole site, so each object costs about what a site takes in memory.
const PER_JSON_OBJECT: u64 = 256;

pub type Of = fn(&[u8]) -> u64;

pub fn of_edges(bytes: &[u8]) -> u64 {
    bytes.len() as u64 * PER_EDGE_BYTE
}

pub fn of_json(bytes: &[u8]) -> u64 {
    bytes.len() as u64 + memchr::memchr_iter(b'{', bytes).count() as u64 * PER_JSON_OBJECT
}

/// The fewest stored bytes that may unpack to `cost`.
pub fn least_bytes(cost: u64) -> Result<usize> {
    ensure!(
        cost <= MAX,
        "unpacked, it is larger than the limit of {} GiB; record fewer tests per profile with --partition",
        MAX >> 30
    );
    Ok(cost.saturating_sub(FREE).div_ceil(PER_STORED_BYTE) as usize)
}

pub fn check(cost: u64, stored_bytes: usize) -> Result<()> {
    ensure!(
        least_bytes(cost)? <= stored_bytes,
        "it unpacks to over {PER_STORED_BYTE} times its size, which no profile that alloc-flame wrote does; record it again"
    );
    Ok(())
}
