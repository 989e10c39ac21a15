//! The files that a running process has loaded, and what the shim needs to know of them.

use anyhow::{Context, Result, ensure};
use object::elf::{STB_LOCAL, STT_FUNC, STV_DEFAULT};
use object::{Architecture, Object, ObjectSymbol, SymbolFlags};

use super::imports::Import;
use crate::collect::event::{Process, Trace};
use crate::collect::source::wire::attach::{MAX_NAME_BYTES, Reply, Request, Role, is_worth_naming};
use crate::collect::source::wire::description::{Watch, gets_memory};
use crate::support::elf::{Elf, LoadedFile, loaded_files};
use crate::support::procfs::{self, Mapping, Pid};
use crate::support::toolchain::system;

pub struct Files {
    pub all: Vec<LoadedFile>,
    /// The index of the executable.
    executable: usize,
    /// The requests that name the functions of each file that may hold an allocator.
    pub requests: Vec<u64>,
    pub imports: Vec<Import>,
    /// The process's mappings of files' code when these were read.
    code: Vec<Mapping>,
}

fn code_of(pid: Pid) -> Vec<Mapping> {
    let mut mappings = procfs::maps(pid).unwrap_or_default();
    mappings.retain(|it| it.access.contains('x') && it.name.starts_with('/'));
    mappings
}

pub fn is_system(file: &LoadedFile) -> bool {
    file.path.file_name().is_some_and(|name| system::is_libc(&name.to_string_lossy()))
}

/// An allocator has to get its memory from the kernel.
fn may_hold_allocator(elf: &Elf) -> bool {
    let mut imports = elf.object().and_then(|file| file.imports().ok()).into_iter().flatten();
    imports.any(|import| gets_memory(import.name()))
}

impl Files {
    pub fn of(pid: Pid) -> Result<Self> {
        let (code, all) = (code_of(pid), loaded_files(pid, |_| true)?);
        let program = Elf::open(&procfs::executable(pid)).context("its executable cannot be read")?;
        ensure!(
            program.object().is_some_and(|file| file.architecture() == Architecture::X86_64),
            "it is not an x86-64 program"
        );
        ensure!(
            !program.is_static(),
            "it is linked statically; build it with a LockedAllocator, and use `--backend ebpf`"
        );
        // Where the loader was run with the program as its argument, the program is the first other file.
        let executable = all.iter().position(|file| file.elf.inode == program.inode && !is_system(file));
        let executable = executable.or_else(|| all.iter().position(|file| !is_system(file)));
        let executable = executable.context("its executable is not among its mappings")?;
        let imports = all.iter().filter(|file| !is_system(file)).flat_map(Import::all_in).collect();
        let mut files = Self { all, executable, requests: Vec::new(), imports, code };
        ensure!(
            files.all.iter().any(|file| is_system(file) && file.elf.exports("malloc")),
            "its C library cannot be read, as after an upgrade of that; run as root"
        );
        let mut requests = Vec::new();
        files.candidates().for_each(|(file, role)| _ = name_functions(file, role, &mut requests));
        files.requests = requests;
        Ok(files)
    }

    fn candidates(&self) -> impl Iterator<Item = (&LoadedFile, Role)> {
        self.all.iter().enumerate().filter_map(|(index, file)| match index == self.executable {
            true => Some((file, Role::Executable)),
            false if is_system(file) => Some((file, Role::System)),
            false => may_hold_allocator(&file.elf).then_some((file, Role::Library)),
        })
    }

    pub fn own(&self) -> impl Iterator<Item = &LoadedFile> {
        self.all
            .iter()
            .filter(|file| !system::owns_file(&file.path.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Whether the process has just these files loaded, at the same addresses.
    pub fn are_loaded_in(&self, pid: Pid) -> bool {
        code_of(pid) == self.code
    }

    /// The process's program, and what the shim has replied that it watches in each file.
    pub fn describe(&self, replies: &[Reply]) -> Process {
        let mut process =
            Process { program: Some(self.all[self.executable].path.clone()), ..Process::default() };
        for (file, role) in self.candidates().filter(|&(_, role)| role != Role::System) {
            let facts = replies.iter().filter_map(|reply| match *reply {
                Reply::Watches { header, fact } if header == file.addresses.start => Some(fact),
                _ => None,
            });
            let library = (role == Role::Library).then(|| file.path.clone());
            facts.chain([Watch::Library]).for_each(|fact| process.note_watch(fact, library.clone()));
        }
        process
    }

    /// Notes the libraries that the process has loaded since, and that get memory from the kernel by themselves.
    pub fn note_later_libraries(&self, pid: Pid, trace: &mut Trace) {
        let is_new = |it: &Mapping| !self.all.iter().any(|file| file.addresses.start == it.addresses.start);
        for file in loaded_files(pid, is_new).into_iter().flatten().filter(|it| may_hold_allocator(&it.elf)) {
            trace.warnings.insert(format!(
                "{} was loaded after the attach, so memory that it maps for itself is not counted; attach again",
                file.path.display()
            ));
            trace.processes.iter_mut().for_each(|it| it.note_watch(Watch::Library, Some(file.path.clone())));
        }
    }
}

/// Adds the requests for one file. A stripped executable may export only a part of its allocator, so that has none.
fn name_functions(file: &LoadedFile, role: Role, requests: &mut Vec<u64>) -> Option<()> {
    let has_table = role != Role::System && file.elf.has_symbols();
    let object = if has_table { file.elf.with_symbols().object()? } else { file.elf.object()? };
    (has_table || role != Role::Executable).then_some(())?;
    let symbols = if has_table { object.symbols() } else { object.dynamic_symbols() };
    let functions = Vec::from_iter(symbols.filter(|it| !it.is_undefined()).filter_map(|symbol| {
        let SymbolFlags::Elf { st_info, st_other } = symbol.flags() else { return None };
        let name =
            symbol.name_bytes().ok().filter(|name| name.len() < MAX_NAME_BYTES && is_worth_naming(name))?;
        (st_info & 0xf == STT_FUNC).then_some(Request::Function {
            address: symbol.address().wrapping_add(file.bias),
            size: symbol.size(),
            is_internal: st_info >> 4 == STB_LOCAL && st_other & 3 == STV_DEFAULT,
            name,
        })
    }));
    // The shim reads each file that it is told of, so a library that could be unloaded is named only if need be.
    let is_allocators = |it: &Request| matches!(it, Request::Function { name, .. } if memchr::memmem::find(name, b"alloc").is_some());
    (role != Role::Library || functions.iter().any(is_allocators)).then_some(())?;
    let all = [Request::File { header: file.addresses.start, role }].into_iter().chain(functions);
    all.for_each(|request| request.encode(|word| requests.push(word)));
    Some(())
}
