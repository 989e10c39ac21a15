//! DWARF's encodings of numbers.

#![allow(non_upper_case_globals)]

use super::constants::*;

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Where the next byte is in memory.
    pub fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }

    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..count as usize)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn fixed(&mut self, size: u64) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// An LEB128 number and its width in bits.
    fn leb128(&mut self) -> Option<(u64, u32)> {
        const HAS_MORE: u8 = 0x80;
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & !HAS_MORE) << shift;
            if byte & HAS_MORE == 0 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        Some(self.leb128()?.0)
    }

    pub fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb128()?;
        Some((value << (64 - bits)) as i64 >> (64 - bits))
    }

    /// Reads a length, and returns a reader of that many following bytes.
    pub fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()?;
        self.take(length).map(Self)
    }

    /// A number in the format of a pointer's `encoding`, taken as unsigned and absolute.
    pub fn encoded(&mut self, encoding: u8) -> Option<u64> {
        match encoding & EH_PE_FORMAT {
            DW_EH_PE_absptr | DW_EH_PE_udata8 | DW_EH_PE_sdata8 => self.fixed(8),
            DW_EH_PE_udata4 | DW_EH_PE_sdata4 => self.fixed(4),
            DW_EH_PE_udata2 | DW_EH_PE_sdata2 => self.fixed(2),
            DW_EH_PE_uleb128 | DW_EH_PE_sleb128 => self.unsigned(),
            _ => None,
        }
    }
}
