//! Makes every later lookup of libc's allocator find the shim.
//!
//! Preloading only puts the shim first in the usual order of search. A library that is opened with
//! `RTLD_DEEPBIND`, or `dlsym` on libc's own handle, would still find libc's `malloc`. So this
//! process's copy of libc's symbol table is given the shim's addresses.

use std::ffi::{CStr, c_char, c_int};

use crate::next::{ALLOCATOR_NAMES, LIBC_NAMES, Next, Pointer};
use crate::pages::{PROT_EXEC, PROT_READ, PROT_READ_WRITE, protect};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::imports::dynamic_value;
use crate::recorder::os::modules::Module;
use crate::recorder::os::procfs::LineBuffer;
use crate::recorder::os::sys;

const OTHER_NAMES: [&CStr; 4] = [c"posix_memalign", c"aligned_alloc", c"valloc", c"pvalloc"];

/// An `Elf64_Sym`.
#[repr(C)]
pub struct Symbol {
    name: u32,
    info_and_visibility: u16,
    section: u16,
    value: u64,
    pub size: u64,
}

impl Symbol {
    /// Makes this the symbol of a plain function. If it stayed an IFUNC, as `malloc` is with memory tagging, the
    /// loader would call that function to ask it for an address.
    fn lead_to(&mut self, value: u64) {
        const TYPE_BITS: u16 = 0xf;
        const STT_FUNC: u16 = 2;
        (self.value, self.info_and_visibility) = (value, self.info_and_visibility & !TYPE_BITS | STT_FUNC);
    }

    pub fn is_undefined(&self) -> bool {
        const SHN_UNDEF: u16 = 0;
        self.section == SHN_UNDEF
    }
}

/// A `Dl_info`.
#[repr(C)]
pub struct SymbolInfo {
    pub file_name: *const c_char,
    rest: [usize; 3],
}

/// The file that holds `address`, and its symbol if it has one.
pub fn locate(address: Pointer) -> (SymbolInfo, Option<&'static Symbol>) {
    unsafe extern "C" {
        fn dladdr1(
            address: Pointer,
            info: *mut SymbolInfo,
            symbol: *mut Option<&Symbol>,
            flags: c_int,
        ) -> c_int;
    }
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = (SymbolInfo { file_name: c"".as_ptr(), rest: [0; 3] }, None);
    // SAFETY: both outputs are writable and of the right layout.
    unsafe { dladdr1(address, &raw mut info, &raw mut symbol, RTLD_DL_SYMENT) };
    (info, symbol)
}

/// A loaded file's dynamic symbols.
struct Symbols {
    table: *mut Symbol,
    names: *const c_char,
    gnu_hash: *const u32,
}

impl Symbols {
    fn of(elf: Elf) -> Option<Self> {
        const DT_STRTAB: u64 = 5;
        const DT_SYMTAB: u64 = 6;
        const DT_GNU_HASH: u64 = 0x6fff_fef5;
        // glibc has turned these offsets into addresses.
        let find = |tag| dynamic_value(elf, tag).filter(|&at| elf.segment_at(at).is_some());
        Some(Self {
            table: find(DT_SYMTAB)? as _,
            names: find(DT_STRTAB)? as _,
            gnu_hash: find(DT_GNU_HASH)? as _,
        })
    }

    /// Calls `found` for each version of the symbol.
    ///
    /// # Safety
    /// The file is still loaded.
    unsafe fn look_up(&self, name: &CStr, mut found: impl FnMut(*mut Symbol)) {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the table is four counts, a filter, the buckets and the chains, as the loader reads it.
        unsafe {
            let [buckets, first_symbol, filter_words, _] =
                self.gnu_hash.cast::<[u32; 4]>().read().map(|n| n as usize);
            let bucket_table = self.gnu_hash.add(4 + 2 * filter_words);
            let start = bucket_table.add(hash as usize % buckets).read() as usize;
            for index in (start..).take_while(|_| start >= first_symbol) {
                let symbol = self.table.add(index);
                if CStr::from_ptr(self.names.add((*symbol).name as usize)) == name {
                    found(symbol);
                }
                let is_last_of_chain = bucket_table.add(buckets + index - first_symbol).read() & 1 != 0;
                if is_last_of_chain {
                    break;
                }
            }
        }
    }
}

/// Whether a loaded library imports a symbol whose name `is_wanted`. `None` if its tables cannot be read.
pub fn imports_any(library: Elf, is_wanted: impl Fn(&[u8]) -> bool) -> Option<bool> {
    let symbols = Symbols::of(library)?;
    // SAFETY: the hash table's second word is the index of the first symbol that it lists. All imports come
    // before that one, and each has a name in the table of strings.
    unsafe {
        let imports = std::slice::from_raw_parts(symbols.table, symbols.gnu_hash.add(1).read() as usize);
        Some(
            imports
                .iter()
                .any(|it| is_wanted(CStr::from_ptr(symbols.names.add(it.name as usize)).to_bytes())),
        )
    }
}

/// Puts the shim's addresses into libc's symbol table, or returns `None`. Call it before any thread starts.
pub fn redirect_libc_symbols(next: &Next) -> Option<()> {
    const PF_X: u32 = 1;
    const PF_W: u32 = 2;
    static mut LINE: LineBuffer = [0; size_of::<LineBuffer>()];
    let line = &raw mut LINE;
    // SAFETY: libc is never unloaded, and only one thread runs this, once.
    let libc = unsafe { Module::at(next.allocator.malloc as usize as u64, &mut *line) }?.elf;
    let symbols = Symbols::of(libc)?;
    let segment = libc.segment_at(symbols.table as u64)?;
    let access = if segment.flags & PF_W != 0 { PROT_READ_WRITE } else { PROT_READ }
        | if segment.flags & PF_X != 0 { PROT_EXEC } else { 0 };
    // SAFETY: both calls below leave the segment at least the access that its flags ask for.
    let protect = |access| unsafe { protect(segment.address as usize..segment.range().end as usize, access) };

    protect(access | PROT_READ_WRITE)?;
    for name in ALLOCATOR_NAMES.iter().chain(&LIBC_NAMES).chain(&OTHER_NAMES) {
        let ours = libc.file_address(sys::global_symbol(name) as u64);
        // SAFETY: libc is never unloaded, its table is writable now, and no other thread runs yet.
        unsafe { symbols.look_up(name, |symbol| (*symbol).lead_to(ours)) };
    }
    protect(access)
}
