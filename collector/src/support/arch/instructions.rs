//! Recognizing the two instructions that matter in a binary: a probe's `nop`, and a call.

const X86_NOP: &[u8] = &[0x90];
/// The start of the `nop`s that take an operand, whose length varies.
const X86_LONG_NOP: &[u8] = &[0x0f, 0x1f];
const AARCH64_NOP: &[u8] = &[0x1f, 0x20, 0x03, 0xd5];

/// How many bytes [`starts_with_nop`] needs to see.
pub const NOP_WINDOW_BYTES: u64 = AARCH64_NOP.len() as u64;

const X86_CALL_RELATIVE: u8 = 0xe8;
const X86_CALL_RELATIVE_BYTES: u64 = 5;
/// This opcode is an indirect call when the `reg` field of the ModR/M byte after it is 2.
const X86_GROUP_5: u8 = 0xff;
const X86_MODRM_REG_MASK: u8 = 0b00_111_000;
const X86_MODRM_CALL: u8 = 0b00_010_000;
/// The lengths that an indirect call can have, from its opcode on, one for each form of operand.
const X86_CALL_INDIRECT_BYTES: [u64; 5] = [2, 3, 4, 6, 7];

pub fn starts_with_nop(code: &[u8]) -> bool {
    [X86_NOP, X86_LONG_NOP, AARCH64_NOP].iter().any(|nop| code.starts_with(nop))
}

/// The length of the `nop` that `code` starts with, if it is one that usdt emits.
pub fn usdt_nop_bytes(code: &[u8]) -> Option<u64> {
    [X86_NOP, AARCH64_NOP].iter().find(|nop| code.starts_with(nop)).map(|nop| nop.len() as u64)
}

pub fn starts_with_x86_nop(code: &[u8]) -> bool {
    code.starts_with(X86_NOP)
}

/// Whether an x86-64 call could end at an address. `before(n)` gives the two bytes that start `n`
/// bytes before it.
pub fn may_follow_x86_call<'a>(before: impl Fn(u64) -> Option<&'a [u8]>) -> bool {
    let is_indirect = |length| matches!(before(length), Some([X86_GROUP_5, modrm]) if modrm & X86_MODRM_REG_MASK == X86_MODRM_CALL);
    matches!(before(X86_CALL_RELATIVE_BYTES), Some([X86_CALL_RELATIVE, _]))
        || X86_CALL_INDIRECT_BYTES.into_iter().any(is_indirect)
}
