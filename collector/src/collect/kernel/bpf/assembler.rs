//! The few BPF instructions that the programs need, encoded as in RFC 9669.

use std::os::fd::{AsRawFd, OwnedFd};

/// A call takes its arguments in `R1` to `R5`, spoils those, and returns in `R0`.
#[derive(Clone, Copy)]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R6 = 6,
    R7,
    R8,
    R9,
    /// The top of the program's stack.
    Frame,
}

/// The kernel's functions, by their numbers in `bpf.h`.
#[derive(Clone, Copy)]
pub enum Function {
    MapLookup = 1,
    MapUpdate = 2,
    MapDelete = 3,
    CurrentIds = 14,
    CurrentTask = 35,
    CurrentIdsInNamespace = 120,
    RingReserve = 131,
    RingSubmit = 132,
    RingQuery = 134,
    AttachCookie = 174,
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x15,
    Above = 0x25,
    NotEqual = 0x55,
}

/// A forward jump that has yet to be given its target.
#[must_use]
pub struct Jump(usize);

#[derive(Default)]
pub struct Assembler(Vec<u64>);

impl Assembler {
    fn emit(&mut self, opcode: u8, to: Register, from: Register, offset: i16, value: i32) -> &mut Self {
        let registers = (from as u64) << 4 | to as u64;
        self.0.push(
            u64::from(value as u32) << 32
                | u64::from(offset as u16) << 16
                | registers << 8
                | u64::from(opcode),
        );
        self
    }

    pub fn copy(&mut self, to: Register, from: Register) -> &mut Self {
        self.emit(0xbf, to, from, 0, 0)
    }

    pub fn set(&mut self, to: Register, value: u64) -> &mut Self {
        match i32::try_from(value) {
            Ok(small) => self.emit(0xb7, to, Register::R0, 0, small),
            Err(_) => self.wide(to, Register::R0, value),
        }
    }

    /// Source register 1 says that the value is a map's descriptor.
    pub fn set_map(&mut self, to: Register, map: &OwnedFd) -> &mut Self {
        self.wide(to, Register::R1, map.as_raw_fd() as u64)
    }

    fn wide(&mut self, to: Register, meaning: Register, value: u64) -> &mut Self {
        self.emit(0x18, to, meaning, 0, value as i32).emit(
            0,
            Register::R0,
            Register::R0,
            0,
            (value >> 32) as i32,
        )
    }

    /// The address of a slot on the stack.
    pub fn point(&mut self, to: Register, slot: i16) -> &mut Self {
        self.copy(to, Register::Frame).emit(0x07, to, Register::R0, 0, slot.into())
    }

    pub fn load(&mut self, to: Register, base: Register, offset: i16) -> &mut Self {
        self.emit(0x79, to, base, offset, 0)
    }

    pub fn load_half(&mut self, to: Register, base: Register, offset: i16) -> &mut Self {
        self.emit(0x61, to, base, offset, 0)
    }

    pub fn store(&mut self, base: Register, offset: i16, from: Register) -> &mut Self {
        self.emit(0x7b, base, from, offset, 0)
    }

    pub fn store_half(&mut self, base: Register, offset: i16, from: Register) -> &mut Self {
        self.emit(0x63, base, from, offset, 0)
    }

    /// Adds 1 to a word, atomically. It spoils `R1`.
    pub fn count(&mut self, base: Register, offset: i16) -> &mut Self {
        self.set(Register::R1, 1).emit(0xdb, base, Register::R1, offset, 0)
    }

    pub fn call(&mut self, function: Function) -> &mut Self {
        self.emit(0x85, Register::R0, Register::R0, 0, function as i32)
    }

    pub fn exit(&mut self) -> &mut Self {
        self.set(Register::R0, 0).emit(0x95, Register::R0, Register::R0, 0, 0)
    }

    pub fn jump_if(&mut self, register: Register, test: Test, value: i32) -> Jump {
        self.emit(test as u8, register, Register::R0, 0, value);
        Jump(self.0.len() - 1)
    }

    /// Makes the next instruction the jump's target.
    pub fn land(&mut self, Jump(at): Jump) -> &mut Self {
        self.0[at] |= ((self.0.len() - at - 1) as u64) << 16;
        self
    }

    pub fn exit_if_zero(&mut self, register: Register) -> &mut Self {
        let go_on = self.jump_if(register, Test::NotEqual, 0);
        self.exit().land(go_on)
    }

    pub fn finish(mut self) -> Vec<u64> {
        self.exit();
        self.0
    }
}
