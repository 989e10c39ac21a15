//! The three BPF programs, and the maps that they share. They read no kernel structure and no user
//! memory, so they need no compiler and no BTF, and fit any kernel from 5.8 on.

use std::io;
use std::os::fd::OwnedFd;

use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::assembler::{Assembler, Function, Test};
use super::sys::{self, Map};
use crate::collect::source::ebpf::{Record, word};
use crate::collect::source::probe::Probe;
use crate::support::arch::ARGUMENT_REGISTERS;

const MAX_SESSIONS: u32 = 4096;
const MAX_TASKS: u32 = 1 << 16;
const NO_WAKEUP: u64 = 1;

/// Offsets in a session's value.
const LOST_OPERATIONS: i16 = 0;
const LOST_DESCRIPTIONS: i16 = 8;
const IS_OPEN: i16 = 16;
/// The offset of the second word in a task's value.
const PARENT_IDS: i16 = 8;

/// Slots on the stack. `SESSION` and `IDS` together are the value for a new task.
const KEY: i16 = -8;
const IDS: i16 = -16;
const SESSION: i16 = -24;

pub struct Programs {
    pub ring: OwnedFd,
    pub ring_bytes: u32,
    /// By session: its lost operations, its lost descriptions, and whether it takes operations yet.
    pub sessions: Map<3>,
    /// The session of a thread or process, by its id.
    pub roots: Map<1>,
    /// For each descendant of a root, by the address of its `task_struct`: its session and, until
    /// its first record, its parent's ids.
    tasks: Map<2>,
    /// The device and inode of the pid namespace in which ids are given.
    namespace: (u64, u64),
    roots_are_processes: bool,
}

impl Programs {
    pub fn new(ring_bytes: u32, namespace: (u64, u64), roots_are_processes: bool) -> io::Result<Self> {
        Ok(Self {
            ring: sys::create_ring(ring_bytes)?,
            ring_bytes,
            sessions: Map::new(MAX_SESSIONS)?,
            roots: Map::new(MAX_SESSIONS)?,
            tasks: Map::new(MAX_TASKS)?,
            namespace,
            roots_are_processes,
        })
    }

    /// Ends the program unless the current task is followed. Else it fills `IDS` and `SESSION`, and
    /// leaves the context in `R6`, the session's value in `R8`, and the task's or 0 in `R9`.
    fn in_session(&self) -> Assembler {
        let mut code = Assembler::default();
        let look_up = |code: &mut Assembler, map: &OwnedFd, slot| {
            code.set_map(R1, map).point(R2, slot).call(Function::MapLookup);
        };
        code.copy(R6, R1).set(R1, self.namespace.0).set(R2, self.namespace.1).point(R3, IDS).set(R4, 8);
        code.call(Function::CurrentIdsInNamespace);
        code.call(Function::CurrentTask).store(Frame, KEY, R0);
        look_up(&mut code, &self.tasks.fd, KEY);
        let is_descendant = code.copy(R9, R0).jump_if(R0, Test::NotEqual, 0);
        code.load_half(R1, Frame, if self.roots_are_processes { IDS + 4 } else { IDS }).store(Frame, KEY, R1);
        look_up(&mut code, &self.roots.fd, KEY);
        code.exit_if_zero(R0).land(is_descendant);

        code.load(R1, R0, 0).store(Frame, SESSION, R1);
        look_up(&mut code, &self.sessions.fd, SESSION);
        code.exit_if_zero(R0).copy(R8, R0);
        // A task in another namespace has no ids in ours, and goes by the kernel's own thread id.
        let has_ids = code.load(R1, Frame, IDS).jump_if(R1, Test::NotEqual, 0);
        code.call(Function::CurrentIds).store_half(Frame, IDS, R0).land(has_ids);
        code
    }

    /// Writes one record. Without `probe`, the site's cookie says which it is.
    pub fn on_hit(&self, probe: Option<Probe>) -> Vec<u64> {
        let at = |index: usize| 8 * index as i16;
        let last_operation = Probe::ReallocLocked as i32;
        let mut code = self.in_session();
        match probe {
            Some(probe) => code.set(R7, probe as u64),
            None => code.copy(R1, R6).call(Function::AttachCookie).copy(R7, R0),
        };
        // The last quarter of the ring is kept for descriptions, on which all later events depend.
        let is_description = code.jump_if(R7, Test::Above, last_operation);
        code.load(R1, R8, IS_OPEN).exit_if_zero(R1);
        code.set_map(R1, &self.ring).set(R2, 0).call(Function::RingQuery);
        let is_crowded = code.jump_if(R0, Test::Above, (self.ring_bytes / 4 * 3) as i32);
        code.land(is_description);
        code.set_map(R1, &self.ring)
            .set(R2, size_of::<Record>() as u64)
            .set(R3, 0)
            .call(Function::RingReserve);
        let is_full = code.jump_if(R0, Test::Equal, 0);

        code.load(R1, Frame, SESSION).store_half(R0, at(word::KEY), R1).store_half(R0, at(word::KEY) + 4, R7);
        code.load(R1, Frame, IDS).store(R0, at(word::IDS), R1);
        let is_root = code.set(R1, 0).jump_if(R9, Test::Equal, 0);
        code.load(R1, R9, PARENT_IDS).set(R2, 0).store(R9, PARENT_IDS, R2).land(is_root);
        code.store(R0, at(word::PARENT_IDS), R1);
        for (index, register) in (word::ARGUMENTS..).zip(ARGUMENT_REGISTERS) {
            code.load(R1, R6, register.pt_regs_offset).store(R0, at(index), R1);
        }
        code.copy(R1, R0).set(R2, NO_WAKEUP).call(Function::RingSubmit).exit();

        let is_description = code.land(is_crowded).land(is_full).jump_if(R7, Test::Above, last_operation);
        code.count(R8, LOST_OPERATIONS).exit().land(is_description).count(R8, LOST_DESCRIPTIONS);
        code.finish()
    }

    /// For `sched_process_fork`, whose second argument is the new thread or process.
    pub fn on_fork(&self) -> Vec<u64> {
        let mut code = self.in_session();
        code.load(R1, R6, 8).store(Frame, KEY, R1);
        code.set_map(R1, &self.tasks.fd)
            .point(R2, KEY)
            .point(R3, SESSION)
            .set(R4, 0)
            .call(Function::MapUpdate);
        code.exit_if_zero(R0).count(R8, LOST_DESCRIPTIONS);
        code.finish()
    }

    /// For `sched_process_exit`: the address will be another task's.
    pub fn on_exit(&self) -> Vec<u64> {
        let mut code = Assembler::default();
        code.call(Function::CurrentTask).store(Frame, KEY, R0);
        code.set_map(R1, &self.tasks.fd).point(R2, KEY).call(Function::MapDelete);
        code.finish()
    }
}
