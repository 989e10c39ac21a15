//! The entry points of the allocators that the shim can watch, and what each one does with its arguments.
//!
//! A test compares this table with the prototypes in the allocators' own headers.

use Shape::*;

/// What a function does. A number says which argument is the size, or the first of two whose product is.
/// An old block is always the first argument. A leading heap is not counted as an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Alloc(u8),
    /// C++'s `operator new`, in the forms that take no alignment.
    New,
    /// Like `calloc`.
    AllocArray,
    /// The size is in words.
    AllocWords,
    /// Like `strdup`, for characters of this many bytes.
    AllocText(u8),
    /// Like `AllocText`, but the copy is stored through the first argument, as by `_dupenv_s`.
    StoreText(u8),
    /// Like `realpath`, which allocates only if its second argument is null.
    AllocPath,
    PosixMemalign,
    Realloc(u8),
    /// Like `reallocarray`.
    ReallocArray(u8),
    /// Like `reallocf`, which frees the old block if it fails.
    ReallocOrFree,
    /// Like `reallocarr`, whose first argument points to the block's pointer.
    ReallocStored,
    /// Like `mi_expand`, which returns the same block, or null if that has no room.
    Expand,
    /// Like `xallocx`, which resizes in place as far as it can, and returns the block's room.
    ExpandUpTo,
    Free,
    /// Frees a heap with all of its blocks.
    FreeHeap,
    /// Like `malloc_usable_size`.
    Measure,
    /// Gives the program no block, but may allocate or map memory for the allocator's own use.
    Housekeeping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub shape: Shape,
    /// The first argument is one of the allocator's separate heaps.
    pub has_heap: bool,
    /// The argument after the size is an alignment, so the pointer may lie inside a larger block.
    pub is_aligned: bool,
    pub owner: Owner,
    pub failure: Failure,
    pub old_size: OldSize,
}

/// What a function does when there is no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    ReturnsNull,
    /// It is a form of `operator new`.
    Throws,
    /// It is a `nothrow` form of `operator new`, which returns null too.
    Catches,
}

/// How to learn the size of the block that a function is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldSize {
    /// The allocator's function of the shape [`Shape::Measure`] tells.
    Measurable,
    SecondArgument,
    /// The block may be another allocator's.
    Unknown,
}

/// Whose name a function has. One of libc's or of C++'s does not show which allocator this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Allocator,
    Libc,
    Cpp,
}

impl Entry {
    pub const fn new(shape: Shape) -> Self {
        let (owner, failure, old_size) = (Owner::Allocator, Failure::ReturnsNull, OldSize::Measurable);
        Self { shape, has_heap: false, is_aligned: false, owner, failure, old_size }
    }

    /// Whether this function does what `throwing` does with the same arguments, but without an exception.
    pub fn is_nothrow_form_of(self, throwing: Self) -> bool {
        let is_plain = |entry: Self| matches!(entry.shape, New | Alloc(0)) && !entry.has_heap;
        self.failure == Failure::Catches
            && self.is_aligned == throwing.is_aligned
            && is_plain(self)
            && is_plain(throwing)
    }

    /// Whether the function has at most five arguments, and one of the shapes that most calls have.
    pub fn is_common(self) -> bool {
        !self.has_heap
            && matches!(self.shape, Alloc(_) | AllocArray | AllocWords | PosixMemalign | Realloc(_) | Free)
    }
}

/// The functions of libc and of common extensions.
fn of_libc(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"malloc" | b"valloc" | b"pvalloc" => Alloc(0),
        b"memalign" | b"aligned_alloc" => Alloc(1),
        b"calloc" => AllocArray,
        b"posix_memalign" => PosixMemalign,
        b"realloc" => Realloc(1),
        b"reallocf" => ReallocOrFree,
        b"reallocarray" => ReallocArray(1),
        b"reallocarr" => ReallocStored,
        b"strdup" | b"strndup" => AllocText(1),
        b"free" | b"cfree" | b"vfree" | b"free_sized" | b"free_aligned_sized" => Free,
        b"malloc_size" | b"malloc_usable_size" => Measure,
        _ => None?,
    })
}

/// `operator new` and `operator delete` after the `_Z` of their mangled names. Placement forms are left out.
fn of_cpp(name: &[u8]) -> Option<Shape> {
    const NOTHROW: &[u8] = b"RKSt9nothrow_t";
    const ALIGNED: &[u8] = b"St11align_val_t";
    Some(match name.strip_suffix(NOTHROW).unwrap_or(name) {
        [b'n', b'w' | b'a', b'm'] => New,
        [b'n', b'w' | b'a', b'm', rest @ ..] if rest == ALIGNED => Alloc(0),
        [b'd', b'l' | b'a', b'P', b'v', rest @ ..] => {
            matches!(rest.strip_suffix(ALIGNED).unwrap_or(rest), b"" | b"m").then_some(Free)?
        }
        _ => None?,
    })
}

fn of_jemalloc(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"mallocx" => Alloc(0),
        b"rallocx" => Realloc(1),
        b"xallocx" => ExpandUpTo,
        b"dallocx" | b"sdallocx" => Free,
        b"sallocx" => Measure,
        b"mallctl" | b"mallctlbymib" | b"jemalloc_constructor" => Housekeeping,
        _ => None?,
    })
}

fn of_mimalloc(name: &[u8]) -> Option<Entry> {
    match name {
        b"heap_destroy" => return Some(Entry::new(FreeHeap)),
        b"heap_new"
        | b"heap_new_ex"
        | b"heap_new_in_arena"
        | b"heap_delete"
        | b"heap_theap"
        | b"heap_get_theap"
        | b"theap_delete"
        | b"thread_init"
        | b"thread_done"
        | b"process_init"
        | b"process_load"
        | b"process_attach"
        | b"reserve_os_memory"
        | b"reserve_os_memory_ex" => {
            return Some(Entry::new(Housekeeping));
        }
        _ => {}
    }
    let in_heap = name.strip_prefix(b"heap_").or(name.strip_prefix(b"theap_"));
    let mut base = in_heap.unwrap_or(name);
    let mut strip = |suffix: &[u8]| base.strip_suffix(suffix).map(|rest| base = rest).is_some();
    // These forms differ only in further arguments, but for `_sized`, which puts the old size before the new.
    let [_, _, _, _, is_sized, _, is_aligned, _] =
        ["_nothrow", "_nonnull", "_local", "_reserve", "_sized", "_at", "_aligned", "_small"]
            .map(|suffix| strip(suffix.as_bytes()));
    let shape = match base {
        b"zalloc" | b"new" | b"alloc_new" | b"umalloc" | b"uzalloc" => Alloc(0),
        b"wmalloc" | b"wzalloc" => AllocWords,
        b"mallocn" | b"new_n" | b"alloc_new_n" | b"ucalloc" => AllocArray,
        b"mbsdup" => AllocText(1),
        b"wcsdup" => AllocText(4),
        b"dupenv_s" => StoreText(1),
        b"wdupenv_s" => StoreText(4),
        b"realpath" => AllocPath,
        b"urealloc" | b"new_realloc" => Realloc(1),
        b"rezalloc" => Realloc(1 + u8::from(is_sized)),
        b"reallocn" | b"new_reallocn" | b"aligned_recalloc" | b"aligned_offset_recalloc" => ReallocArray(1),
        b"recalloc" => ReallocArray(1 + u8::from(is_sized)),
        b"expand" | b"_expand" => Expand,
        b"ufree" | b"free_size" => Free,
        b"usable_size" | b"allocated_size" => Measure,
        _ => of_libc(base)?,
    };
    Some(Entry { has_heap: in_heap.is_some(), is_aligned, ..Entry::new(shape) })
}

fn of_snmalloc(name: &[u8]) -> Option<Shape> {
    Some(match name {
        b"rust_alloc" | b"rust_alloc_zeroed" => Alloc(1),
        b"rust_realloc" => Realloc(3),
        b"rust_dealloc" => Free,
        b"rust_usable_size" => Measure,
        _ => of_libc(name)?,
    })
}

fn of_tcmalloc(name: &[u8]) -> Option<Shape> {
    let name = name.strip_suffix(b"_nothrow").unwrap_or(name);
    let unaligned = name.strip_suffix(b"_aligned").unwrap_or(name);
    Some(match unaligned.strip_suffix(b"_sized").unwrap_or(unaligned) {
        b"new" | b"newarray" if unaligned == name => New,
        b"new" | b"newarray" | b"malloc_skip_new_handler" => Alloc(0),
        b"delete" | b"deletearray" => Free,
        base => of_libc(base)?,
    })
}

/// What the function with this symbol does, if it is an allocator's.
pub fn entry(name: &[u8]) -> Option<Entry> {
    let entry = by_family(name)?;
    let has = |part: &[u8]| name.windows(part.len()).any(|window| window == part);
    let is_new =
        [&b"_Zn"[..], b"mi_new", b"tc_new"].iter().any(|start| name.starts_with(start)) || has(b"alloc_new");
    let failure = match is_new {
        true if has(b"nothrow") => Failure::Catches,
        true => Failure::Throws,
        false => Failure::ReturnsNull,
    };
    let old_size = match name {
        b"mi_cfree" => OldSize::Unknown,
        _ if name.ends_with(b"sdallocx") => OldSize::SecondArgument,
        _ => OldSize::Measurable,
    };
    Some(Entry { is_aligned: entry.is_aligned || is_new && has(b"align"), failure, old_size, ..entry })
}

fn by_family(name: &[u8]) -> Option<Entry> {
    let named_by = |owner| move |shape| Entry { owner, ..Entry::new(shape) };
    if name == b"_ZN13TCMallocGuardC1Ev" {
        Some(Entry::new(Housekeeping))
    } else if let Some(rest) = name.strip_prefix(b"_Z") {
        of_cpp(rest).map(named_by(Owner::Cpp))
    } else if let Some(rest) = name.strip_prefix(b"_rjem_").or(name.strip_prefix(b"je_")) {
        // Redis adds forms whose further arguments return the usable size.
        of_jemalloc(rest).or(of_libc(rest.strip_suffix(b"_with_usize").unwrap_or(rest))).map(Entry::new)
    } else if let Some(rest) = name.strip_prefix(b"mi_") {
        of_mimalloc(rest)
    } else if let Some(rest) = name.strip_prefix(b"sn_") {
        of_snmalloc(rest).map(Entry::new)
    } else if let Some(rest) = name.strip_prefix(b"tc_") {
        of_tcmalloc(rest).map(Entry::new)
    } else {
        of_jemalloc(name).map(Entry::new).or_else(|| of_libc(name).map(named_by(Owner::Libc)))
    }
}
