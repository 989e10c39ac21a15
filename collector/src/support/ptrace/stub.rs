//! A little code that leads a thread back to where it was, whether or not its tracer still lives.
//!
//! The thread's own registers wait in a frame on its stack, to which `rbx` points. The code goes into the unused end
//! of a page of code, so the process need not map anything for it. It stays there, as a thread may be inside it.

use std::cell::OnceCell;
use std::io;

use libc::user_regs_struct;
use object::LittleEndian as Order;
use object::elf::{FileHeader64, PF_X, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use super::tracee::{RED_ZONE_BYTES, Tracee};
use crate::support::arch::MIN_PAGE_BYTES as PAGE;
use crate::support::procfs;
use crate::support::toolchain::system;

/// The length of the `syscall` instruction.
pub const SYSCALL_BYTES: u64 = 2;
/// Every version of the stub ends with these bytes.
const MARK: &[u8] = b"alloc-fl";

std::arch::global_asm!(
    ".pushsection .rodata.alloc_flame_stub, \"a\"",
    ".globl alloc_flame_stub, alloc_flame_stub_offsets",
    ".hidden alloc_flame_stub, alloc_flame_stub_offsets",
    "alloc_flame_stub:",
    // `call`: runs the function in r11 on the stack in rsp, and closes the descriptor that it returns.
    "2: mov eax, {state}",
    "xor edx, edx",
    "xsave64 [rsp]",
    "cld",
    "call r11",
    "3: mov edi, eax",
    "mov eax, {state}",
    "xor edx, edx",
    "xrstor64 [rsp]",
    "mov eax, {close}",
    // `system_call`: makes one call, and puts back the signal mask, which lies just below the frame.
    "4: syscall",
    "mov eax, {set_mask}",
    "mov edi, {replace}",
    "lea rsi, [rbx - 8]",
    "xor edx, edx",
    "mov r10d, 8",
    "syscall",
    "jmp 8f",
    // `carry_on`: its result is the program's, with the rbp bytes that were moved before. Those outweigh an error.
    "5: syscall",
    "test rbp, rbp",
    "jz 6f",
    "test rax, rax",
    "jns 6f",
    "xor eax, eax",
    "6: add rax, rbp",
    "mov [rbx], rax",
    "jmp 8f",
    // `wait_first`: a `ppoll`, after which the program's call is made again. If it fails, so does that call.
    "7: syscall",
    "test rax, rax",
    "jg 8f",
    "cmovz rax, rbp",
    "mov [rbx], rax",
    "add qword ptr [rbx + {return_offset}], {syscall_bytes}",
    "8: mov rsp, rbx",
    ".irp register, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rbx, rbp",
    "pop \\register",
    ".endr",
    "popfq",
    "ret {red_zone}",
    ".fill -(. - 2b) & 7, 1, 0xcc",
    ".ascii \"alloc-fl\"",
    "alloc_flame_stub_offsets: .byte 3b - 2b, 4b - 2b, 5b - 2b, 7b - 2b, alloc_flame_stub_offsets - 2b",
    ".popsection",
    // All registers that compiled code may change: those of x87, SSE, AVX, AVX-512 and APX.
    state = const 0x8_00ff,
    close = const libc::SYS_close,
    set_mask = const libc::SYS_rt_sigprocmask,
    replace = const libc::SIG_SETMASK,
    return_offset = const (FRAME_WORDS - 1) * 8,
    syscall_bytes = const SYSCALL_BYTES,
    red_zone = const RED_ZONE_BYTES,
);

unsafe extern "C" {
    safe static alloc_flame_stub: u8;
    /// The offsets of the entries after the first, and then the length.
    safe static alloc_flame_stub_offsets: [u8; 5];
}

fn code() -> &'static [u8] {
    // SAFETY: the stub is constant data of that length.
    unsafe { std::slice::from_raw_parts(&raw const alloc_flame_stub, alloc_flame_stub_offsets[4].into()) }
}

/// The addresses of the stub's entries in one process.
#[derive(Clone, Copy)]
pub struct Stub {
    pub call: u64,
    /// Where the function of `call` returns to.
    pub after_call: u64,
    pub system_call: u64,
    pub carry_on: u64,
    pub wait_first: u64,
}

/// Puts the stub into a process when it is first needed.
#[derive(Default)]
pub struct Place(OnceCell<Option<Stub>>);

impl Place {
    /// `None` if there is no room, or if the processor checks return addresses, which rules the stub out.
    pub fn get(&self, tracee: Tracee) -> Option<Stub> {
        *self.0.get_or_init(|| {
            (!procfs::has_shadow_stack(tracee.0)).then_some(())?;
            let executable = procfs::executable(tracee.0).read_link().ok()?;
            let mut headers = procfs::maps(tracee.0).ok()?;
            // These files are never unloaded.
            headers.retain(|it| {
                let is_system = it.name.rsplit_once('/').is_some_and(|(_, name)| system::is_libc(name));
                it.file_offset == 0 && (is_system || *it.name == *executable.as_os_str())
            });
            let start = headers.iter().rev().find_map(|it| put_into(tracee, it.addresses.start))?;
            let [after_call, system_call, carry_on, wait_first, _] =
                alloc_flame_stub_offsets.map(|offset| start + u64::from(offset));
            Some(Stub { call: start, after_call, system_call, carry_on, wait_first })
        })
    }
}

/// Writes the stub after the code of the file whose ELF header is at `header`, and returns its address.
fn put_into(tracee: Tracee, header: u64) -> Option<u64> {
    let page = tracee.read(header, PAGE as usize);
    let segments = FileHeader64::<Order>::parse(&*page).ok()?.program_headers(Order, &*page).ok()?;
    let loaded = || segments.iter().filter(|it| it.p_type(Order) == PT_LOAD);
    let bias = header.checked_sub(loaded().next()?.p_vaddr(Order) / PAGE * PAGE)?;
    let range = |it: &object::elf::ProgramHeader64<Order>| {
        let start = it.p_vaddr(Order).saturating_add(bias);
        start..start.saturating_add(it.p_memsz(Order))
    };
    let end =
        range(loaded().rfind(|it| it.p_flags(Order) & PF_X != 0)?).end.checked_next_multiple_of(PAGE)?;
    let start = end - code().len() as u64;
    loaded().map(range).all(|it| it.end <= start || it.start >= end).then_some(())?;
    // The file may also be mapped as plain data, as for a backtrace.
    let is_code = |it: &procfs::Mapping| it.addresses.contains(&start) && it.access == "r-xp";
    procfs::maps(tracee.0).ok()?.iter().any(is_code).then_some(())?;
    let present = tracee.read(start, code().len());
    if present != code() {
        (!present.ends_with(MARK)).then_some(())?;
        tracee.patch(start, code()).ok()?;
    }
    Some(start)
}

const FRAME_WORDS: usize = 13;

/// Writes the frame from which the stub goes on with `registers`, and returns its address.
pub fn push_frame(tracee: Tracee, registers: &user_regs_struct) -> io::Result<u64> {
    let user_regs_struct { rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rbx, rbp, eflags, rip, rsp, .. } =
        *registers;
    let words: [u64; FRAME_WORDS] = [rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rbx, rbp, eflags, rip];
    let frame = rsp.wrapping_sub(RED_ZONE_BYTES + size_of_val(&words) as u64);
    tracee.write_words(frame, &words).map(|()| frame)
}

/// The registers of a system call's arguments, in order.
pub fn arguments(registers: &mut user_regs_struct) -> [&mut u64; 6] {
    let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = registers;
    [rdi, rsi, rdx, r10, r8, r9]
}

/// Sets the first of those registers to `values`.
pub fn set_arguments(registers: &mut user_regs_struct, values: &[u64]) {
    arguments(registers).into_iter().zip(values).for_each(|(register, &value)| *register = value);
}
