//! Writes the jumps and imports that lead a stopped process's calls to the shim, and takes them out again.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::files::Files;
use super::imports::Import;
use crate::collect::source::wire::attach::{JUMP_BYTES, Jump, Reply};
use crate::support::arch::MIN_PAGE_BYTES as PAGE;
use crate::support::ptrace::Stopped;

/// How much of each stack is searched for the places at which signals have interrupted its thread.
const SEARCHED_STACK_WORDS: usize = 8192;

pub struct Patches {
    /// Each jump, with the bytes that its function starts with in its file.
    jumps: Vec<(Jump, Vec<u8>)>,
    /// Each import, with the real function and its stand-in.
    imports: Vec<(Import, u64, u64)>,
    has_stand_ins: bool,
}

impl Patches {
    pub fn new(files: &Files, replies: &[Reply]) -> Self {
        let (mut jumps, mut stand_ins) = (Vec::new(), Vec::new());
        for reply in replies {
            match *reply {
                Reply::Jump(jump) => {
                    let file = files.all.iter().find(|file| file.addresses.contains(&jump.function));
                    let own =
                        file.and_then(|file| file.elf.read(jump.function - file.bias, JUMP_BYTES as u64));
                    jumps.push((jump, own.unwrap_or_default().to_vec()));
                }
                Reply::StandIn { real, stand_in } => stand_ins.push((real, stand_in)),
                _ => {}
            }
        }
        let imports = files
            .imports
            .iter()
            .filter_map(|it| stand_ins.get(it.function).map(|&(real, to)| (it.clone(), real, to)));
        Self { jumps, imports: imports.collect(), has_stand_ins: !stand_ins.is_empty() }
    }

    /// Returns whether all calls to `mmap` and its relatives now lead to the shim. A killed collector may have left
    /// any part of these patches behind.
    pub fn write(&self, stopped: &Stopped) -> Result<bool> {
        let any = stopped.threads().next().context("it has ended")?;
        for (Jump { function, code, .. }, own) in &self.jumps {
            let present = any.read(*function, JUMP_BYTES);
            // A write across two pages could stop halfway if this process were killed.
            ensure!(
                (present == *own || present == *code) && function % PAGE <= PAGE - 8,
                "its allocator's code is not that of its file, as when another tool has patched it; detach that first"
            );
        }
        self.move_threads(stopped)?;
        self.jumps.iter().try_for_each(|(jump, _)| any.patch(jump.function, &jump.code))?;

        let mut has_all = self.has_stand_ins;
        for (import, real, stand_in) in &self.imports {
            match any.read_words(import.slot, 1)[..] {
                [present] if [real, stand_in].contains(&&present) || import.unbound.contains(&present) => {
                    any.patch(import.slot, &stand_in.to_ne_bytes())?
                }
                _ => has_all = false,
            }
        }
        Ok(has_all)
    }

    /// A thread that stands within the bytes that a jump replaces is moved to the same instruction of their copy. So is
    /// one that will return there from a signal handler. A loop may keep an import's value in a register, so that is
    /// changed too.
    fn move_threads(&self, stopped: &Stopped) -> Result<()> {
        let mut moves =
            FxHashMap::from_iter(self.imports.iter().map(|&(_, real, stand_in)| (real, stand_in)));
        for (Jump { function, moved, offsets, .. }, _) in &self.jumps {
            let inner = (*function..).zip(offsets).skip(1);
            moves
                .extend(inner.filter_map(|(address, offset)| Some((address, moved + u64::from((*offset)?)))));
        }
        for thread in stopped.threads() {
            let Ok(mut registers) = thread.general_registers() else { continue };
            let libc::user_regs_struct { rip, rbx, rbp, r12, r13, r14, r15, rsp, .. } = &mut registers;
            for (place, word) in (*rsp..).step_by(8).zip(thread.read_words(*rsp, SEARCHED_STACK_WORDS)) {
                moves.get(&word).map(|&new| thread.write_words(place, &[new])).transpose()?;
            }
            let changes = [rip, rbx, rbp, r12, r13, r14, r15].map(|it| moves.get(it).map(|&new| *it = new));
            if changes.iter().any(Option::is_some) {
                thread.set_registers(registers)?;
            }
        }
        Ok(())
    }

    /// A library may have been unloaded since, so only what still holds a patch is changed.
    pub fn remove(&self, stopped: &Stopped) -> Result<()> {
        let any = stopped.threads().next().context("it has ended")?;
        for (jump, own) in
            self.jumps.iter().filter(|(jump, _)| any.read(jump.function, JUMP_BYTES) == jump.code)
        {
            any.patch(jump.function, own)?;
        }
        for (import, real, _) in self.imports.iter().filter(|it| any.read_words(it.0.slot, 1) == [it.2]) {
            any.patch(import.slot, &real.to_ne_bytes())?;
        }
        Ok(())
    }
}
