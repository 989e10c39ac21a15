//! The pointers from outside the heap: statics, thread-locals, stacks, registers and mapped memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Program;
use super::contents::{Blocks, Reader};
use super::graph::Node;
use super::zones::{Zone, Zones};
use crate::collect::symbolize::{Variables, declared_path};
use crate::profile::{Root, RootKind};
use crate::support::elf::Elf;
use crate::support::procfs::{self, Mapping, Pid};
use crate::support::text::symbol;

/// glibc aligns the heaps of its threads' arenas to this.
const ARENA_BYTES: u64 = 64 << 20;

/// Finds the roots, and keeps each file's variables from one scan to the next.
#[derive(Default)]
pub struct Scanner {
    /// Keyed by the file's path.
    variables: FxHashMap<String, Rc<Variables>>,
}

pub struct Roots {
    /// Each root with the blocks that it points to.
    pub targets: BTreeMap<Root, Vec<Node>>,
    /// Where those pointers are, apart from the ones in registers.
    pub addresses: Vec<u64>,
}

/// A root, before it is given its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Variable(RootKind, &'a str),
    /// A part of this file's data that has no symbol.
    Data(&'a str),
    Stack(Pid),
    Unnamed(RootKind, &'static str),
}

/// Whether the program can keep pointers of its own there.
fn may_hold_roots(mapping: &Mapping) -> bool {
    let is_only_reserved = mapping.name.is_empty() && mapping.has_flag("nr");
    let is_libcs_heap =
        mapping.name == "[heap]" || is_only_reserved && mapping.addresses.start.is_multiple_of(ARENA_BYTES);
    let is_recorders = is_only_reserved && mapping.has_flag("nh");
    let is_private_data = mapping.access.starts_with("rw") && mapping.access.ends_with('p');
    is_private_data && mapping.has_pages && !is_libcs_heap && !is_recorders
}

impl Scanner {
    fn variables_of(&mut self, name: &str, path: &Path) -> Rc<Variables> {
        let read = || Rc::new(Elf::open(path).map(|elf| Variables::of(&elf)).unwrap_or_default());
        Rc::clone(self.variables.entry(name.to_owned()).or_insert_with(read))
    }

    pub fn roots(&mut self, program: &Program, blocks: &Blocks, reader: &mut Reader) -> Result<Roots> {
        let mappings = program.space.mappings(u64::MAX)?;
        let mut pointers = Vec::new();
        for mapping in mappings.iter().filter(|mapping| may_hold_roots(mapping)) {
            let is_in_a_block = |page: &Range<u64>| {
                blocks.at(page.start).is_some_and(|it| blocks.at(page.end - 1) == Some(it))
            };
            reader.read_pages(mapping.addresses.clone(), is_in_a_block, |_, page, bytes| {
                let found = blocks
                    .addresses_in(bytes)
                    .filter_map(|(offset, word)| Some((page.start + offset, blocks.held_by(word)?)));
                pointers.extend(found.filter(|&(address, _)| blocks.at(address).is_none()));
            })?;
        }

        let pid = program.heap.identity.pid;
        let executable = procfs::executable(pid);
        let executable_name = executable.read_link().unwrap_or_default();
        let own = self.variables_of(&executable_name.to_string_lossy(), &executable);
        let files = mappings.iter().filter(|it| it.name.starts_with('/') && it.file_offset == 0);
        let files: Vec<&Mapping> = files.collect();
        let file_of = |address: u64| files.partition_point(|it| it.addresses.start <= address).checked_sub(1);
        let zones = Zones::new(program, &mappings);
        let mut variables = FxHashMap::default();
        for at in pointers.iter().filter(|it| zones.at(it.0).is_none()).filter_map(|it| file_of(it.0)) {
            let name = &files[at].name;
            variables
                .entry(at)
                .or_insert_with(|| self.variables_of(name, &procfs::seen_from(pid, name.as_ref())));
        }
        let in_file = |address: u64| {
            let (file, variables) = file_of(address).map(|at| (files[at], &variables[&at]))?;
            let linked = (address - file.addresses.start).checked_add(variables.extent.start)?;
            let symbol = variables.extent.contains(&linked).then(|| variables.static_at(linked))?;
            Some(symbol.map_or(Place::Data(&file.name), |it| Place::Variable(RootKind::Static, it)))
        };

        let mut places: BTreeMap<Place, Vec<Node>> = BTreeMap::new();
        let mut addresses = Vec::new();
        for (address, target) in pointers {
            let place = match zones.at(address) {
                Some(Zone::Stale) => continue,
                Some(Zone::Stack(thread)) => Place::Stack(thread),
                Some(Zone::ThreadCache) => Place::Unnamed(RootKind::Static, "libc's thread cache"),
                Some(Zone::ThreadLocals) => {
                    let symbol = zones.offset_in_program_tls(address).and_then(|at| own.thread_local_at(at));
                    let unnamed = Place::Unnamed(RootKind::ThreadLocal, "a thread's own data");
                    symbol.map_or(unnamed, |it| Place::Variable(RootKind::ThreadLocal, it))
                }
                None => in_file(address).unwrap_or(Place::Unnamed(RootKind::Static, "mapped memory")),
            };
            places.entry(place).or_default().push(target);
            addresses.push(address);
        }
        for (&thread, registers) in program.frozen.threads.iter().filter(|it| program.finished != Some(*it.0))
        {
            let targets = registers.words.iter().filter_map(|&word| blocks.held_by(word));
            places.entry(Place::Stack(thread)).or_default().extend(targets);
        }

        let mut roots: BTreeMap<Root, Vec<Node>> = BTreeMap::new();
        for (place, targets) in places {
            roots.entry(name(place, pid)).or_default().extend(targets);
        }
        Ok(Roots { targets: roots, addresses })
    }
}

fn name(place: Place, process: Pid) -> Root {
    let (kind, name) = match place {
        Place::Variable(kind, symbol) => {
            let path = declared_path(symbol);
            let mut segments = symbol::segments(&path);
            let name = segments.pop().unwrap_or_default().to_owned();
            let module = Some(segments.join("::")).filter(|it| !it.is_empty());
            return Root { kind, name, module, is_cycle: false };
        }
        Place::Data(path) => (RootKind::Static, format!("(in {})", path.rsplit('/').next().unwrap_or(path))),
        Place::Stack(thread) if thread == process => (RootKind::Stack, "main".to_owned()),
        Place::Stack(thread) => {
            (RootKind::Stack, procfs::status(thread).map(|it| it.name).unwrap_or_default())
        }
        Place::Unnamed(kind, phrase) => (kind, format!("({phrase})")),
    };
    Root { kind, name, module: None, is_cycle: false }
}
