//! A binary's functions by address, as its symbol tables have them.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::support::elf::Elf;

#[derive(Default)]
pub struct Functions {
    sorted: Vec<Function>,
    /// Few are ever read, so they are copied as they are, and not one by one to the heap.
    names: Vec<u8>,
}

struct Function {
    start: u64,
    size: u64,
    name: Range<usize>,
}

impl Functions {
    pub fn of<'a>(files: impl Iterator<Item = &'a Elf>) -> Self {
        let Self { mut sorted, mut names } = Self::default();
        for file in files.filter_map(Elf::object) {
            let symbols = file.symbols().chain(file.dynamic_symbols());
            for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
                let Ok(bytes) = symbol.name_bytes() else { continue };
                let name = names.len()..names.len() + bytes.len();
                names.extend_from_slice(bytes);
                sorted.push(Function { start: symbol.address(), size: symbol.size(), name });
            }
        }
        // Among aliases the shortest is the public one: `strdup`, not `__GI___strdup`.
        let name_of = |function: &Function| (function.name.len(), &names[function.name.clone()]);
        sorted.sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| name_of(a).cmp(&name_of(b))));
        sorted.dedup_by_key(|function| function.start);
        Self { sorted, names }
    }

    /// The start and the mangled name of the one that holds `address`.
    pub fn at(&self, address: u64) -> Option<(u64, &str)> {
        let Function { start, size, name } =
            self.sorted[..self.sorted.partition_point(|function| function.start <= address)].last()?;
        let name = str::from_utf8(&self.names[name.clone()]).ok()?;
        (address - start < *size).then_some((*start, name))
    }
}
