//! The machine code of a patch, for AArch64. The encodings are in chapter C4 of Arm's reference manual.

pub const JUMP_BYTES: usize = 4;
pub const STUB_BYTES: usize = 24;
/// How far a jump goes.
pub const REACH: usize = 1 << 27;
pub type Moved = [u8; 16];

const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
const NOP: u32 = 0xd503_201f;
/// `ldr x0, .+8`. The low bits name the register.
const LOAD_FROM_8_AHEAD: u32 = 0x5800_0040;

fn branch(opcode: u32, from: usize, to: usize) -> Option<u32> {
    let offset = to.wrapping_sub(from) as isize;
    (offset.unsigned_abs() < REACH).then_some(opcode | (offset >> 2) as u32 & 0x03ff_ffff)
}

fn bytes<const N: usize>(words: &[u32]) -> [u8; N] {
    let mut bytes = words.iter().flat_map(|word| word.to_le_bytes());
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}

pub fn jump(from: usize, to: usize) -> Option<[u8; JUMP_BYTES]> {
    branch(B, from, to).map(u32::to_le_bytes)
}

/// `ldr x5, .+16; ldr x16, [x5]; br x16; nop`, and `patch`.
pub fn stub(patch: usize) -> [u8; STUB_BYTES] {
    bytes(&[0x5800_0085, 0xf940_00b0, 0xd61f_0200, NOP, patch as u32, (patch >> 32) as u32])
}

/// `ldr x17, .+16; ldr x16, [x17]; fmov d0, x17; br x16`, and `patch`.
pub fn general_stub(patch: usize) -> [u8; STUB_BYTES] {
    bytes(&[0x5800_0091, 0xf940_0230, 0x9e67_0220, 0xd61f_0200, patch as u32, (patch >> 32) as u32])
}

/// Has the processor fetch code that was just written.
pub fn flush(start: usize, length: usize) {
    /// The smallest cache line.
    const LINE_BYTES: usize = 16;
    for line in (start & !(LINE_BYTES - 1)..start + length).step_by(LINE_BYTES) {
        // SAFETY: the memory is mapped, and its contents stay as they are.
        unsafe { std::arch::asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", "dsb ish", "isb", in(reg) line) };
    }
}

/// The signed number in `count` bits of `word`, from bit `low` up.
fn signed(word: u32, low: u32, count: u32) -> isize {
    ((word << (32 - low - count)) as i32 >> (32 - count)) as isize
}

/// Code for the address `to` that does what the function at `from` does. `onwards` starts with its
/// `size` bytes. `None` if a jump cannot safely take the place of its start.
pub fn move_start(onwards: &[u8], size: usize, from: usize, to: usize) -> Option<Moved> {
    let first = u32::from_le_bytes(*onwards.get(..size)?.first_chunk()?);
    let back = branch(B, to + 4, from + 4)?;
    // A conditional branch is aimed 8 bytes ahead, at a branch to its old target.
    let conditional = |count: u32| {
        let near = first & !(((1 << count) - 1) << 5) | 2 << 5;
        Some([near, back, branch(B, to + 8, from.wrapping_add_signed(signed(first, 5, count) * 4))?, NOP])
    };
    let words = if first & 0x7c00_0000 == B {
        [branch(first & BL, to, from.wrapping_add_signed(signed(first, 0, 26) * 4))?, back, NOP, NOP]
    } else if first & 0x7e00_0000 == 0x3400_0000 || first & 0xff00_0000 == 0x5400_0000 {
        // `cbz`, `cbnz` and `b.cond`
        conditional(19)?
    } else if first & 0x7e00_0000 == 0x3600_0000 {
        // `tbz` and `tbnz`
        conditional(14)?
    } else if first & 0x1f00_0000 == 0x1000_0000 {
        // `adr`, or with the top bit `adrp`
        let offset = signed(first, 5, 19) << 2 | (first >> 29 & 3) as isize;
        let (base, offset) = if first >> 31 == 1 { (from & !0xfff, offset << 12) } else { (from, offset) };
        let value = base.wrapping_add_signed(offset);
        [LOAD_FROM_8_AHEAD | first & 0x1f, back, value as u32, (value >> 32) as u32]
    } else if first & 0x3b00_0000 == 0x1800_0000 {
        // A load from a literal pool.
        None?
    } else {
        [first, back, NOP, NOP]
    };
    Some(bytes(&words))
}

/// A jump replaces one instruction, which [`move_start`] puts first.
pub fn moved_offsets(_onwards: &[u8]) -> [Option<u8>; JUMP_BYTES] {
    [Some(0), None, None, None]
}
