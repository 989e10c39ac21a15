//! The DWARF expressions that unwind tables use: for signal frames, realigned stacks and the PLT.

#![allow(non_upper_case_globals)]

use super::constants::*;
use super::reader::Reader;
use crate::recorder::os::elf::Elf;

/// An expression, known by the address in the unwind table where its length and then its code lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expression(u64);

/// The registers and memory that an expression can read. Each method gives `None` for an unknown value.
pub trait Machine {
    fn register(&self, number: usize) -> Option<u64>;
    fn word(&self, address: u64) -> Option<u64>;
}

#[derive(Default)]
struct Operands {
    values: [u64; 4],
    count: usize,
}

impl Operands {
    fn push(&mut self, value: u64) -> Option<()> {
        *self.values.get_mut(self.count)? = value;
        self.count += 1;
        Some(())
    }

    fn pop(&mut self) -> Option<u64> {
        self.count = self.count.checked_sub(1)?;
        self.values.get(self.count).copied()
    }
}

impl Expression {
    pub(super) fn read(code: &mut Reader) -> Option<Self> {
        let address = code.address();
        code.block().map(|_| Self(address))
    }

    /// `first` is on the operand stack at the start.
    pub fn evaluate(self, elf: Elf, machine: &impl Machine, first: Option<u64>) -> Option<u64> {
        let (mut code, mut operands) = (Reader(elf.bytes_from(self.0)?).block()?, Operands::default());
        first.map_or(Some(()), |first| operands.push(first))?;
        while let Some(opcode) = code.byte() {
            let value = match opcode {
                DW_OP_lit0..=DW_OP_lit31 => (opcode - DW_OP_lit0).into(),
                DW_OP_breg0..=DW_OP_breg31 => {
                    machine.register((opcode - DW_OP_breg0).into())?.wrapping_add_signed(code.signed()?)
                }
                DW_OP_constu => code.unsigned()?,
                DW_OP_consts => code.signed()? as u64,
                DW_OP_deref => machine.word(operands.pop()?)?,
                DW_OP_plus_uconst => operands.pop()?.wrapping_add(code.unsigned()?),
                DW_OP_drop => {
                    operands.pop()?;
                    continue;
                }
                _ => {
                    let (right, left) = (operands.pop()?, operands.pop()?);
                    match opcode {
                        DW_OP_and => left & right,
                        DW_OP_minus => left.wrapping_sub(right),
                        DW_OP_mul => left.wrapping_mul(right),
                        DW_OP_plus => left.wrapping_add(right),
                        DW_OP_shl => left.checked_shl(right.try_into().ok()?)?,
                        DW_OP_ge => (left as i64 >= right as i64).into(),
                        _ => return None,
                    }
                }
            };
            operands.push(value)?;
        }
        operands.pop()
    }
}
