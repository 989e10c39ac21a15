//! Finding a function's entry (FDE) through `.eh_frame_hdr`, and the common entry (CIE) that it extends.

use super::constants::{DW_EH_PE_absptr, DW_EH_PE_datarel, DW_EH_PE_sdata4};
use super::reader::Reader;
use crate::recorder::arch::dwarf::RETURN_ADDRESS;
use crate::recorder::os::elf::Elf;

/// One function's call frame information.
pub struct Function<'a> {
    pub start: u64,
    pub initial_instructions: Reader<'a>,
    pub instructions: Reader<'a>,
    pub code_factor: u64,
    pub data_factor: i64,
    pub is_signal_frame: bool,
}

/// The start of the last function at or before `address`, and where its entry is.
fn search(elf: Elf, address: u64) -> Option<(u64, u64)> {
    const VERSION: u8 = 1;
    let index = elf.unwind_index()?;
    let mut header = Reader(elf.bytes_from(index)?);
    let &[VERSION, start_encoding, count_encoding, table_encoding] = header.take(4)? else { return None };
    (table_encoding == DW_EH_PE_datarel | DW_EH_PE_sdata4).then_some(())?;
    let (_section_start, count) = (header.encoded(start_encoding)?, header.encoded(count_encoding)?);

    let absolute = |offset: [u8; 4]| index.wrapping_add_signed(i32::from_le_bytes(offset).into());
    let table: &[[[u8; 4]; 2]] = header.0.as_chunks().0.as_chunks().0.get(..count as usize)?;
    let after = table.partition_point(|&[start, _]| absolute(start) <= address);
    let &[start, entry] = table.get(after.checked_sub(1)?)?;
    Some((absolute(start), absolute(entry)))
}

/// The contents of the entry at `address`: all that follows its length.
fn entry(elf: Elf<'_>, address: u64) -> Option<Reader<'_>> {
    let mut rest = Reader(elf.bytes_from(address)?);
    let length = rest.fixed(4)?;
    rest.take(length).map(Reader)
}

pub fn function_at(elf: Elf<'_>, address: u64) -> Option<Function<'_>> {
    let (start, fde) = search(elf, address)?;
    let mut fde = entry(elf, fde)?;
    // An FDE's first field is the distance back to its CIE.
    let mut cie = entry(elf, fde.address().checked_sub(fde.fixed(4)?)?)?;

    let _id_and_version = cie.take(5)?;
    let augmentation = cie.take(cie.0.iter().position(|&byte| byte == 0)? as u64)?;
    cie.byte()?;
    let (code_factor, data_factor) = (cie.unsigned()?, cie.signed()?);
    (cie.unsigned()? == RETURN_ADDRESS as u64).then_some(())?;

    let (mut pointer_encoding, mut is_signal_frame) = (DW_EH_PE_absptr, false);
    let has_data = !augmentation.is_empty();
    if has_data {
        let mut data = cie.block()?;
        for letter in augmentation.strip_prefix(b"z")? {
            match letter {
                b'R' => pointer_encoding = data.byte()?,
                b'P' => {
                    _ = data.byte().and_then(|personality_encoding| data.encoded(personality_encoding))?
                }
                b'L' => _ = data.byte()?,
                b'S' => is_signal_frame = true,
                // AArch64's second key for return addresses, and its memory tags.
                b'B' | b'G' => {}
                _ => return None,
            }
        }
    }
    let (_start, length) = (fde.encoded(pointer_encoding)?, fde.encoded(pointer_encoding)?);
    if has_data {
        fde.block()?;
    }
    (address - start < length).then_some(Function {
        start,
        initial_instructions: cie,
        instructions: fde,
        code_factor,
        data_factor,
        is_signal_frame,
    })
}
