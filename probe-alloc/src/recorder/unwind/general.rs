//! The slow unwinder, which follows every register and remembers nothing.

use std::cell::Cell;

use super::bounds::StackBounds;
use super::dwarf::expression::Machine;
use super::dwarf::{Cfa, Interpreter, Row, Saved};
use crate::recorder::arch::dwarf::{COUNT, FP, RETURN_ADDRESS, SP};
use crate::recorder::arch::{CONTEXT_ENDS, Registers, SIGNAL_FRAME, code_address, read_word};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::modules::Module;
use crate::recorder::os::procfs::LineBuffer;
use crate::recorder::os::sys;
use crate::recorder::wire::description::COROUTINE_ENTRY;

const WORD: u64 = size_of::<u64>() as u64;

/// The values of a frame's registers, indexed by DWARF's register numbers.
type Values = [Option<u64>; COUNT];

/// The unwinder's working memory, which is kept off the program's stack. All zeros is valid.
pub struct GeneralUnwinder {
    pub interpreter: Interpreter,
    values: Values,
    callers_values: Values,
}

pub struct WalkSummary {
    pub depth: usize,
    pub is_whole: bool,
    /// All of its code is in [stable](Module::is_stable) modules.
    pub is_stable: bool,
}

struct Memory<'a> {
    bounds: &'a StackBounds,
    /// The start and end of what was last found readable.
    readable: Cell<(u64, u64)>,
}

impl Memory<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        let ((start, limit), end) = (self.readable.get(), address.checked_add(WORD)?);
        if address < start || limit < end {
            self.readable.set((address, self.bounds.limit_of(address..end)?));
        }
        // SAFETY: the word lies within `readable`, which the bounds have confirmed.
        Some(unsafe { read_word(address) })
    }
}

struct Frame<'a> {
    values: &'a Values,
    memory: &'a Memory<'a>,
}

impl Machine for Frame<'_> {
    fn register(&self, number: usize) -> Option<u64> {
        *self.values.get(number)?
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.memory.word(address)
    }
}

impl Frame<'_> {
    /// Fills in the caller's registers, and returns its `ip`.
    fn unwind(&self, elf: Elf, row: &Row, caller: &mut Values) -> Option<u64> {
        let cfa = match row.cfa {
            Cfa::Register { register, offset } => self.register(register)?.wrapping_add_signed(offset),
            Cfa::Expression(expression) => expression.evaluate(elf, self, None)?,
        };
        for (number, (value, &saved)) in caller.iter_mut().zip(&row.saved).enumerate() {
            *value = match saved {
                Saved::Unchanged if number == SP => Some(cfa),
                Saved::Unchanged => self.register(number),
                Saved::Undefined => None,
                Saved::AtOffset(offset) => self.word(cfa.wrapping_add_signed(offset)),
                Saved::IsOffset(offset) => Some(cfa.wrapping_add_signed(offset)),
                Saved::InRegister(other) => self.register(other),
                Saved::AtExpression(place) => {
                    place.evaluate(elf, self, Some(cfa)).and_then(|at| self.word(at))
                }
                Saved::IsExpression(value) => value.evaluate(elf, self, Some(cfa)),
            };
        }
        caller[RETURN_ADDRESS].map(code_address)
    }

    /// Like [`Self::unwind`], for a signal's frame that has no unwind table.
    fn unwind_signal(&self, caller: &mut Values) -> Option<u64> {
        let saved = self.register(SP)?.checked_add(SIGNAL_FRAME?.registers_offset)?;
        let mut words = (saved..).step_by(WORD as usize).map(|address| self.word(address));
        caller.iter_mut().zip(&mut words).for_each(|(value, word)| *value = word);
        words.next()?
    }
}

/// Whether `ip` is the code that a signal handler returns to, on a processor where no table describes that.
pub fn is_signal_trampoline(ip: u64) -> bool {
    // SAFETY: `is_readable` has just confirmed the word.
    SIGNAL_FRAME.is_some_and(|frame| sys::is_readable(ip) && unsafe { read_word(ip) } == frame.trampoline)
}

/// Whether `ip` is the code that a coroutine from `makecontext` returns to. No call leads there, so no table
/// describes the instruction before it.
pub fn is_context_end(ip: u64) -> bool {
    // SAFETY: `is_readable` has just confirmed the word.
    CONTEXT_ENDS.iter().any(|&code| sys::is_readable(ip) && unsafe { read_word(ip) } == code)
}

impl GeneralUnwinder {
    /// Fills `addresses`, outermost first.
    ///
    /// # Safety
    /// `start` must describe a function that is running, on the thread that has these `bounds`.
    pub unsafe fn walk(
        &mut self,
        start: Registers,
        bounds: &StackBounds,
        addresses: &mut [u64],
        line: &mut LineBuffer,
    ) -> WalkSummary {
        let Self { interpreter, values, callers_values } = self;
        values.fill(None);
        (values[SP], values[FP]) = (Some(start.sp), Some(start.fp));
        let memory = Memory { bounds, readable: Cell::default() };
        let mut outcome = WalkSummary { depth: 0, is_whole: false, is_stable: true };
        let (mut ip, mut was_interrupted) = (start.ip, false);
        for address in addresses.iter_mut() {
            // The collector steps back one byte from each address, as is right for a return address. The
            // address of an interrupted instruction is raised by one to make up for that.
            *address = ip.wrapping_add(was_interrupted.into());
            outcome.depth += 1;
            let (frame, instruction) = (Frame { values, memory: &memory }, address.wrapping_sub(1));
            let mut unwind = || {
                if is_signal_trampoline(ip) {
                    return Some((frame.unwind_signal(callers_values)?, true));
                }
                // SAFETY: the callers of a running function are running.
                let module = unsafe { Module::at(instruction, line) }?;
                outcome.is_stable &= module.is_stable;
                let row = interpreter.row_at(module.elf, instruction)?;
                outcome.is_whole = row.saved[RETURN_ADDRESS] == Saved::Undefined;
                Some((frame.unwind(module.elf, row, callers_values)?, row.is_signal_frame))
            };
            let Some(caller) = unwind() else {
                if !outcome.is_whole && is_context_end(ip) {
                    *address = COROUTINE_ENTRY;
                }
                break;
            };
            // Some threads' first functions end the chain with a null return address.
            outcome.is_whole = caller.0 == 0;
            if outcome.is_whole || (caller.0, callers_values[SP]) == (ip, values[SP]) {
                break;
            }
            (ip, was_interrupted) = caller;
            values.copy_from_slice(callers_values);
        }
        addresses[..outcome.depth].reverse();
        outcome
    }
}
