//! From `.eh_frame` to the rule that finds one frame's caller, on x86-64.
//!
//! This follows DWARF 5, section 6.4, and the Linux Standard Base's "Exception Frames". It tracks
//! only the frame's end, `rbp` and the return address, and gives up on anything unusual.
//!
//! ```text
//!   higher   | caller's frame  |
//!   end ---> |-----------------|  = rsp or rbp, plus `end_offset`; the caller's rsp
//!            | return address  |  end - 8
//!            | saved rbp       |  end + `bp_offset`, if the function saves it
//!            | locals          |
//!   lower    |-----------------|  <--- rsp
//! ```

use std::ffi::c_void;

const RBP: u64 = 6;
const RSP: u64 = 7;
const RETURN_ADDRESS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Step {
    /// The frame has a fixed size.
    FromSp,
    /// Its size depends on `rbp`: a frame pointer, `alloca` or an over-aligned local.
    FromBp,
    /// It is the outermost frame.
    End,
    /// It has no unwind table.
    Missing,
    /// It needs a full unwinder.
    Unusual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub end_offset: u32,
    /// 0 if the function leaves `rbp` alone.
    pub bp_offset: i16,
    pub step: Step,
}

impl Rule {
    pub const fn only(step: Step) -> Self {
        Self { end_offset: 0, bp_offset: 0, step }
    }
}

unsafe extern "C" {
    /// In libgcc and LLVM's libunwind, one of which std links. The third base is the function's start.
    fn _Unwind_Find_FDE(address: *const c_void, bases: *mut [u64; 3]) -> *const u8;
}

/// The rule that holds while the instruction at `address` runs.
pub fn rule_at(address: u64) -> Rule {
    let mut bases = [0; 3];
    // SAFETY: any address may be looked up, and `bases` has the layout of `dwarf_eh_bases`.
    let fde = unsafe { _Unwind_Find_FDE(address as *const c_void, &raw mut bases) };
    if fde.is_null() {
        return Rule::only(Step::Missing);
    }
    // SAFETY: the unwinder returned this entry, and the code that it covers is loaded.
    unsafe { evaluate(fde, address.wrapping_sub(bases[2])) }.unwrap_or(Rule::only(Step::Unusual))
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// The contents of the CIE or FDE at `entry`.
    ///
    /// # Safety
    /// `entry` points to an entry of a loaded `.eh_frame`.
    unsafe fn entry(entry: *const u8) -> Option<Self> {
        // SAFETY: an entry is its length and then that many bytes. All ones means 64-bit lengths.
        unsafe {
            let length = entry.cast::<u32>().read_unaligned();
            (length != u32::MAX).then(|| Self(std::slice::from_raw_parts(entry.add(4), length as usize)))
        }
    }

    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..count as usize)
    }

    fn fixed(&mut self, size: u64) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// An LEB128 number and its width in bits.
    fn leb(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.fixed(1)?;
            value |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    fn unsigned(&mut self) -> Option<u64> {
        Some(self.leb()?.0)
    }

    fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb()?;
        Some((value << (64 - bits)) as i64 >> (64 - bits))
    }

    fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()?;
        self.take(length).map(Self)
    }

    fn skip_pointer(&mut self, encoding: u64) -> Option<u64> {
        match encoding & 0x0f {
            0x0 | 0x4 | 0xc => self.fixed(8),
            0x2 | 0xa => self.fixed(2),
            0x3 | 0xb => self.fixed(4),
            _ => self.unsigned(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Saved {
    Unchanged,
    Undefined,
    At(i64),
    Elsewhere,
}

#[derive(Clone, Copy)]
struct Row {
    /// `None` where an expression gives the frame's end.
    end_register: Option<u64>,
    end_offset: i64,
    bp: Saved,
    sp: Saved,
    return_address: Saved,
}

impl Row {
    fn saved(&mut self, register: u64) -> Option<&mut Saved> {
        match register {
            RBP => Some(&mut self.bp),
            RSP => Some(&mut self.sp),
            RETURN_ADDRESS => Some(&mut self.return_address),
            _ => None,
        }
    }

    fn to_rule(self) -> Option<Rule> {
        if self.return_address == Saved::Undefined {
            return Some(Rule::only(Step::End));
        }
        (self.return_address == Saved::At(-8) && self.sp == Saved::Unchanged).then_some(())?;
        let step = match self.end_register? {
            RSP => Step::FromSp,
            RBP => Step::FromBp,
            _ => return None,
        };
        let bp_offset = match self.bp {
            Saved::Unchanged => 0,
            Saved::At(offset @ ..0) => offset.try_into().ok()?,
            _ => return None,
        };
        Some(Rule { end_offset: self.end_offset.try_into().ok()?, bp_offset, step })
    }
}

/// # Safety
/// `fde` points to an FDE of a loaded `.eh_frame`.
unsafe fn evaluate(fde: *const u8, offset_in_function: u64) -> Option<Rule> {
    // SAFETY: the caller's promise. An FDE's first field is the distance back to its CIE.
    let (mut fde, mut cie) = unsafe {
        let mut contents = Reader::entry(fde)?;
        let distance = contents.fixed(4)?;
        (contents, Reader::entry(fde.add(4).sub(distance as usize))?)
    };
    let _id_and_version = cie.take(5)?;
    let augmentation = cie.take(cie.0.iter().position(|&byte| byte == 0)? as u64 + 1)?;
    let (code_factor, data_factor) = (cie.unsigned()?, cie.signed()?);
    (cie.unsigned()? == RETURN_ADDRESS).then_some(())?;

    let mut pointer_encoding = 0;
    let mut data = cie.block()?;
    for letter in augmentation.strip_prefix(b"z")?.strip_suffix(b"\0")? {
        let encoding = data.fixed(1)?;
        match letter {
            b'R' => pointer_encoding = encoding,
            b'P' => _ = data.skip_pointer(encoding)?,
            b'L' => {}
            // 'S' marks a signal frame.
            _ => return None,
        }
    }
    let _start_and_length = (fde.skip_pointer(pointer_encoding)?, fde.skip_pointer(pointer_encoding)?);
    fde.block()?;

    let unchanged = Saved::Unchanged;
    let blank =
        Row { end_register: None, end_offset: 0, bp: unchanged, sp: unchanged, return_address: unchanged };
    let initial = run(cie, blank, u64::MAX, data_factor)?;
    run(fde, initial, offset_in_function.checked_div(code_factor)?, data_factor)?.to_rule()
}

/// Runs call frame instructions until they pass `target`.
fn run(mut code: Reader, mut initial: Row, target: u64, data_factor: i64) -> Option<Row> {
    let mut row = initial;
    let (mut remembered, mut remembered_count) = ([row; 4], 0_usize);
    let mut location = 0_u64;
    let at = |factored: i64| factored.checked_mul(data_factor).map(Saved::At);
    while location <= target {
        let Some(opcode) = code.fixed(1) else { break };
        let mut restored =
            |register| (register, initial.saved(register).map_or(Saved::Unchanged, |saved| *saved));
        let (register, saved) = match opcode {
            0x80..=0xbf => (opcode & 0x3f, at(code.unsigned()? as i64)?), // offset
            0xc0..=0xff => restored(opcode & 0x3f),                       // restore
            0x05 => (code.unsigned()?, at(code.unsigned()? as i64)?),     // offset_extended
            0x06 => restored(code.unsigned()?),                           // restore_extended
            0x07 => (code.unsigned()?, Saved::Undefined),                 // undefined
            0x08 => (code.unsigned()?, Saved::Unchanged),                 // same_value
            0x11 => (code.unsigned()?, at(code.signed()?)?),              // offset_extended_sf
            // register, val_offset, val_offset_sf
            0x09 | 0x14 | 0x15 => (code.unsigned()?, code.leb().map(|_| Saved::Elsewhere)?),
            // expression, val_expression
            0x10 | 0x16 => (code.unsigned()?, code.block().map(|_| Saved::Elsewhere)?),
            _ => {
                match opcode {
                    0x00 => {}                                                 // nop
                    0x40..=0x7f => location += opcode & 0x3f,                  // advance_loc
                    0x02..=0x04 => location += code.fixed(1 << (opcode - 2))?, // advance_loc1, 2, 4
                    0x0a => {
                        *remembered.get_mut(remembered_count)? = row; // remember_state
                        remembered_count += 1;
                    }
                    0x0b => {
                        remembered_count = remembered_count.checked_sub(1)?; // restore_state
                        row = *remembered.get(remembered_count)?;
                    }
                    // def_cfa
                    0x0c => {
                        (row.end_register, row.end_offset) = (Some(code.unsigned()?), code.unsigned()? as i64)
                    }
                    0x0d => row.end_register = Some(code.unsigned()?), // def_cfa_register
                    0x0e => row.end_offset = code.unsigned()? as i64,  // def_cfa_offset
                    0x0f => row.end_register = code.block().map(|_| None)?, // def_cfa_expression
                    0x2e => _ = code.unsigned()?,                      // GNU_args_size
                    _ => return None,
                }
                continue;
            }
        };
        if let Some(slot) = row.saved(register) {
            *slot = saved;
        }
    }
    Some(row)
}

#[cfg(all(test, target_arch = "x86_64"))]
#[path = "cfi_tests.rs"]
mod tests;
