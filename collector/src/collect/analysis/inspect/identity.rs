//! Making sure that a process id is that of the inspected program.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};

use crate::collect::event::inspect::ProgressWords;
use crate::support::procfs::{AddressSpace, Pid};

/// Tells a process from another that has, or comes to have, the same id.
#[derive(Clone, Copy)]
pub struct Identity {
    pub pid: Pid,
    /// The address of the shim's [`ProgressWords`]. Their first is `value`, which is the time of the program's start.
    pub address: u64,
    pub value: u64,
}

impl Identity {
    pub fn matches(self, space: &AddressSpace) -> bool {
        space.word_at(self.address) == Some(self.value)
    }

    pub fn operations(self, space: &AddressSpace) -> Option<u64> {
        space.word_at(self.address + offset_of!(ProgressWords, operations) as u64)
    }

    pub fn waits_for_collector(self, space: &AddressSpace) -> bool {
        space.word_at(self.address + offset_of!(ProgressWords, waiting) as u64) != Some(0)
    }

    pub fn open(self) -> Result<AddressSpace> {
        let space = AddressSpace::open(self.pid).context("its memory cannot be read")?;
        ensure!(self.matches(&space), "it has ended, or is in another PID namespace");
        Ok(space)
    }
}
