//! How long an x86-64 instruction is, and which part of it depends on its address.
//!
//! The opcode maps are those of Intel's Software Developer's Manual, volume 2, appendix A.
//!
//! ```text
//!   prefixes | REX, VEX or EVEX | opcode | ModR/M | SIB | displacement | immediate
//! ```

const MAX_BYTES: usize = 15;

/// The operand that is relative to the instruction's end, if any. A number is its offset in the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relative {
    None,
    /// A branch whose displacement is the last byte.
    Branch8,
    Branch32(usize),
    Data32(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub bytes: &'a [u8],
    pub relative: Relative,
}

impl Instruction<'_> {
    /// The distance from the instruction's end to what it refers to.
    pub fn offset(self) -> Option<isize> {
        match self.relative {
            Relative::None => None,
            Relative::Branch8 => Some(*self.bytes.last()? as i8 as isize),
            Relative::Branch32(at) | Relative::Data32(at) => {
                Some(i32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?) as isize)
            }
        }
    }

    pub fn is_branch(self) -> bool {
        matches!(self.relative, Relative::Branch8 | Relative::Branch32(_))
    }

    /// `int3` or a `nop`, with which linkers fill the space between functions.
    pub fn is_padding(self) -> bool {
        let prefixes = self.bytes.iter().take_while(|byte| matches!(byte, 0x66 | 0x2e)).count();
        matches!(self.bytes.get(prefixes..), Some([0xcc] | [0x90] | [0x0f, 0x1f, ..]))
    }
}

/// What follows an opcode.
enum Operands {
    /// An immediate of this many bytes.
    Immediate(usize),
    /// A ModR/M byte with all that it implies, and such an immediate.
    ModRm(usize),
    Branch8,
    Branch32,
}

#[derive(Default)]
struct Prefixes {
    is_16_bit: bool,
    is_64_bit: bool,
    has_short_addresses: bool,
}

/// `next` is the byte after the opcode.
fn of_one_byte(opcode: u8, next: Option<u8>, prefixes: &Prefixes) -> Option<Operands> {
    use Operands::*;
    let full = if prefixes.is_16_bit && !prefixes.is_64_bit { 2 } else { 4 };
    let operation = next.map(|modrm| modrm >> 3 & 7);
    Some(match opcode {
        0x00..=0x3f => match opcode & 7 {
            0..=3 => ModRm(0),
            4 => Immediate(1),
            5 => Immediate(full),
            _ => None?,
        },
        // With any other operation this is AMD's XOP prefix.
        0x8f => operation.filter(|&operation| operation == 0).map(|_| ModRm(0))?,
        0x63 | 0x84..=0x8e | 0xd0..=0xd3 | 0xd8..=0xdf | 0xfe | 0xff => ModRm(0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => ModRm(1),
        // `xbegin`
        0xc7 if next == Some(0xf8) => None?,
        0x69 | 0x81 | 0xc7 => ModRm(full),
        // Of this group only `test` has an immediate.
        0xf6 | 0xf7 if operation? > 1 => ModRm(0),
        0xf6 => ModRm(1),
        0xf7 => ModRm(full),
        0x50..=0x5f | 0x6c..=0x6f | 0x90..=0x99 | 0x9b..=0x9f | 0xa4..=0xa7 | 0xaa..=0xaf => Immediate(0),
        0xc3 | 0xc9 | 0xcb | 0xcc | 0xcf | 0xd7 | 0xec..=0xef | 0xf1 | 0xf4 | 0xf5 | 0xf8..=0xfd => {
            Immediate(0)
        }
        0x6a | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe4..=0xe7 => Immediate(1),
        0xc2 | 0xca => Immediate(2),
        0xc8 => Immediate(3),
        0xa0..=0xa3 => Immediate(if prefixes.has_short_addresses { 4 } else { 8 }),
        0xb8..=0xbf if prefixes.is_64_bit => Immediate(8),
        0x68 | 0xa9 | 0xb8..=0xbf => Immediate(full),
        0x70..=0x7f | 0xe0..=0xe3 | 0xeb => Branch8,
        0xe8 | 0xe9 => Branch32,
        _ => None?,
    })
}

/// Map 1 follows `0f`, 2 follows `0f 38`, and 3 follows `0f 3a`.
fn of_map(map: u8, opcode: u8) -> Option<Operands> {
    use Operands::*;
    Some(match (map, opcode) {
        (1, 0x05..=0x09 | 0x0b | 0x30..=0x37 | 0x77 | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => {
            Immediate(0)
        }
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => ModRm(1),
        (1, 0x80..=0x8f) => Branch32,
        // 3DNow!, moves of control registers, and SSE4a, whose forms are irregular.
        (1, 0x0e | 0x0f | 0x20..=0x27 | 0x78) => None?,
        (1 | 2, _) => ModRm(0),
        _ => None?,
    })
}

/// The instruction that `code` starts with. `None` if it is cut off, or of a kind that compilers do not emit.
pub fn first(code: &[u8]) -> Option<Instruction<'_>> {
    let (mut at, mut prefixes) = (0, Prefixes::default());
    loop {
        match *code.get(at).filter(|_| at < MAX_BYTES)? {
            0x66 => prefixes.is_16_bit = true,
            0x67 => prefixes.has_short_addresses = true,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0xf0 | 0xf2 | 0xf3 => {}
            _ => break,
        }
        at += 1;
    }
    if let Some(rex @ 0x40..=0x4f) = code.get(at) {
        prefixes.is_64_bit = rex & 8 != 0;
        at += 1;
    }
    let (opcode_bytes, operands) = match *code.get(at..)? {
        [0x0f, 0x38, opcode, ..] => (3, of_map(2, opcode)?),
        [0x0f, 0x3a, opcode, ..] => (3, of_map(3, opcode)?),
        [0x0f, opcode, ..] => (2, of_map(1, opcode)?),
        [0xc5, _, opcode, ..] => (3, of_map(1, opcode)?),
        [0xc4, map, _, opcode, ..] => (4, of_map(map & 0x1f, opcode)?),
        [0x62, map, _, _, opcode, ..] => (5, of_map(map & 7, opcode)?),
        [opcode, ref rest @ ..] => (1, of_one_byte(opcode, rest.first().copied(), &prefixes)?),
        [] => None?,
    };
    at += opcode_bytes;
    let (rest, relative) = match operands {
        Operands::Immediate(bytes) => (bytes, Relative::None),
        Operands::Branch8 => (1, Relative::Branch8),
        Operands::Branch32 => (4, Relative::Branch32(at)),
        Operands::ModRm(immediate) => {
            let modrm = *code.get(at)?;
            let (mode, base) = (modrm >> 6, modrm & 7);
            let has_sib = mode != 3 && base == 4;
            let is_from_rip = mode == 0 && base == 5;
            let displacement = match mode {
                0 if is_from_rip || has_sib && code.get(at + 1)? & 7 == 5 => 4,
                1 => 1,
                2 => 4,
                _ => 0,
            };
            let relative = if is_from_rip { Relative::Data32(at + 1) } else { Relative::None };
            (1 + usize::from(has_sib) + displacement + immediate, relative)
        }
    };
    Some(Instruction { bytes: code.get(..at + rest).filter(|bytes| bytes.len() <= MAX_BYTES)?, relative })
}
