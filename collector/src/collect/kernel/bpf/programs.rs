//! The three BPF programs, and the maps that they share. They read no kernel structure and no user
//! memory, so they need no compiler and no BTF, and fit any kernel from 5.8 on.

use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;

use rustix::fs::{major, minor};

use super::assembler::Register::{Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::assembler::{Assembler, Condition, Function, Instruction};
use super::sys::{self, Map, MapValue};
use crate::collect::kernel::probed_file::FileId;
use crate::collect::source::ebpf::{Record, TaskIds};
use crate::collect::source::probe::Probe;
use crate::support::arch::ARGUMENT_REGISTERS;

const MAX_SESSIONS: u32 = 4096;
const MAX_TASKS: u32 = 1 << 16;
const BPF_RB_NO_WAKEUP: u64 = 1;
const BPF_RB_AVAIL_DATA: u64 = 0;
const BPF_ANY: u64 = 0;
/// The offset of `sched_process_fork`'s second argument, the new task, in the program's context.
const FORKED_TASK: i16 = 8;

/// An offset in a struct, as an instruction takes it.
macro_rules! offset {
    ($type:ty, $field:ident) => {
        offset_of!($type, $field) as i16
    };
}

#[derive(Default)]
#[repr(C)]
pub struct SessionState {
    pub lost_operations: u64,
    pub lost_descriptions: u64,
    /// While this is 0, only descriptions are recorded.
    pub takes_operations: u64,
}

/// The session comes first, so that one instruction reads it from here or from a value of `roots`.
#[derive(Default)]
#[repr(C)]
struct TaskState {
    session: u64,
    /// The task that started this one. It is sent with the task's first record, and then cleared.
    parent: TaskIds,
}

// SAFETY: the struct is `repr(C)` and has only `u64` fields, so it has no padding and no invalid values.
unsafe impl MapValue for SessionState {}
// SAFETY: an integer has no padding and no invalid values.
unsafe impl MapValue for u64 {}
// SAFETY: the struct is `repr(C)`, with a `u64` and two `u32`, so it has no padding and no invalid values.
unsafe impl MapValue for TaskState {}

/// Slots on the stack: a map's key, and the [`TaskState`] that a child of the current task gets.
const KEY: i16 = -(size_of::<u64>() as i16);
const CHILD_STATE: i16 = KEY - size_of::<TaskState>() as i16;
const SESSION: i16 = CHILD_STATE + offset!(TaskState, session);
const IDS: i16 = CHILD_STATE + offset!(TaskState, parent);

/// Inside the kernel, a device's number is its major number above this many bits of minor.
const MINOR_BITS: u32 = 20;

pub struct Programs {
    pub ring: OwnedFd,
    pub ring_bytes: u32,
    pub sessions: Map<SessionState>,
    /// The session of a thread or process, by its id.
    pub roots: Map<u64>,
    /// Each descendant of a root, by the address of its `task_struct`.
    tasks: Map<TaskState>,
    /// The pid namespace in which task ids are reported.
    namespace: FileId,
    roots_are_processes: bool,
}

impl Programs {
    pub fn new(ring_bytes: u32, namespace: FileId, roots_are_processes: bool) -> io::Result<Self> {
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

    /// Emits the prologue, which exits unless the current task belongs to a session. It fills the slots `IDS`
    /// and `SESSION`, and leaves the context in `R6`, the `SessionState` in `R8`, and the `TaskState` or 0 in
    /// `R9`.
    fn in_session(&self) -> Assembler {
        let mut code = Assembler::default();
        let look_up = |code: &mut Assembler, map: &OwnedFd, slot| {
            code.set_map(R1, map).set_address(R2, slot).call(Function::MapLookup);
        };
        let FileId { device, inode } = self.namespace;
        code.copy(R6, R1)
            .set(R1, u64::from(major(device)) << MINOR_BITS | u64::from(minor(device)))
            .set(R2, inode)
            .set_address(R3, IDS)
            .set(R4, size_of::<TaskIds>() as u64);
        code.call(Function::CurrentIdsInNamespace);
        code.call(Function::CurrentTask).store(Frame, KEY, R0);
        look_up(&mut code, &self.tasks.fd, KEY);
        let is_descendant = code.copy(R9, R0).jump_if(R0, Condition::NotEqual, 0);
        let root_id = if self.roots_are_processes { offset!(TaskIds, pid) } else { offset!(TaskIds, tid) };
        code.load_u32(R1, Frame, IDS + root_id).store(Frame, KEY, R1);
        look_up(&mut code, &self.roots.fd, KEY);
        code.exit_if_zero(R0).label(is_descendant);

        code.load(R1, R0, offset!(TaskState, session)).store(Frame, SESSION, R1);
        look_up(&mut code, &self.sessions.fd, SESSION);
        code.exit_if_zero(R0).copy(R8, R0);
        // A task in another namespace has no ids in ours, so the kernel's global thread id is used.
        let has_ids = code.load(R1, Frame, IDS).jump_if(R1, Condition::NotEqual, 0);
        code.call(Function::CurrentIds).store_u32(Frame, IDS, R0).label(has_ids);
        code
    }

    /// The program for a probe hit, which writes one record. If `probe` is `None`, the site's cookie
    /// identifies it.
    pub fn on_hit(&self, probe: Option<Probe>) -> Vec<Instruction> {
        let last_operation = Probe::ReallocLocked as i32;
        let mut code = self.in_session();
        match probe {
            Some(probe) => code.set(R7, probe as u64),
            None => code.copy(R1, R6).call(Function::AttachCookie).copy(R7, R0),
        };
        // The last quarter of the ring is kept for descriptions, on which all later events depend.
        let is_description = code.jump_if(R7, Condition::Above, last_operation);
        code.load(R1, R8, offset!(SessionState, takes_operations)).exit_if_zero(R1);
        code.set_map(R1, &self.ring).set(R2, BPF_RB_AVAIL_DATA).call(Function::RingQuery);
        let is_crowded = code.jump_if(R0, Condition::Above, (self.ring_bytes / 4 * 3) as i32);
        code.label(is_description);
        code.set_map(R1, &self.ring)
            .set(R2, size_of::<Record>() as u64)
            .set(R3, 0)
            .call(Function::RingReserve);
        let is_full = code.jump_if(R0, Condition::Equal, 0);

        code.load(R1, Frame, SESSION).store_u32(R0, offset!(Record, session), R1);
        code.store_u32(R0, offset!(Record, probe), R7);
        code.load(R1, Frame, IDS).store(R0, offset!(Record, task), R1);
        let is_root = code.set(R1, 0).jump_if(R9, Condition::Equal, 0);
        code.load(R1, R9, offset!(TaskState, parent))
            .set(R2, 0)
            .store(R9, offset!(TaskState, parent), R2)
            .label(is_root);
        code.store(R0, offset!(Record, parent), R1);
        for (offset, register) in
            (offset!(Record, arguments)..).step_by(size_of::<u64>()).zip(ARGUMENT_REGISTERS)
        {
            code.load(R1, R6, register.pt_regs_offset).store(R0, offset, R1);
        }
        code.copy(R1, R0).set(R2, BPF_RB_NO_WAKEUP).call(Function::RingSubmit).exit();

        let is_description =
            code.label(is_crowded).label(is_full).jump_if(R7, Condition::Above, last_operation);
        code.increment(R8, offset!(SessionState, lost_operations))
            .exit()
            .label(is_description)
            .increment(R8, offset!(SessionState, lost_descriptions));
        code.finish()
    }

    /// The program for `sched_process_fork`, which adds a new thread or process to its parent's session.
    pub fn on_fork(&self) -> Vec<Instruction> {
        let mut code = self.in_session();
        code.load(R1, R6, FORKED_TASK).store(Frame, KEY, R1);
        code.set_map(R1, &self.tasks.fd)
            .set_address(R2, KEY)
            .set_address(R3, CHILD_STATE)
            .set(R4, BPF_ANY)
            .call(Function::MapUpdate);
        code.exit_if_zero(R0).increment(R8, offset!(SessionState, lost_descriptions));
        code.finish()
    }

    /// The program for `sched_process_exit`, which forgets the task, since its address will be reused.
    pub fn on_exit(&self) -> Vec<Instruction> {
        let mut code = Assembler::default();
        code.call(Function::CurrentTask).store(Frame, KEY, R0);
        code.set_map(R1, &self.tasks.fd).set_address(R2, KEY).call(Function::MapDelete);
        code.finish()
    }
}
