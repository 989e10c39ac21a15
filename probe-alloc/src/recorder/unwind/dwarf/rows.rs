//! The interpreter of call frame instructions.

#![allow(non_upper_case_globals)]

use super::constants::*;
use super::entries::{Function, function_at};
use super::expression::Expression;
use super::reader::Reader;
use crate::recorder::arch::dwarf::COUNT;
use crate::recorder::os::elf::Elf;

/// How to find the canonical frame address: the caller's stack pointer at the call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Cfa {
    Register { register: usize, offset: i64 },
    Expression(Expression),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Saved {
    Unchanged,
    Undefined,
    /// In memory, this far from the CFA.
    AtOffset(i64),
    /// It is the CFA plus this.
    IsOffset(i64),
    InRegister(usize),
    AtExpression(Expression),
    IsExpression(Expression),
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub cfa: Cfa,
    /// By DWARF's register number.
    pub saved: [Saved; COUNT],
    /// The caller made no call, but was interrupted by a signal.
    pub is_signal_frame: bool,
}

/// Rows are large, and a signal handler's stack may be small, so they are kept here. All zeros is valid.
pub struct Interpreter {
    row: Row,
    initial: Row,
    remembered: [Row; 4],
}

impl Interpreter {
    /// The row that holds while the instruction at `address` runs.
    pub fn row_at(&mut self, elf: Elf, address: u64) -> Option<&Row> {
        let function = function_at(elf, address)?;
        self.row.saved.fill(Saved::Unchanged);
        self.row.cfa = Cfa::Register { register: usize::MAX, offset: 0 };
        self.row.is_signal_frame = function.is_signal_frame;
        self.run(&function, function.initial_instructions, u64::MAX)?;
        self.initial = self.row;
        self.run(
            &function,
            function.instructions,
            (address - function.start).checked_div(function.code_factor)?,
        )?;
        Some(&self.row)
    }

    /// Runs instructions until they pass `target`.
    fn run(&mut self, function: &Function, mut code: Reader, target: u64) -> Option<()> {
        let scaled = |factored: i64| factored.checked_mul(function.data_factor);
        let (mut location, mut remembered) = (0_u64, 0_usize);
        while location <= target {
            let Some(byte) = code.byte() else { break };
            let operand = u64::from(byte & CFA_OPERAND);
            match if byte > CFA_OPERAND { byte & !CFA_OPERAND } else { byte } {
                DW_CFA_nop | DW_CFA_AARCH64_negate_ra_state => {}
                DW_CFA_GNU_args_size => _ = code.unsigned()?,
                DW_CFA_advance_loc => location += operand,
                DW_CFA_advance_loc1 => location += code.fixed(1)?,
                DW_CFA_advance_loc2 => location += code.fixed(2)?,
                DW_CFA_advance_loc4 => location += code.fixed(4)?,
                DW_CFA_remember_state => {
                    *self.remembered.get_mut(remembered)? = self.row;
                    remembered += 1;
                }
                DW_CFA_restore_state => {
                    remembered = remembered.checked_sub(1)?;
                    self.row = *self.remembered.get(remembered)?;
                }
                DW_CFA_def_cfa => self.set_cfa(Some(code.unsigned()?), Some(code.unsigned()? as i64))?,
                DW_CFA_def_cfa_sf => self.set_cfa(Some(code.unsigned()?), Some(scaled(code.signed()?)?))?,
                DW_CFA_def_cfa_register => self.set_cfa(Some(code.unsigned()?), None)?,
                DW_CFA_def_cfa_offset => self.set_cfa(None, Some(code.unsigned()? as i64))?,
                DW_CFA_def_cfa_offset_sf => self.set_cfa(None, Some(scaled(code.signed()?)?))?,
                DW_CFA_def_cfa_expression => self.row.cfa = Cfa::Expression(Expression::read(&mut code)?),
                DW_CFA_offset => self.set(operand, Saved::AtOffset(scaled(code.unsigned()? as i64)?)),
                DW_CFA_restore => self.restore(operand),
                DW_CFA_restore_extended => self.restore(code.unsigned()?),
                opcode => {
                    let register = code.unsigned()?;
                    let saved = match opcode {
                        DW_CFA_undefined => Saved::Undefined,
                        DW_CFA_same_value => Saved::Unchanged,
                        DW_CFA_register => Saved::InRegister(code.unsigned()? as usize),
                        DW_CFA_offset_extended => Saved::AtOffset(scaled(code.unsigned()? as i64)?),
                        DW_CFA_offset_extended_sf => Saved::AtOffset(scaled(code.signed()?)?),
                        DW_CFA_val_offset => Saved::IsOffset(scaled(code.unsigned()? as i64)?),
                        DW_CFA_val_offset_sf => Saved::IsOffset(scaled(code.signed()?)?),
                        DW_CFA_expression => Saved::AtExpression(Expression::read(&mut code)?),
                        DW_CFA_val_expression => Saved::IsExpression(Expression::read(&mut code)?),
                        _ => return None,
                    };
                    self.set(register, saved);
                }
            }
        }
        Some(())
    }

    /// Sets the rule for the CFA. A part that is `None` keeps its present value.
    fn set_cfa(&mut self, register: Option<u64>, offset: Option<i64>) -> Option<()> {
        let before = match self.row.cfa {
            Cfa::Register { register, offset } => Some((register as u64, offset)),
            Cfa::Expression(_) => None,
        };
        let (register_before, offset_before) = before.unzip();
        self.row.cfa = Cfa::Register {
            register: register.or(register_before)? as usize,
            offset: offset.or(offset_before)?,
        };
        Some(())
    }

    /// Vector registers play no part in finding a caller, and are passed over.
    fn set(&mut self, register: u64, saved: Saved) {
        if let Some(slot) = self.row.saved.get_mut(register as usize) {
            *slot = saved;
        }
    }

    fn restore(&mut self, register: u64) {
        if let Some(&initial) = self.initial.saved.get(register as usize) {
            self.set(register, initial);
        }
    }
}
