//! The shim's table of entry points, against the prototypes in the allocators' own headers.

#[allow(dead_code, reason = "only the table is tested here")]
#[path = "../../../../probe-alloc/shim/patch/names.rs"]
mod names;

use std::path::{Path, PathBuf};
use std::process::Command;

use names::{Entry, Shape};

use crate::support::{Run, fixture, skip};

/// These look like entry points by their names or results, but give the program no block and take none.
const NOT_ENTRIES: [&str; 13] = [
    "je_nallocx",
    "je_malloc_message",
    "je_malloc_stats_print",
    "mi_arena_area",
    "mi_malloc_good_size",
    "mi_register_deferred_free",
    "mi_subproc_delete",
    "mi_subproc_destroy",
    "mi_subproc_new",
    "tc_mallinfo",
    "tc_malloc_stats",
    "tc_set_new_mode",
    "tc_version",
];

#[derive(Debug)]
struct Prototype {
    name: String,
    returns_pointer: bool,
    parameters: Vec<String>,
}

/// The functions with this prefix that a C header declares, other than those that it defines inline.
fn prototypes(header: &Path, prefix: &str) -> Vec<Prototype> {
    let text = std::fs::read_to_string(header).unwrap().replace("@je_@", "je_");
    let text = text.replace("SNMALLOC_NAME_MANGLE(", "(sn_").replace("\\\n", " ");
    let without_blocks = text.split("/*").map(|part| part.split_once("*/").map_or(part, |it| it.1));
    let text = String::from_iter(without_blocks);
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = Vec::from_iter(lines.filter_map(|line| line.split("//").next())).join(" ");
    let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
    let declaration = |statement: &str| {
        let start = ["_decl_export", "_EXPORT", "_DLL_DECL"].iter().find_map(|mark| statement.find(mark))?;
        statement[start..].match_indices(prefix).find_map(|(at, _)| {
            let (before, rest) = statement.split_at(start + at);
            let (name, rest) = rest.split_at(rest.find(|it| !is_in_name(it))?);
            let parameters = rest.trim_start_matches(')').strip_prefix('(')?.split_once(')')?.0;
            let is_heap = before.contains("heap_t");
            (!before.ends_with(is_in_name)).then(|| Prototype {
                name: name.to_owned(),
                returns_pointer: before.contains('*') && !is_heap,
                parameters: parameters.split(',').map(|it| it.replace(' ', "")).collect(),
            })
        })
    };
    code.split([';', '{', '}']).filter_map(declaration).collect()
}

/// Whether the entry takes its block and its size from the parameters that have those types and names.
fn agrees(entry: Entry, prototype: &Prototype) -> bool {
    let (heap, parameters) = prototype.parameters.split_at(usize::from(entry.has_heap));
    let is = |index: u8, words: &[&str]| {
        let parameter = parameters.get(usize::from(index)).map_or("", String::as_str);
        let name = parameter.strip_prefix("size_t").unwrap_or(parameter);
        words.iter().any(|word| name.contains(word)) && !name.contains("old")
    };
    let is_words = |index| is(index, &["wsize"]) && !is(index, &["newsize"]);
    let is_size = |index| is(index, &["size"]) && !is(index, &["*"]) && !is_words(index);
    let is_array = |index| is(index, &["count", "num", "nmemb"]) && is_size(index + 1);
    let (takes_block, takes_heap) = (is(0, &["void*"]), is(0, &["heap_t*"]));
    let has_count = (0..7).any(is_array);
    let has_right_arguments = match entry.shape {
        Shape::Alloc(size) => !takes_block && !has_count && is_size(size),
        Shape::New => is_size(0) && !is(1, &["align"]),
        Shape::AllocArray => is_array(0),
        Shape::AllocWords => is_words(0),
        Shape::AllocText(width) => is(0, &[if width == 1 { "char*" } else { "wchar_t*" }, "short*"]),
        Shape::StoreText(width) => is(0, &[if width == 1 { "char**" } else { "wchar_t**" }, "short**"]),
        Shape::AllocPath => is(1, &["resolved"]),
        Shape::PosixMemalign => is(0, &["void**"]) && is_size(2),
        Shape::Realloc(size) => takes_block && !has_count && is_size(size),
        Shape::ReallocArray(count) => takes_block && is_array(count),
        Shape::ReallocStored => takes_block && is_array(1),
        Shape::ReallocOrFree | Shape::Expand => takes_block && is_size(1),
        Shape::ExpandUpTo => takes_block && is_size(1) && is(2, &["extra"]),
        Shape::Free | Shape::Measure => takes_block && !prototype.returns_pointer,
        Shape::FreeHeap => takes_heap,
        Shape::Housekeeping => !prototype.returns_pointer,
    };
    has_right_arguments
        && heap.iter().all(|heap| heap.contains("heap_t*"))
        && (!entry.has_heap || entry.is_aligned == (0..7).any(|index| is(index, &["align"])))
        && prototype.parameters.len() <= if entry.is_common() { 5 } else { 7 }
}

/// `fewest` guards against a change of the header's style that would leave nothing to compare.
#[track_caller]
fn compare(header: &Path, prefix: &str, fewest: usize) {
    const VERBS: [&str; 8] = ["alloc", "free", "delete", "destroy", "dup", "expand", "_new", "usable"];
    let (mut known, mut wrong) = (0, Vec::new());
    for prototype in prototypes(header, prefix) {
        let name = prototype.name.as_str();
        let is_about_blocks = prototype.returns_pointer || VERBS.iter().any(|verb| name.contains(verb));
        match names::entry(name.as_bytes()) {
            Some(entry) if agrees(entry, &prototype) => known += 1,
            None if !is_about_blocks || NOT_ENTRIES.contains(&name) => {}
            entry => wrong.push(format!("{prototype:?} is listed as {entry:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}:\n{}", header.display(), wrong.join("\n"));
    assert!(known >= fewest, "only {known} entry points in {}", header.display());
}

#[test]
fn the_table_agrees_with_the_systems_headers() {
    for (header, prefix, fewest) in
        [("jemalloc/jemalloc.h", "je_", 15), ("mimalloc.h", "mi_", 85), ("gperftools/tcmalloc.h", "tc_", 30)]
    {
        let header = Path::new("/usr/include").join(header);
        if header.exists() || skip(&format!("needs {}", header.display())) {
            compare(&header, prefix, fewest);
        }
    }
}

#[test]
#[ignore = "slow"]
fn the_table_agrees_with_the_headers_in_the_crates() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--locked", "--all-features", "--format-version=1"]);
    let metadata = cargo.current_dir(fixture("allocators")).run().exits(0).json();
    for (package, header, prefix, fewest) in [
        ("tikv-jemalloc-sys", "jemalloc/include/jemalloc/jemalloc_protos.h.in", "je_", 15),
        ("libmimalloc-sys", "mimalloc/include/mimalloc.h", "mi_", 140),
        ("snmalloc-sys", "upstream/src/snmalloc/override/rust.cc", "sn_", 5),
    ] {
        let package =
            metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == package).unwrap();
        let manifest = PathBuf::from(package["manifest_path"].as_str().unwrap());
        compare(&manifest.with_file_name(header), prefix, fewest);
    }
}
