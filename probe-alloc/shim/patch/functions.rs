//! Recognises the functions of known allocators by their names.

use super::calls::Level;
use super::calls::Shape::{self, *};
use super::symbols::Symbol;
use crate::recorder::os::modules;

/// This is more than any known allocator has. If a program has still more, none of them is watched.
pub const MAX_C_FUNCTIONS: usize = 96;
/// No name that this module knows is longer than this.
const MAX_NAME_BYTES: usize = 80;

#[derive(Clone, Copy)]
pub struct Function {
    pub address: usize,
    pub size: usize,
    pub shape: Shape,
    /// It is called `malloc`, with no prefix.
    pub is_malloc: bool,
    is_internal: bool,
    /// libc has a function of this name, so it does not show which allocator this is.
    is_standard: bool,
}

pub struct AllocatorFunctions {
    /// `alloc`, `alloc_zeroed`, `dealloc` and `realloc`.
    rust: [Option<Function>; 4],
    /// std's default allocator is linked, and calls `malloc`.
    has_default: bool,
    /// Rust before 1.71 has a `#[global_allocator]` behind functions of another name.
    has_old_style_custom: bool,
    /// musl is linked in, whose `calloc` and others call `malloc` by that name.
    pub has_musl: bool,
    c: [Option<Function>; MAX_C_FUNCTIONS],
    c_count: usize,
}

impl Default for AllocatorFunctions {
    fn default() -> Self {
        Self {
            rust: [None; 4],
            has_default: false,
            has_old_style_custom: false,
            has_musl: false,
            c: [None; _],
            c_count: 0,
        }
    }
}

/// The functions of libc, of C++ and of common extensions.
fn standard(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"malloc" | b"valloc" | b"pvalloc" => Alloc(0),
        b"memalign" | b"aligned_alloc" => Alloc(1),
        b"calloc" => AllocArray,
        b"posix_memalign" => PosixMemalign,
        b"realloc" | b"reallocf" => Realloc(1),
        b"reallocarray" => ReallocArray,
        b"strdup" | b"strndup" => AllocText,
        b"free" | b"cfree" | b"free_sized" | b"free_aligned_sized" => Free,
        _ => None?,
    })
}

/// `operator new` and `operator delete`, but not their placement forms.
fn of_cpp(name: &[u8]) -> Option<Shape> {
    match name {
        [b'n', b'w' | b'a', b'm', rest @ ..] if rest != b"Pv" => Some(Alloc(0)),
        [b'd', b'l' | b'a', b'P', b'v', rest @ ..] if rest != b"S_" => Some(Free),
        _ => None,
    }
}

fn of_jemalloc(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"mallocx" => Alloc(0),
        b"rallocx" => Realloc(1),
        b"dallocx" | b"sdallocx" => Free,
        _ => None?,
    })
}

fn of_mimalloc(name: &[u8]) -> Option<Shape> {
    // These forms differ only in further arguments.
    let suffixes: [&[u8]; 6] = [b"_nothrow", b"_nonnull", b"_local", b"_at", b"_aligned", b"_small"];
    let base = suffixes.iter().fold(name, |name, suffix| name.strip_suffix(*suffix).unwrap_or(name));
    Some(match base {
        b"zalloc" | b"new" | b"umalloc" | b"uzalloc" => Alloc(0),
        b"wmalloc" | b"wzalloc" => AllocWords,
        b"mallocn" | b"new_n" | b"ucalloc" => AllocArray,
        b"urealloc" | b"new_realloc" => Realloc(1),
        b"reallocn" | b"new_reallocn" => ReallocArray,
        b"ufree" | b"free_size" => Free,
        _ => standard(base)?,
    })
}

fn of_snmalloc(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"rust_alloc" | b"rust_alloc_zeroed" => Alloc(1),
        b"rust_realloc" => Realloc(3),
        b"rust_dealloc" => Free,
        _ => standard(name)?,
    })
}

/// A function that only jemalloc, mimalloc or snmalloc has.
fn of_c_allocator(name: &[u8]) -> Option<Shape> {
    if let Some(rest) = name.strip_prefix(b"_rjem_").or(name.strip_prefix(b"je_")) {
        // Redis adds forms whose further arguments return the usable size.
        of_jemalloc(rest).or(standard(rest.strip_suffix(b"_with_usize").unwrap_or(rest)))
    } else if let Some(rest) = name.strip_prefix(b"mi_") {
        of_mimalloc(rest)
    } else if let Some(rest) = name.strip_prefix(b"sn_") {
        of_snmalloc(rest)
    } else {
        of_jemalloc(name)
    }
}

/// `__rust_alloc` for `_RNvCs1234_7___rustc12___rust_alloc`, as it is called since Rust 1.88.
fn without_rust_mangling(name: &[u8]) -> Option<&[u8]> {
    const CRATE: &[u8] = b"_7___rustc";
    let rest = name.strip_prefix(b"_RNvCs")?;
    let rest = rest.get(rest.iter().position(|&byte| byte == b'_')?..)?.strip_prefix(CRATE)?;
    rest.get(rest.iter().position(|byte| !byte.is_ascii_digit())?..)?.strip_prefix(b"_")
}

impl AllocatorFunctions {
    pub fn consider(&mut self, symbol: Symbol) {
        // Nearly all names end here.
        if let [b'_', b'Z', b'N', ..] | [b'_', b'R', b'I', ..] = symbol.name_onwards {
            return;
        }
        let length = symbol.name_onwards.iter().take(MAX_NAME_BYTES).position(|&byte| byte == 0);
        let Some(name) = length.and_then(|length| symbol.name_onwards.get(..length)) else { return };
        let Symbol { address, size, is_internal, .. } = symbol;
        let function = |shape, is_standard| {
            Some(Function { address, size, shape, is_malloc: name == b"malloc", is_internal, is_standard })
        };
        match without_rust_mangling(name).unwrap_or(name) {
            b"__rust_alloc" => self.rust[0] = function(Alloc(0), false),
            b"__rust_alloc_zeroed" => self.rust[1] = function(Alloc(0), false),
            b"__rust_dealloc" => self.rust[2] = function(Free, false),
            b"__rust_realloc" => self.rust[3] = function(Realloc(3), false),
            b"__rdl_dealloc" => self.has_default = true,
            b"__init_libc" => self.has_musl = true,
            b"__rg_dealloc" => self.has_old_style_custom = true,
            _ => {
                // In a static executable the linker leads libc's names to the recorder.
                let of_libc = || standard(name).filter(|_| !modules::is_in_executable());
                let common = || of_libc().or_else(|| of_cpp(name.strip_prefix(b"_Z")?));
                let found = of_c_allocator(name).and_then(|shape| function(shape, false));
                if let Some(found) = found.or_else(|| function(common()?, true)) {
                    self.c.iter_mut().skip(self.c_count).take(1).for_each(|place| *place = Some(found));
                    self.c_count += 1;
                }
            }
        }
    }

    /// The functions of a known C allocator, if there is one. A function with several names comes once for
    /// each.
    pub fn c_allocator(&self) -> impl Iterator<Item = &Function> {
        let functions = self.c.iter().flatten();
        let is_known = functions.clone().any(|function| !function.is_standard && function.shape == Free);
        functions.filter(move |_| is_known && self.c_count <= MAX_C_FUNCTIONS)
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
