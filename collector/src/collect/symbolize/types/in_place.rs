//! Finds a `collect` that reuses its source's buffer. It calls no allocator, so no stack shows its line. But
//! the debug info has an instance of std's function for it, whose generic arguments name the iterator's closures.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gimli::{AttributeValue, UnitRef};

use super::clue::split_generics;
use crate::collect::symbolize::dwarf::{self, Bytes, Dwarf, Frame, Item};

/// The last closure that has code, of the iterator that turns a vector of `from` into one of `to`. `None` unless
/// the program has exactly one such iterator.
pub fn collected_in_place(dwarf: &Dwarf, from: &str, to: &str) -> Option<Frame> {
    let source = format!("IntoIter<{from}, ");
    let mut iterators = BTreeSet::new();
    for_each_function(dwarf, |_, _, name| {
        if name.starts_with("from_iter_in_place<")
            && let [iterator, element] = split_generics(name).1[..]
            && element == to
            && iterator.contains(&source)
        {
            iterators.insert(iterator);
        }
    });
    let closures = closures_of(iterators.pop_first().filter(|_| iterators.is_empty())?);
    let mut found = BTreeMap::new();
    for_each_function(dwarf, |unit, item, name| {
        let is_it =
            |(parent, own): &(&str, String)| name.starts_with(own) && item.modules.join("::") == *parent;
        if let Some(at) = closures.iter().position(is_it) {
            let line = item.value(gimli::DW_AT_decl_line).and_then(|it| it.udata_value()?.try_into().ok());
            let (name, file) = (Some(closures[at].0.into()), file_of(unit, item));
            found.insert(at, Frame { name, file, line, generic_name: None });
        }
    });
    found.into_values().next()
}

fn for_each_function(dwarf: &Dwarf, mut visit: impl FnMut(UnitRef<Bytes>, &Item, &'static str)) {
    dwarf.for_each_unit(|unit| {
        dwarf::for_each_item(unit, &[gimli::DW_TAG_subprogram], |item| {
            visit(unit, item, item.text(gimli::DW_AT_name).unwrap_or_default());
            Some(())
        });
    });
}

/// The closures of an iterator's adapters, last first: `("a::f", "{closure#1}")` and then `("a::f", "{closure#0}")`
/// for `Map<Filter<.., a::f::{closure_env#0}>, a::f::{closure_env#1}>`.
fn closures_of(iterator: &str) -> Vec<(&str, String)> {
    let adapters = std::iter::successors(Some(split_generics(iterator).1), |outer| {
        Some(split_generics(outer.first()?).1)
    });
    let closures =
        adapters.filter_map(|arguments| split_generics(arguments.last()?).0.rsplit_once("::{closure_env"));
    closures.map(|(parent, number)| (parent, format!("{{closure{number}"))).collect()
}

fn file_of(unit: UnitRef<Bytes>, item: &Item) -> Option<String> {
    let AttributeValue::FileIndex(index) = item.value(gimli::DW_AT_decl_file)? else { return None };
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let folders =
        [unit.comp_dir.and_then(|it| it.to_string().ok()), dwarf::text(unit, file.directory(header)?)];
    let path = PathBuf::from_iter(folders.into_iter().flatten()).join(dwarf::text(unit, file.path_name())?);
    path.into_os_string().into_string().ok()
}
