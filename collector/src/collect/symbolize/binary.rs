//! Looks up the frames at a binary's addresses, and caches them.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use object::SymbolKind;
use rustc_hash::FxHashMap;

use super::dwarf::{self, Dwarf};
use super::references::References;
use super::symbol_table::SymbolTable;
use super::types::layout::{Layout, TypeEntry};
use super::types::{self, Closures, Clue, Layouts};
use super::{debug_server, names, origin};
use crate::profile::{Frame, Origin};
use crate::support::elf::{Elf, TestEntry};
use crate::support::locked;
use crate::support::text::symbol;
use crate::support::toolchain::{paths, system};

/// A frame, with what the profile does not store about it.
pub struct LocatedFrame {
    pub frame: Frame,
    /// Where its source file is on this machine.
    pub path: Option<Arc<Path>>,
    pub clue: Option<Clue>,
}

impl LocatedFrame {
    /// Whether type inference stops at this frame, because it is not a container's. A frame of std that has a
    /// file but no line was merged from two lines by the optimiser, and is skipped instead.
    pub fn ends_clues(&self) -> bool {
        self.clue.is_none()
            && (self.frame.line.is_some() || self.frame.origin != Origin::Std || self.path.is_none())
    }
}

impl From<Frame> for LocatedFrame {
    fn from(frame: Frame) -> Self {
        Self { frame, path: None, clue: None }
    }
}

pub struct Binary {
    pub elf: Elf,
    pub build_id: Option<u64>,
    root: Option<PathBuf>,
    is_libtest: OnceLock<bool>,
    has_user_debug_info: OnceLock<bool>,
    tests: OnceLock<Vec<TestEntry>>,
    references: OnceLock<References>,
    /// The debug file from a server, or why the server could not be asked.
    fetched: OnceLock<Result<Option<Elf>, String>>,
    lookup: Mutex<Lookup>,
}

#[derive(Default)]
struct Lookup {
    dwarf: OnceCell<Option<Dwarf>>,
    closures: Closures,
    layouts: Layouts,
    /// Keyed by the element types before and after.
    collects: FxHashMap<[Arc<str>; 2], Option<Frame>>,
    is_split: OnceCell<bool>,
    functions: OnceCell<SymbolTable>,
    frames: FxHashMap<u64, Arc<[LocatedFrame]>>,
    files: FxHashMap<String, SourceFile>,
    problems: BTreeSet<String>,
}

struct SourceFile {
    /// The file's name in a form that is the same on every machine.
    short: Arc<str>,
    origin: Option<Origin>,
    path: Arc<Path>,
}

/// The workspace that `path` lies in, or else the working folder.
fn guess_root(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    paths::workspace_around(&path)
        .map(Path::to_owned)
        .or_else(|| std::env::current_dir().ok().filter(|folder| folder.parent().is_some()))
}

impl Binary {
    pub(super) fn new(elf: Elf, root: Option<&Path>) -> Self {
        Self {
            build_id: elf.short_build_id(),
            root: root.map(Path::to_owned).or_else(|| guess_root(&elf.path)),
            elf,
            is_libtest: OnceLock::new(),
            has_user_debug_info: OnceLock::new(),
            tests: OnceLock::new(),
            references: OnceLock::new(),
            fetched: OnceLock::new(),
            lookup: Mutex::default(),
        }
    }

    pub fn is_libtest(&self) -> bool {
        *self.is_libtest.get_or_init(|| self.elf.is_libtest())
    }

    /// std has debug info of its own, so a release build has some even when the user's code has none.
    fn has_user_debug_info(&self) -> bool {
        *self
            .has_user_debug_info
            .get_or_init(|| self.root.as_ref().is_some_and(|root| self.elf.was_compiled_in(root)))
    }

    pub fn tests(&self) -> &[TestEntry] {
        self.tests.get_or_init(|| self.elf.test_table())
    }

    /// Warnings about the debug info that could not be read so far.
    pub fn problems(&self) -> BTreeSet<String> {
        let unfetched = self.fetched.get().and_then(|it| it.as_ref().err()).map(|cause| {
            format!(
                "cannot fetch the debug info of {}: {cause}; check DEBUGINFOD_URLS",
                self.elf.path.display()
            )
        });
        locked(&self.lookup).problems.iter().cloned().chain(unfetched).collect()
    }

    /// A server is not asked for libc's, whose frames reports hide.
    fn debug_file(&self) -> Option<&Elf> {
        let fetch = || {
            let is_system =
                system::owns_file(&self.elf.path.file_name().unwrap_or_default().to_string_lossy());
            let id = self.elf.build_id().filter(|_| !is_system && !self.elf.has_debug_info());
            id.map_or(Ok(None), debug_server::fetch).map_err(|error| error.root_cause().to_string())
        };
        self.elf.debug_file().or_else(|| self.fetched.get_or_init(fetch).as_ref().ok()?.as_ref())
    }

    /// Reads the symbols and opens the debug info now, and not at the first lookup.
    pub fn prepare(&self) {
        self.function_start(0);
        self.dwarf_frames(&mut locked(&self.lookup), 0);
    }

    fn function<'a>(&self, lookup: &'a Lookup, address: u64) -> Option<(u64, &'a str)> {
        let files = || [Some(&self.elf), self.debug_file()].into_iter().flatten();
        lookup.functions.get_or_init(|| SymbolTable::of(files(), SymbolKind::Text)).at(address)
    }

    /// Where the function that holds `address` starts, by the symbol table.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        self.function(&locked(&self.lookup), address).map(|(start, _)| start)
    }

    /// The function at `address` and those inlined into it, outermost first, or nothing if none is known.
    /// `otherwise` is the origin to assume for a frame whose name and file do not reveal one.
    pub fn frames(&self, address: u64, otherwise: Origin) -> Arc<[LocatedFrame]> {
        let lookup = &mut *locked(&self.lookup);
        if let Some(frames) = lookup.frames.get(&address) {
            return Arc::clone(frames);
        }
        // libc's debug info takes longer to unpack than most suites take to run, and reports hide its frames.
        let mut found =
            if otherwise == Origin::System { Vec::new() } else { self.dwarf_frames(lookup, address) };
        // Without the entries of inlined calls, the line may be that of any function that was inlined.
        let is_foreign = |file: &String| {
            origin::by_file(file, self.root.as_deref()).1.is_some_and(|it| it != Origin::User)
        };
        let is_misplaced = matches!(&found[..], [only] if only.name.is_none() && only.file.as_ref().is_some_and(is_foreign))
            && self
                .function(lookup, address)
                .is_some_and(|(_, name)| !origin::is_of_std(&names::readable(name)));
        if found.is_empty() || is_misplaced {
            found = vec![dwarf::Frame::default()];
        }
        let mut frames = Vec::new();
        for dwarf::Frame { name, generic_name, file, line } in found.into_iter().rev() {
            // Line tables alone give a bare name such as `push`, where the symbol has the whole path.
            let by_symbol = || {
                let (_, mangled) = self.function(lookup, address)?;
                Some(names::with_async_body(names::readable(mangled), || name.clone()))
            };
            let is_whole = |name: &String| !frames.is_empty() || symbol::segments(name).len() > 1;
            // The symbol names only the outermost frame. An inlined one without a name is left out.
            let by_symbol = || frames.is_empty().then(by_symbol).flatten();
            let Some(function) = name.clone().filter(is_whole).or_else(by_symbol).or(name) else { continue };
            let clue = Clue::new(&function, file.as_deref(), generic_name);
            let file = file.map(|file| {
                lookup.files.entry(file).or_insert_with_key(|file| {
                    let (short, origin) = origin::by_file(file, self.root.as_deref());
                    let path = origin::located(file, self.root.as_deref()).into();
                    SourceFile { short: short.into(), origin, path }
                })
            });
            let is_bare =
                file.is_none() && !is_misplaced && otherwise == Origin::User && self.has_user_debug_info();
            let otherwise =
                if is_bare { origin::without_debug_info(&function, self.elf.is_static()) } else { otherwise };
            let frame = Frame {
                origin: origin::of(&function, file.as_ref().and_then(|file| file.origin), otherwise),
                function: function.into(),
                file: file.as_ref().map(|file| Arc::clone(&file.short)),
                line,
                inlined: !frames.is_empty(),
            };
            frames.push(LocatedFrame { frame, path: file.map(|file| Arc::clone(&file.path)), clue });
        }
        Arc::clone(lookup.frames.entry(address).or_insert(frames.into()))
    }

    /// Where a closure such as `a::f::{closure#0}` is written, as `lib.rs:24`. The search starts at `near`.
    pub fn closure_place(&self, function: &str, near: u64) -> Option<String> {
        let lookup = &mut *locked(&self.lookup);
        lookup.closures.place(lookup.dwarf.get()?.as_ref()?, function, near)
    }

    /// The layout of a type, if the object file of the code at `near` describes it.
    pub(super) fn layout_named(&self, name: &str, near: u64) -> Option<Arc<Layout>> {
        let lookup = &mut *locked(&self.lookup);
        lookup.layouts.named(lookup.dwarf.get()?.as_ref()?, near, name)
    }

    pub fn layout_at(&self, entry: TypeEntry) -> Option<Arc<Layout>> {
        let lookup = &mut *locked(&self.lookup);
        lookup.layouts.at(lookup.dwarf.get()?.as_ref()?, entry)
    }

    /// The line of the user's code that collects a vector of `from` into one of `to` in the same buffer.
    pub fn collect_between(&self, from: &Layout, to: &Layout) -> Option<Frame> {
        let Lookup { dwarf, collects, .. } = &mut *locked(&self.lookup);
        let find = || {
            let closure = types::collected_in_place(dwarf.get()?.as_ref()?, &from.name, &to.name)?;
            let (file, origin) = origin::by_file(&closure.file?, self.root.as_deref());
            let (function, origin) = (closure.name?.into(), origin.filter(|&it| it == Origin::User)?);
            Some(Frame { function, file: Some(file.into()), line: closure.line, origin, inlined: false })
        };
        collects.entry([&from.name, &to.name].map(Arc::clone)).or_insert_with(find).clone()
    }

    /// This is empty unless a frame has been looked up first, since that is what loads the debug info.
    pub fn references(&self) -> &References {
        self.references.get_or_init(|| {
            let Lookup { dwarf, closures, .. } = &mut *locked(&self.lookup);
            let read = |dwarf| References::read(dwarf, &mut |function| closures.place(dwarf, function, 0));
            dwarf.get().and_then(Option::as_ref).map(read).unwrap_or_default()
        })
    }

    /// The frames that the debug info has at `address`, innermost first.
    fn dwarf_frames(&self, lookup: &mut Lookup, address: u64) -> Vec<dwarf::Frame> {
        let mut problem = None;
        let dwarf = lookup.dwarf.get_or_init(|| {
            let file = self.debug_file().unwrap_or(&self.elf);
            // Debian's stripped programs still name their supplement, which is of no use by itself.
            let link = file.supplement_link().filter(|_| file.has_debug_info());
            let supplement =
                link.and_then(|(_, id)| file.supplement().or_else(|| debug_server::fetch(id).ok()?));
            if let Some((name, _)) = link.filter(|_| supplement.is_none()) {
                problem =
                    Some(format!("its supplement {} is missing, so inlined frames are too", name.display()));
            }
            // A package of split parts lies beside the binary or beside its debug file.
            let package = [&self.elf, file]
                .into_iter()
                .find_map(|it| Elf::open(&it.path.with_added_extension("dwp")).ok());
            Dwarf::open(file.clone(), supplement, package)
                .map_err(|error| problem = Some(error.root_cause().to_string()))
                .ok()
        });
        let found = dwarf.as_ref().map_or(Ok(Vec::new()), |dwarf| dwarf.frames(address, types::is_container));
        let found = found.map_err(|error| problem = Some(error.to_string())).unwrap_or_default();
        if found.first().is_some_and(|frame| frame.name.is_none())
            && *lookup.is_split.get_or_init(|| self.elf.is_split())
        {
            problem = Some("a .dwo or .dwp file is missing, so inlined frames are too".into());
        }
        if let Some(problem) = problem {
            let path = self.elf.path.display();
            let warning = format!(
                "cannot read all debug info of {path}: {problem}; install the missing part, or build it again"
            );
            lookup.problems.insert(warning);
        }
        found
    }
}
