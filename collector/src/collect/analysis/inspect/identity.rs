//! Making sure that a process id is that of the inspected program.

use anyhow::{Context, Result, ensure};

use crate::support::procfs::{AddressSpace, Pid};

/// Tells a process from another that has, or comes to have, the same id.
#[derive(Clone, Copy)]
pub struct Identity {
    pub pid: Pid,
    /// The address of a word that the shim has set to `value`, which is the time of the program's start.
    pub address: u64,
    pub value: u64,
}

impl Identity {
    pub fn matches(self, space: &AddressSpace) -> bool {
        space.word_at(self.address) == Some(self.value)
    }

    pub fn open(self) -> Result<AddressSpace> {
        let space = AddressSpace::open(self.pid).context("its memory cannot be read")?;
        ensure!(self.matches(&space), "it has ended, or is in another PID namespace");
        Ok(space)
    }
}
