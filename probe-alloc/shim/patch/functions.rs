//! Finds the functions of known allocators among a file's symbols.

use std::mem::MaybeUninit;

use super::calls::Level;
use super::file::{Loaded, PatchedFile, VisitBlocks};
use super::names::Shape::*;
use super::names::{self, Entry, Owner};
use super::symbols::{self, Symbol};
use crate::recorder::os::modules;
use crate::recorder::wire::attach::{MAX_NAME_BYTES, is_worth_naming};

/// This is more than all known allocators have together. If a file has still more, none of them is watched.
pub const MAX_C_FUNCTIONS: usize = 320;

#[derive(Clone, Copy)]
pub struct Function {
    pub address: usize,
    pub size: usize,
    pub entry: Entry,
    /// The compiler may have known all its callers, and so have dropped arguments.
    pub is_internal: bool,
}

pub struct AllocatorFunctions {
    /// `alloc`, `alloc_zeroed`, `dealloc` and `realloc`.
    rust: [Option<Function>; 4],
    /// std's default allocator is linked, and calls `malloc`.
    has_default: bool,
    /// Rust before 1.71 has a `#[global_allocator]` behind functions of another name.
    has_old_style_custom: bool,
    /// An empty function of std is there, which link-time optimisation would have removed.
    has_empty_marker: bool,
    /// C++'s own library is linked in, whose `operator new` only calls `malloc`.
    has_cpp_library: bool,
    /// musl is linked in, whose `calloc` and others call `malloc` by that name.
    pub has_musl: bool,
    /// A function is called `malloc`, with no prefix.
    pub has_malloc: bool,
    /// All functions in `c` belong to one allocator that can be watched.
    is_c_allocator: bool,
    visit_blocks: Option<VisitBlocks>,
    /// The first `c_count` are set. Most programs have none, and should not pay for filling the rest.
    c: [MaybeUninit<Function>; MAX_C_FUNCTIONS],
    c_count: usize,
}

/// `__rust_alloc` for `_RNvCs1234_7___rustc12___rust_alloc`, as it is called since Rust 1.88.
fn without_rust_mangling(name: &[u8]) -> Option<&[u8]> {
    const CRATE: &[u8] = b"_7___rustc";
    let rest = name.strip_prefix(b"_RNvCs")?;
    let rest = rest.get(rest.iter().position(|&byte| byte == b'_')?..)?.strip_prefix(CRATE)?;
    rest.get(rest.iter().position(|byte| !byte.is_ascii_digit())?..)?.strip_prefix(b"_")
}

impl AllocatorFunctions {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            rust: [None; 4],
            has_default: false,
            has_old_style_custom: false,
            has_empty_marker: false,
            has_cpp_library: false,
            has_musl: false,
            has_malloc: false,
            is_c_allocator: false,
            visit_blocks: None,
            c: [const { MaybeUninit::uninit() }; _],
            c_count: 0,
        }
    }

    /// Looks through the symbols of `file`.
    pub fn read(&mut self, file: Loaded) {
        symbols::for_each_function(file, is_worth_naming, &mut |symbol| self.consider(symbol));
        self.conclude(file);
    }

    /// Call it once all of the file's symbols have been considered.
    pub fn conclude(&mut self, file: Loaded) {
        let has = |is_wanted: fn(Entry) -> bool| self.c_functions().iter().any(|it| is_wanted(it.entry));
        // Where an allocator is the program's `malloc`, the linker may have dropped most of its own names.
        self.is_c_allocator = has(|entry| entry.owner == Owner::Allocator && entry.shape == Free)
            || self.has_malloc
                && has(|entry| entry.owner == Owner::Allocator)
                && has(|entry| entry.shape == Free);
        // The linker makes all symbols that a library does not export local, so there that proves nothing.
        if file.library.is_some() && self.has_empty_marker {
            self.rust.iter_mut().flatten().for_each(|function| function.is_internal = false);
        }
    }

    /// Takes the file's functions for those of the allocator behind `malloc`, whichever that is. Returns
    /// whether there are any that the shim does not stand in for.
    pub fn take_as_provider(&mut self) -> bool {
        self.is_c_allocator |= self.c_functions().iter().any(|function| function.entry.shape == New);
        self.is_c_allocator
    }

    /// Takes any `malloc` of the file's for an allocator's, or with `false` takes none of its functions for one.
    pub fn take_own_malloc(&mut self, is_wanted: bool) {
        let has_free = self.c_functions().iter().any(|function| function.entry.shape == Free);
        self.is_c_allocator = is_wanted && (self.is_c_allocator || self.has_malloc && has_free);
    }

    /// Takes the functions for libc's. Those that only call `malloc` or `realloc` are left out, so that stacks show them.
    pub fn take_as_libc(&mut self) {
        for index in (0..self.c_functions().len()).rev() {
            if matches!(self.c_functions()[index].entry.shape, AllocText(_) | ReallocArray(_)) {
                self.c_count -= 1;
                self.c.swap(index, self.c_count);
            }
        }
        self.take_own_malloc(true);
    }

    pub fn describe(&self, file: Loaded) -> PatchedFile {
        PatchedFile { visit_blocks: self.visit_blocks, ..PatchedFile::new(file) }
    }

    fn consider(&mut self, symbol: Symbol) {
        let length = symbol.name_onwards.iter().take(MAX_NAME_BYTES).position(|&byte| byte == 0);
        if let Some(name) = length.and_then(|length| symbol.name_onwards.get(..length)) {
            self.consider_named(name, symbol);
        }
    }

    pub fn consider_named(&mut self, name: &[u8], symbol: Symbol) {
        let Symbol { address, size, is_internal, .. } = symbol;
        let function = |entry| Function { address, size, entry, is_internal };
        let of_rust = |shape| Some(function(Entry::new(shape)));
        match without_rust_mangling(name).unwrap_or(name) {
            b"__rust_alloc" => self.rust[0] = of_rust(Alloc(0)),
            b"__rust_alloc_zeroed" => self.rust[1] = of_rust(Alloc(0)),
            b"__rust_dealloc" => self.rust[2] = of_rust(Free),
            b"__rust_realloc" => self.rust[3] = of_rust(Realloc(3)),
            b"__rdl_dealloc" => self.has_default = true,
            b"__init_libc" => self.has_musl = true,
            b"__rg_dealloc" => self.has_old_style_custom = true,
            b"__rust_no_alloc_shim_is_unstable_v2" => self.has_empty_marker = true,
            b"_ZSt15get_new_handlerv" => self.has_cpp_library = true,
            b"mi_heap_visit_blocks" => self.visit_blocks = Some(VisitBlocks::Public(address)),
            b"_mi_heap_visit_blocks" => _ = self.visit_blocks.get_or_insert(VisitBlocks::Internal(address)),
            _ => {
                // In a static executable the linker leads libc's names to the recorder.
                let is_wrapped = |entry: Entry| entry.owner == Owner::Libc && modules::is_in_executable();
                if let Some(entry) = names::entry(name).filter(|&entry| !is_wrapped(entry)) {
                    self.has_malloc |= name == b"malloc";
                    self.c.get_mut(self.c_count).map(|place| place.write(function(entry)));
                    self.c_count += 1;
                }
            }
        }
    }

    fn c_functions(&self) -> &[Function] {
        let set = self.c.get(..self.c_count).unwrap_or_default();
        // SAFETY: `consider` has written the first `c_count`, and `MaybeUninit` does not change the layout.
        unsafe { std::slice::from_raw_parts(set.as_ptr().cast(), set.len()) }
    }

    /// The functions of a known C allocator, if there is one. A function with several names comes once for
    /// each.
    pub fn c_allocator(&self) -> &[Function] {
        if self.is_c_allocator { self.c_functions() } else { &[] }
    }

    /// The forms of `operator new` and `operator delete` that the program has replaced with its own.
    pub fn own_operators(&self) -> impl Iterator<Item = &Function> + Clone {
        let are_own = !self.is_c_allocator && !self.has_cpp_library;
        self.c_functions().iter().filter(move |it| are_own && it.entry.owner == Owner::Cpp && !it.is_internal)
    }

    /// The address of one function that is to be watched, if there is any.
    pub fn any_address(&self) -> Option<usize> {
        let function = self.c_allocator().first().or_else(|| self.global_allocator()?.0.next());
        function.or_else(|| self.own_operators().next()).map(|function| function.address)
    }

    /// All functions of Rust's allocator, even if it is std's default, unless LTO may have changed them.
    pub fn whole_rust_allocator(&self) -> Option<impl Iterator<Item = &Function> + Clone> {
        let [Some(_), _, Some(_), Some(_)] = self.rust else { return None };
        Some(self.rust.iter().flatten()).filter(|functions| functions.clone().all(|it| !it.is_internal))
    }

    /// The functions of a `#[global_allocator]` whose arguments are where they are expected.
    pub fn global_allocator(&self) -> Option<(impl Iterator<Item = &Function> + Clone, Level)> {
        /// The compiler's own function, which leads to the default allocator, is one jump.
        const MOST_BYTES_OF_A_JUMP: usize = 8;
        let [alloc, ..] = self.rust;
        // The default allocator may be linked as unused code, so its presence does not rule out a custom one.
        let is_custom = !self.has_default
            || self.has_old_style_custom
            || cfg!(target_arch = "x86_64") && alloc?.size > MOST_BYTES_OF_A_JUMP;
        alloc.filter(|_| is_custom)?;
        let (count, level) =
            if self.whole_rust_allocator().is_some() { (4, Level::Rust) } else { (2, Level::RustSizes) };
        Some((self.rust.iter().take(count).flatten(), level))
    }
}
