//! The few BPF instructions that the programs need, encoded as in RFC 9669.

use std::os::fd::{AsRawFd, OwnedFd};

/// A call takes its arguments in `R1` to `R5`, clobbers those, and returns in `R0`.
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

/// The kernel's BPF helper functions, numbered as in `bpf.h`.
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

/// An opcode combines a class with an operation and its source, or with a mode and a size.
mod op {
    pub const LD: u8 = 0x00;
    pub const LDX: u8 = 0x01;
    pub const STX: u8 = 0x03;
    pub const JMP: u8 = 0x05;
    pub const ALU64: u8 = 0x07;

    pub const ADD: u8 = 0x00;
    pub const MOV: u8 = 0xb0;
    pub const JEQ: u8 = 0x10;
    pub const JGT: u8 = 0x20;
    pub const JNE: u8 = 0x50;
    pub const CALL: u8 = 0x80;
    pub const EXIT: u8 = 0x90;
    /// Without this bit, the source operand is the immediate.
    pub const FROM_REGISTER: u8 = 0x08;

    pub const IMM: u8 = 0x00;
    pub const MEM: u8 = 0x60;
    pub const ATOMIC: u8 = 0xc0;
    pub const SIZE_32: u8 = 0x00;
    pub const SIZE_64: u8 = 0x18;
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Condition {
    Equal = op::JEQ,
    Above = op::JGT,
    NotEqual = op::JNE,
}

/// What a 64-bit immediate means. This is encoded in the field of the source register.
#[derive(Clone, Copy)]
enum Immediate {
    Number,
    MapDescriptor,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Instruction {
    opcode: u8,
    /// The source in the high four bits, and the destination in the low.
    registers: u8,
    offset: i16,
    immediate: i32,
}

impl Instruction {
    fn new(opcode: u8, destination: Register, source: u8) -> Self {
        Self { opcode, registers: source << 4 | destination as u8, ..Self::default() }
    }
}

/// A forward jump that has yet to be given its target.
#[must_use]
pub struct Jump(usize);

#[derive(Default)]
pub struct Assembler(Vec<Instruction>);

impl Assembler {
    fn emit(&mut self, instruction: Instruction) -> &mut Self {
        self.0.push(instruction);
        self
    }

    fn with_registers(&mut self, opcode: u8, to: Register, from: Register, offset: i16) -> &mut Self {
        self.emit(Instruction { offset, ..Instruction::new(opcode, to, from as u8) })
    }

    fn with_immediate(&mut self, opcode: u8, to: Register, immediate: i32) -> &mut Self {
        self.emit(Instruction { immediate, ..Instruction::new(opcode, to, 0) })
    }

    /// Emits two instructions, each with half of the value.
    fn with_wide_immediate(&mut self, to: Register, meaning: Immediate, value: u64) -> &mut Self {
        let first = Instruction::new(op::LD | op::IMM | op::SIZE_64, to, meaning as u8);
        self.emit(Instruction { immediate: value as i32, ..first });
        self.emit(Instruction { immediate: (value >> 32) as i32, ..Instruction::default() })
    }

    pub fn copy(&mut self, to: Register, from: Register) -> &mut Self {
        self.with_registers(op::ALU64 | op::MOV | op::FROM_REGISTER, to, from, 0)
    }

    pub fn set(&mut self, to: Register, value: u64) -> &mut Self {
        match i32::try_from(value) {
            Ok(small) => self.with_immediate(op::ALU64 | op::MOV, to, small),
            Err(_) => self.with_wide_immediate(to, Immediate::Number, value),
        }
    }

    pub fn set_map(&mut self, to: Register, map: &OwnedFd) -> &mut Self {
        self.with_wide_immediate(to, Immediate::MapDescriptor, map.as_raw_fd() as u64)
    }

    /// Sets `to` to the address of a slot on the stack.
    pub fn set_address(&mut self, to: Register, slot: i16) -> &mut Self {
        self.copy(to, Register::Frame).with_immediate(op::ALU64 | op::ADD, to, slot.into())
    }

    pub fn load(&mut self, to: Register, base: Register, offset: i16) -> &mut Self {
        self.with_registers(op::LDX | op::MEM | op::SIZE_64, to, base, offset)
    }

    pub fn load_u32(&mut self, to: Register, base: Register, offset: i16) -> &mut Self {
        self.with_registers(op::LDX | op::MEM | op::SIZE_32, to, base, offset)
    }

    pub fn store(&mut self, base: Register, offset: i16, from: Register) -> &mut Self {
        self.with_registers(op::STX | op::MEM | op::SIZE_64, base, from, offset)
    }

    pub fn store_u32(&mut self, base: Register, offset: i16, from: Register) -> &mut Self {
        self.with_registers(op::STX | op::MEM | op::SIZE_32, base, from, offset)
    }

    /// Adds 1 to a word, atomically. It clobbers `R1`.
    pub fn increment(&mut self, base: Register, offset: i16) -> &mut Self {
        let add = Instruction::new(op::STX | op::ATOMIC | op::SIZE_64, base, Register::R1 as u8);
        self.set(Register::R1, 1).emit(Instruction { offset, immediate: op::ADD.into(), ..add })
    }

    pub fn call(&mut self, function: Function) -> &mut Self {
        self.with_immediate(op::JMP | op::CALL, Register::R0, function as i32)
    }

    pub fn exit(&mut self) -> &mut Self {
        self.set(Register::R0, 0).emit(Instruction { opcode: op::JMP | op::EXIT, ..Instruction::default() })
    }

    pub fn jump_if(&mut self, register: Register, condition: Condition, value: i32) -> Jump {
        self.with_immediate(op::JMP | condition as u8, register, value);
        Jump(self.0.len() - 1)
    }

    /// Makes the next instruction the jump's target.
    pub fn label(&mut self, Jump(at): Jump) -> &mut Self {
        self.0[at].offset = (self.0.len() - at - 1) as i16;
        self
    }

    pub fn exit_if_zero(&mut self, register: Register) -> &mut Self {
        let go_on = self.jump_if(register, Condition::NotEqual, 0);
        self.exit().label(go_on)
    }

    pub fn finish(mut self) -> Vec<Instruction> {
        self.exit();
        self.0
    }
}
