//! Finds a binary's functions or variables by address, in its ELF symbol tables.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::support::elf::Elf;

#[derive(Default)]
pub struct SymbolTable {
    sorted: Vec<Symbol>,
    /// All names in one buffer. Few are ever read, so they are not allocated one by one.
    names: Vec<u8>,
}

struct Symbol {
    start: u64,
    size: u64,
    name: Range<usize>,
}

impl SymbolTable {
    /// Collects the symbols of one kind that the files define.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a Elf>, kind: SymbolKind) -> Self {
        let Self { mut sorted, mut names } = Self::default();
        for file in files.into_iter().filter_map(Elf::object) {
            let symbols = file.symbols().chain(file.dynamic_symbols());
            for symbol in symbols.filter(|it| it.kind() == kind && it.size() > 0 && !it.is_undefined()) {
                let Ok(bytes) = symbol.name_bytes() else { continue };
                let name = names.len()..names.len() + bytes.len();
                names.extend_from_slice(bytes);
                sorted.push(Symbol { start: symbol.address(), size: symbol.size(), name });
            }
        }
        // Among aliases the shortest is the public one: `strdup`, not `__GI___strdup`.
        let name_of = |symbol: &Symbol| (symbol.name.len(), &names[symbol.name.clone()]);
        sorted.sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| name_of(a).cmp(&name_of(b))));
        sorted.dedup_by_key(|symbol| symbol.start);
        Self { sorted, names }
    }

    /// The start and the mangled name of the symbol that contains `address`.
    pub fn at(&self, address: u64) -> Option<(u64, &str)> {
        let Symbol { start, size, name } =
            self.sorted[..self.sorted.partition_point(|symbol| symbol.start <= address)].last()?;
        let name = str::from_utf8(&self.names[name.clone()]).ok()?;
        (address - start < *size).then_some((*start, name))
    }
}
