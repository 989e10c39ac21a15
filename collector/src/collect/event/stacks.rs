//! Stacks before symbolization: interned (caller, code address) pairs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::support::elf::Elf;
use crate::support::tree::Tree;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub u32);

/// An executable or library, with the evidence that tells it from a later build at the same path.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub path: PathBuf,
    /// The first 8 bytes of its GNU build id, little-endian.
    pub build_id: Option<u64>,
    /// The recording holds more than one build under this path.
    pub has_several_builds: bool,
    /// A time by which the recording was over.
    pub recorded_by: Option<SystemTime>,
    /// The addresses, as printed, at which its probes fired.
    pub probe_addresses: BTreeSet<u64>,
    /// The file itself, where the path may not lead to it.
    pub held: Option<Elf>,
}

impl Module {
    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn is_shim(&self) -> bool {
        self.file_name().contains("alloc-flame-shim")
    }

    pub fn note_build_id(&mut self, build_id: u64) {
        self.has_several_builds |= *self.build_id.get_or_insert(build_id) != build_id;
    }
}

/// A frame as perf printed it, for when the binary is not at hand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Printed {
    pub symbol: String,
    /// The distance from the symbol's start.
    pub symbol_offset: Option<u64>,
    pub source: Option<(String, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(pub u32);

/// A place in a program's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Code {
    pub module: Option<ModuleId>,
    /// The module was taken from a neighbouring frame, since perf names none for a frame that is all inlined.
    pub is_module_guessed: bool,
    /// An offset in the module's file or, from an old perf, an absolute address.
    pub address: Option<u64>,
    /// The address is at or just before a return address, so the call is one byte earlier.
    pub is_return: bool,
    /// The frames that perf printed for this address, innermost first.
    pub printed: Vec<Printed>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RawStack(pub u32);

/// Every stack grows from one of these roots, which says what the source knows of its outer end.
impl RawStack {
    /// The stack with no frames. It is also the root of stacks that may or may not be whole.
    pub const NONE: Self = Self(0);
    pub const WHOLE: Self = Self(1);
    pub const CUT: Self = Self(2);
    /// The root for samples of an arbitrary program, where nothing says how a whole stack should end.
    pub const UNJUDGED: Self = Self(3);
    /// The root of a stack that ends at a coroutine's entry.
    pub const COROUTINE: Self = Self(4);
    const ROOTS: u32 = 5;
}

#[derive(Debug, Default)]
pub struct RawStacks {
    pub modules: Vec<Module>,
    pub codes: IndexSet<Code, FxBuildHasher>,
    tree: Tree<{ RawStack::ROOTS }>,
    /// Keyed by path and build id. A held file without a build id has its inode in that place.
    module_ids: FxHashMap<(PathBuf, Option<u64>), ModuleId>,
}

impl RawStacks {
    pub fn module(&mut self, path: &Path, build_id: Option<u64>) -> ModuleId {
        *self.module_ids.entry((path.to_owned(), build_id)).or_insert_with(|| {
            self.modules.push(Module { path: path.to_owned(), build_id, ..Module::default() });
            ModuleId(self.modules.len() as u32 - 1)
        })
    }

    pub fn held_module(&mut self, path: &Path, elf: &Elf) -> ModuleId {
        let id = self.module(path, elf.short_build_id().or(Some(elf.inode)));
        let module = self.module_mut(id);
        (module.build_id, module.held) = (elf.short_build_id(), Some(elf.clone()));
        id
    }

    pub fn module_mut(&mut self, id: ModuleId) -> &mut Module {
        &mut self.modules[id.0 as usize]
    }

    pub fn code(&mut self, code: Code) -> CodeId {
        CodeId(self.codes.insert_full(code).0 as u32)
    }

    /// The stack `caller` with `code` as its new innermost frame.
    pub fn push(&mut self, caller: RawStack, code: CodeId) -> RawStack {
        RawStack(self.tree.child(caller.0, code.0))
    }

    /// The caller's stack and the innermost frame, or `None` for a root.
    pub fn split(&self, stack: RawStack) -> Option<(RawStack, CodeId)> {
        self.tree.split(stack.0).map(|(caller, code)| (RawStack(caller), CodeId(code)))
    }

    /// One more than the highest stack id.
    pub fn count(&self) -> usize {
        self.tree.count()
    }
}
