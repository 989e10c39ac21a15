//! Notices that this process is about to run out of memory. An allocation that fails would abort it.

use super::procfs;

/// Work that has taken less than this is not what fills the memory.
const LEAST_GROWTH_BYTES: u64 = 8 << 20;
/// What can be added between two looks, with some room to finish the work.
const RESERVE_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Headroom {
    /// The process's private resident memory at the first look.
    first_bytes: Option<u64>,
}

impl Headroom {
    /// A table that doubles needs as much address space again as it has, but fills only a part of that at once.
    pub fn is_nearly_gone(&mut self) -> bool {
        let Some(bytes) = procfs::status(std::process::id()).and_then(|it| it.anonymous_bytes) else {
            return false;
        };
        let growth = bytes.saturating_sub(*self.first_bytes.get_or_insert(bytes));
        growth >= LEAST_GROWTH_BYTES
            && (procfs::address_room(std::process::id())
                .is_some_and(|room| room < growth * 3 / 2 + RESERVE_BYTES)
                || procfs::memory_room().is_some_and(|room| room < growth / 2 + RESERVE_BYTES))
    }
}
