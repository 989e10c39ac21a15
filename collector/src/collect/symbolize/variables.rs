//! The names of a binary's statics and thread-locals, from its symbol table.

use std::ops::Range;

use object::{Object, ObjectSegment, SymbolKind};

use super::names;
use super::symbol_table::SymbolTable;
use crate::support::elf::Elf;
use crate::support::text::symbol;
use crate::support::toolchain::suffixes;

#[derive(Default)]
pub struct Variables {
    /// The range of link-time addresses that the binary's segments cover.
    pub extent: Range<u64>,
    statics: SymbolTable,
    thread_locals: SymbolTable,
}

impl Variables {
    pub fn of(elf: &Elf) -> Self {
        let Some(file) = elf.object() else { return Self::default() };
        let table = |kind| SymbolTable::of([elf.with_symbols()], kind);
        let start = file.segments().map(|it| it.address()).min().unwrap_or(0);
        let end = file.segments().map(|it| it.address().saturating_add(it.size())).max().unwrap_or(0);
        Self { extent: start..end, statics: table(SymbolKind::Data), thread_locals: table(SymbolKind::Tls) }
    }

    /// The symbol of the static at a link-time address.
    pub fn static_at(&self, address: u64) -> Option<&str> {
        self.statics.at(address).map(|(_, symbol)| symbol)
    }

    /// The symbol of the thread-local at an offset in the binary's TLS block.
    pub fn thread_local_at(&self, offset: u64) -> Option<&str> {
        self.thread_locals.at(offset).map(|(_, symbol)| symbol)
    }
}

/// The path that its author gave a variable, without what a macro or the optimiser added.
pub fn declared_path(mangled: &str) -> String {
    let mangled = mangled.split(suffixes::LLVM_UNIQUE).next().unwrap_or(mangled);
    // The optimiser splits a static into `NAME.0`, `NAME.1` and so on.
    let path = names::readable(
        mangled.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(mangled),
    );
    let mut segments = symbol::segments(&path);
    // `lazy_static!` keeps its value in the `Deref` of a type that has the static's name.
    if let Some((type_, _)) = symbol::impl_parts(segments[0]).filter(|_| segments.contains(&"__stability")) {
        return type_.to_owned();
    }
    // `thread_local!` keeps it in a closure inside the constant that has the name.
    let is_constant = |name: &&str| name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
    let named = segments.iter().position(is_constant);
    segments.truncate(named.map_or(segments.len(), |at| at + 1));
    segments.retain(|segment| !symbol::is_generated(segment));
    segments.join("::")
}

#[test]
fn a_variable_has_the_name_that_its_author_wrote() {
    for (symbol, path) in [
        ("_ZN4demo5CACHE17h0123456789abcdefE.llvm.123", "demo::CACHE"),
        ("_ZN4demo5CACHE17h0123456789abcdefE.1", "demo::CACHE"),
        ("demo::BUFFER::{{constant}}::{{closure}}::__RUST_STD_INTERNAL_VAL", "demo::BUFFER"),
        ("demo::run::{{closure}}::SEEN", "demo::run::SEEN"),
        ("<demo::TABLE as core::ops::Deref>::deref::__stability::LAZY", "demo::TABLE"),
        ("cache2", "cache2"),
    ] {
        assert_eq!(declared_path(symbol), path);
    }
}
