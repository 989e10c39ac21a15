//! The machine code of a patch, for x86-64.

use super::decode::{self, Instruction, Relative};

pub const JUMP_BYTES: usize = 5;
pub const STUB_BYTES: usize = 32;
/// How far a jump goes.
pub const REACH: usize = 1 << 31;
/// Room for a function's moved start and the jump back. The longest start is three short branches that grow
/// to six bytes each, or four bytes and then the longest instruction.
pub type Moved = [u8; 32];

const JMP: u8 = 0xe9;
const INT3: u8 = 0xcc;

/// The displacement to `target` from an instruction that ends at `end`.
fn displacement(end: usize, target: usize) -> Option<[u8; 4]> {
    i32::try_from(target.wrapping_sub(end) as isize).ok().map(i32::to_le_bytes)
}

pub fn jump(from: usize, to: usize) -> Option<[u8; JUMP_BYTES]> {
    let [a, b, c, d] = displacement(from + JUMP_BYTES, to)?;
    Some([JMP, a, b, c, d])
}

/// `mov r9, patch; jmp [r9]`
pub fn stub(patch: usize) -> [u8; STUB_BYTES] {
    let [a, b, c, d, e, f, g, h] = patch.to_le_bytes();
    padded(&[0x49, 0xb9, a, b, c, d, e, f, g, h, 0x41, 0xff, 0x21])
}

/// `mov r11, patch; movq xmm0, r11; jmp [r11]`
pub fn general_stub(patch: usize) -> [u8; STUB_BYTES] {
    let [a, b, c, d, e, f, g, h] = patch.to_le_bytes();
    padded(&[0x49, 0xbb, a, b, c, d, e, f, g, h, 0x66, 0x49, 0x0f, 0x6e, 0xc3, 0x41, 0xff, 0x23])
}

fn padded(code: &[u8]) -> [u8; STUB_BYTES] {
    std::array::from_fn(|at| code.get(at).copied().unwrap_or(INT3))
}

/// x86-64 keeps its instruction cache up to date by itself.
pub fn flush(_start: usize, _length: usize) {}

struct Writer {
    code: Moved,
    length: usize,
    address: usize,
}

impl Writer {
    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.code.get_mut(self.length..self.length + bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Some(())
    }

    /// An instruction that has a displacement of 32 bits between these bytes.
    fn push_relative(&mut self, before: &[u8], target: usize, after: &[u8]) -> Option<()> {
        let end = self.address + self.length + before.len() + 4 + after.len();
        [before, &displacement(end, target)?, after].into_iter().try_for_each(|bytes| self.push(bytes))
    }
}

/// Whether a branch leads into the middle of the bytes that a jump would replace.
fn is_entered_midway(function: &[u8]) -> Option<bool> {
    let mut at = 0;
    while at < function.len() {
        let instruction = decode::first(function.get(at..)?)?;
        let target = instruction.offset().filter(|_| instruction.is_branch());
        at += instruction.bytes.len();
        if target.is_some_and(|offset| (1..JUMP_BYTES).contains(&at.wrapping_add_signed(offset))) {
            return Some(true);
        }
    }
    Some(false)
}

/// Code for the address `to` that does what the function at `from` does. `onwards` starts with its
/// `size` bytes. `None` if a jump cannot safely take the place of its start.
pub fn move_start(onwards: &[u8], size: usize, from: usize, to: usize) -> Option<Moved> {
    (size > 0 && !is_entered_midway(onwards.get(..size)?)?).then_some(())?;
    let mut writer = Writer { code: [INT3; _], length: 0, address: to };
    let mut at = 0;
    while at < JUMP_BYTES {
        let instruction @ Instruction { bytes, relative } = decode::first(onwards.get(at..)?)?;
        // The jump may run over the end of a short function, but only into padding.
        let is_padding = at >= size;
        at += bytes.len();
        let target = || Some((from + at).wrapping_add_signed(instruction.offset()?));
        match (relative, bytes) {
            _ if is_padding => instruction.is_padding().then_some(()),
            // A debugger's breakpoint would not be recognised at another address.
            (_, [INT3]) => None,
            (Relative::None, _) => writer.push(bytes),
            (Relative::Branch32(at) | Relative::Data32(at), _) => {
                writer.push_relative(bytes.get(..at)?, target()?, bytes.get(at + 4..)?)
            }
            (Relative::Branch8, [0xeb, _]) => writer.push_relative(&[JMP], target()?, &[]),
            (Relative::Branch8, [jcc @ 0x70..=0x7f, _]) => {
                writer.push_relative(&[0x0f, jcc + 0x10], target()?, &[])
            }
            (Relative::Branch8, _) => None,
        }?;
    }
    writer.push_relative(&[JMP], from + at, &[])?;
    Some(writer.code)
}

/// For each of a function's first bytes that starts an instruction, where [`move_start`] puts that instruction.
pub fn moved_offsets(onwards: &[u8]) -> [Option<u8>; JUMP_BYTES] {
    let (mut offsets, mut at, mut moved) = ([None; JUMP_BYTES], 0, 0);
    while let Some((offset, Instruction { bytes, relative })) =
        offsets.get_mut(at).zip(onwards.get(at..).and_then(decode::first))
    {
        *offset = Some(moved as u8);
        at += bytes.len();
        moved += match (relative, bytes) {
            (Relative::Branch8, [0xeb, _]) => JUMP_BYTES,
            (Relative::Branch8, _) => JUMP_BYTES + 1,
            _ => bytes.len(),
        };
    }
    offsets
}
