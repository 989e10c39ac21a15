//! Symbolizes one recording's stacks, on demand and each frame once.

mod allocator;
mod block_type;
mod kind;
mod known;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::kind::Kind;
pub use self::known::{Known, Shelf};
use self::known::{KnownId, ResolvedCode};
use super::binary::LocatedFrame;
use super::class::is_region;
use super::class_cache::{ClassCache, ClassId};
use super::trust::{self, TrustedBinary};
use super::{Binary, Class, Symbols, printed_frames};
use crate::collect::event::{Code, CodeId, Module, ModuleId, ProcessId, RawStack, RegionLabel, Trace};
use crate::profile::{Frame, FrameId, Origin, StackId, Stacks};
use crate::support::toolchain::{cxx, libtest, ours, stdlib, system};

/// The deepest stack that is kept, which is half of what a profile may hold.
const MAX_FRAMES: usize = 32_768;
/// A deeper stack loses a multiple of this many outer frames, so that similar stacks still share their
/// callers.
const CUT_STEP: usize = MAX_FRAMES / 2;
/// One raw stack in this many caches its profile stack. The others are rebuilt from a nearby caller that
/// does.
const REMEMBER_EVERY: u32 = 16;

/// A stack as the profile holds it.
pub struct Symbolized {
    pub id: StackId,
    /// Outer frames are missing, because they were not recorded or were too many to keep.
    pub is_cut: bool,
}

pub struct Resolver<'a> {
    symbols: &'a Symbols,
    /// The file given with `--binary`, which is used in place of the recording's executable.
    named_binary: Option<PathBuf>,
    modules: FxHashMap<ModuleId, Option<TrustedBinary>>,
    known: Known,
    /// The numbers that this recording's modules and codes have in `known`.
    known_modules: FxHashMap<ModuleId, ModuleId>,
    codes: Vec<Option<KnownId>>,
    classes: ClassCache,
    /// The cached profile stacks and their depths, first for complete stacks and then for cut ones.
    built: [Vec<Option<(StackId, u32)>>; 2],
    /// The kind of each raw stack that has been asked about, and of its callers.
    kinds: Vec<Option<Kind>>,
    in_allocator: FxHashMap<allocator::Question, bool>,
    pub stacks: Stacks,
    /// Where each frame's file is on this machine.
    pub source_paths: FxHashMap<Arc<str>, Arc<Path>>,
    warnings: BTreeSet<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(symbols: &'a Symbols, named_binary: Option<PathBuf>) -> Self {
        Self {
            symbols,
            named_binary,
            modules: FxHashMap::default(),
            known: Known::default(),
            known_modules: FxHashMap::default(),
            codes: Vec::new(),
            classes: ClassCache::default(),
            built: Default::default(),
            kinds: Vec::new(),
            in_allocator: FxHashMap::default(),
            stacks: Stacks::default(),
            source_paths: FxHashMap::default(),
            warnings: BTreeSet::new(),
        }
    }

    /// A resolver that starts from what [`Self::into_known`] gave for an earlier recording with the same `symbols`.
    pub fn knowing(symbols: &'a Symbols, mut known: Known) -> Self {
        let (stacks, source_paths) =
            (std::mem::take(&mut known.frames), std::mem::take(&mut known.source_paths));
        Self { known, stacks, source_paths, ..Self::new(symbols, None) }
    }

    pub fn into_known(self) -> Known {
        Known { frames: self.stacks.only_frames(), source_paths: self.source_paths, ..self.known }
    }

    pub fn warnings(&self) -> BTreeSet<String> {
        let problems = self.modules.values().flatten().flat_map(|trusted| trusted.binary.problems());
        self.warnings.iter().cloned().chain(problems).collect()
    }

    /// The executable of a process, if it is available and is the build that was recorded.
    pub fn program(&mut self, trace: &Trace, process: ProcessId) -> Option<Arc<Binary>> {
        let Some(path) = &trace.process(process).program else {
            return self.symbols.binary(self.named_binary.as_ref()?, None).ok();
        };
        match trace.stacks.modules.iter().rposition(|module| module.path == *path) {
            Some(index) => {
                self.trusted(trace, ModuleId(index as u32)).map(|trusted| Arc::clone(&trusted.binary))
            }
            None => self.symbols.binary(path, None).ok(),
        }
    }

    fn trusted(&mut self, trace: &Trace, id: ModuleId) -> Option<&TrustedBinary> {
        if !self.modules.contains_key(&id) {
            let trusted = self.open(trace, id).map_err(|warning| self.warnings.extend(warning)).ok();
            self.modules.insert(id, trusted);
        }
        self.modules.get(&id)?.as_ref()
    }

    fn open(&self, trace: &Trace, id: ModuleId) -> Result<TrustedBinary, Option<String>> {
        let module = &trace.stacks.modules[id.0 as usize];
        let is_program = trace.processes.iter().any(|process| process.program.as_ref() == Some(&module.path));
        let named = self.named_binary.as_deref().filter(|named| {
            let has_same_name = |module: &Module| module.path.file_name() == named.file_name();
            has_same_name(module) || is_program && !trace.stacks.modules.iter().any(has_same_name)
        });
        let path = named.unwrap_or(&module.path);
        let codes = || trace.stacks.codes.iter().filter(|code| code.module == Some(id));
        let has_names = codes().any(|code| code.printed.iter().any(|printed| !printed.symbol.is_empty()));
        let consequence =
            if has_names { "perf's own names are used, without lines" } else { "its frames have no names" };
        let warning = |problem: String| {
            let matters = is_program
                || !has_names && module.path.is_absolute() && !system::owns_file(&module.file_name());
            matters.then(|| {
                format!("{problem}, so {consequence}; give the recorded build with --binary, or record again")
            })
        };
        let name = path.display();
        let held = module.held.as_ref().map(|elf| Ok(self.symbols.held(&module.path, elf)));
        let binary = (held.unwrap_or_else(|| self.symbols.binary(path, module.build_id)))
            .map_err(|cause| warning(format!("the binary {name} is missing or unreadable ({cause})")))?;
        trust::check(binary, module, codes(), named.is_some()).map_err(|cause| {
            warning(format!("the binary {name} was rebuilt or changed since the recording ({cause})"))
        })
    }

    #[inline]
    fn known_id(&mut self, trace: &Trace, id: CodeId) -> KnownId {
        self.codes.get(id.0 as usize).copied().flatten().unwrap_or_else(|| self.meet(trace, id))
    }

    /// Resolves a code that is new to this recording, unless an earlier recording had it.
    fn meet(&mut self, trace: &Trace, id: CodeId) -> KnownId {
        let code = &trace.stacks.codes[id.0 as usize];
        let key = Code { module: code.module.map(|id| self.known_module(trace, id)), ..code.clone() };
        let known = self.known.ids.get(&key).copied().unwrap_or_else(|| {
            let (frames, is_named) = self.look_up(trace, code);
            let known = KnownId(self.known.codes.len() as u32);
            self.known.codes.push(ResolvedCode::new(frames, is_named));
            *self.known.ids.entry(key).or_insert(known)
        });
        self.codes.resize(trace.stacks.codes.len(), None);
        *self.codes[id.0 as usize].insert(known)
    }

    fn known_module(&mut self, trace: &Trace, id: ModuleId) -> ModuleId {
        self.known_modules.get(&id).copied().unwrap_or_else(|| {
            let module = &trace.stacks.modules[id.0 as usize];
            let trusted = if module.is_shim() { None } else { self.trusted(trace, id).cloned() };
            *self.known_modules.entry(id).or_insert(self.known.module(module, trusted.as_ref()))
        })
    }

    #[inline]
    fn resolve(&mut self, trace: &Trace, id: CodeId) -> &mut ResolvedCode {
        let KnownId(index) = self.known_id(trace, id);
        &mut self.known.codes[index as usize]
    }

    fn look_up(&mut self, trace: &Trace, code: &Code) -> (Arc<[LocatedFrame]>, bool) {
        let module = code.module.map(|id| &trace.stacks.modules[id.0 as usize]);
        if module.is_some_and(Module::is_shim) {
            return (Arc::default(), false);
        }
        let file = module.map(Module::file_name).unwrap_or_default();
        let otherwise = match &*file {
            _ if system::owns_file(&file) => Origin::System,
            _ if file.starts_with(stdlib::SHARED_LIBRARY_PREFIX) || cxx::owns_file(&file) => Origin::Std,
            _ if file.starts_with(libtest::SHARED_LIBRARY_PREFIX) && file.ends_with(".so") => Origin::Harness,
            _ if file.contains(".so") => Origin::Dependency,
            _ => Origin::User,
        };
        if let Some(trusted) = code.module.and_then(|id| self.trusted(trace, id))
            && let Some(address) = code.address.and_then(|address| trusted.address(address))
            && (!code.is_module_guessed || trusted.is_plausible(address, code.is_return))
        {
            let frames = trusted.binary.frames(address.saturating_sub(code.is_return.into()), otherwise);
            if frames.iter().any(|it| it.frame.file.is_none() && ours::is_linked_recorder(&it.frame.function))
            {
                return (Arc::default(), false);
            }
            // perf's names win if they show more frames, since perf may have had debug info that is now gone.
            if frames.len() >= code.printed.len().max(1)
                || frames.iter().any(|it| it.frame.file.is_some())
                || !frames.is_empty() && otherwise == Origin::System
            {
                return (frames, true);
            }
        }

        printed_frames::frames(code, &file, otherwise)
    }

    /// Walks outwards from `stack` to the first one that `is_done`. Returns that, and those passed, outermost
    /// first.
    fn pending(
        trace: &Trace,
        mut stack: RawStack,
        is_done: impl Fn(RawStack) -> bool,
    ) -> (RawStack, SmallVec<[(RawStack, CodeId); 32]>) {
        let mut pending = SmallVec::new();
        while let Some((caller, code)) = trace.stacks.split(stack).filter(|_| !is_done(stack)) {
            pending.push((stack, code));
            stack = caller;
        }
        pending.reverse();
        (stack, pending)
    }

    pub fn class(&mut self, trace: &Trace, stack: RawStack) -> &Class {
        let (outer, pending) = Self::pending(trace, stack, |stack| self.classes.known(stack).is_some());
        let root = || Class::of_root(outer);
        let mut class =
            self.classes.known(outer).unwrap_or_else(|| self.classes.intern(root(), &mut self.known.shapes));
        for (stack, code) in pending {
            if !self.resolve(trace, code).keeps.meets(self.classes.shape(class)) {
                class = self.classes.step(class, code).unwrap_or_else(|| self.enter(trace, class, code));
            }
            self.classes.set(stack, class);
        }
        self.classes.get(class)
    }

    /// Works out what the class `outer` becomes by a call into `code`, and caches that.
    fn enter(&mut self, trace: &Trace, outer: ClassId, code: CodeId) -> ClassId {
        let (mut inner, shape) = (self.classes.get(outer).clone(), self.classes.shape(outer));
        let resolved = self.resolve(trace, code);
        resolved.frames.iter().for_each(|it| inner.enter(&it.frame, resolved.is_named));
        let inner = self.classes.intern(inner, &mut self.known.shapes);
        if inner == outer {
            self.resolve(trace, code).keeps.add(shape);
        }
        self.classes.add_step(outer, code, inner);
        inner
    }

    #[inline]
    fn frame_ids(&mut self, trace: &Trace, code: CodeId) -> SmallVec<[FrameId; 16]> {
        let KnownId(index) = self.known_id(trace, code);
        let ResolvedCode { frames, ids, .. } = &mut self.known.codes[index as usize];
        let intern = |LocatedFrame { frame, path, .. }: &LocatedFrame| {
            let source = frame.file.clone().zip(path.clone()).filter(|_| frame.origin.is_blamable());
            self.source_paths.extend(source);
            self.stacks.intern(frame)
        };
        SmallVec::from_slice(ids.get_or_insert_with(|| frames.iter().map(intern).collect()))
    }

    /// `regions` are the names of the open regions, outermost first.
    pub fn stack(&mut self, trace: &Trace, stack: RawStack, regions: &[RegionLabel]) -> Symbolized {
        let class = self.class(trace, stack);
        let (was_cut, has_region) = (class.is_cut(), class.has_region);
        let (id, depth) = self.every_frame(trace, stack, was_cut);
        let is_too_deep = depth as usize > MAX_FRAMES;
        let id = if is_too_deep { self.inner_frames(id) } else { id };
        let id = if has_region { self.with_regions(trace, id, regions) } else { id };
        Symbolized { id, is_cut: was_cut || is_too_deep }
    }

    /// The stack with all its inlined frames, and its depth.
    fn every_frame(&mut self, trace: &Trace, stack: RawStack, is_cut: bool) -> (StackId, u32) {
        let root = if is_cut { self.cut_mark() } else { StackId::EMPTY };
        let slot = |stack: RawStack| {
            stack.0.is_multiple_of(REMEMBER_EVERY).then_some((stack.0 / REMEMBER_EVERY) as usize)
        };
        let built = &mut self.built[usize::from(is_cut)];
        built.resize(trace.stacks.count().div_ceil(REMEMBER_EVERY as usize), None);
        let remembered = |stack| built[slot(stack)?];
        let (outer, pending) = Self::pending(trace, stack, |stack| remembered(stack).is_some());
        let (mut id, mut depth) = remembered(outer).unwrap_or((root, 0));
        for (stack, code) in pending {
            for frame in self.frame_ids(trace, code) {
                (id, depth) = (self.stacks.push(id, frame), depth + 1);
            }
            if let Some(slot) = slot(stack) {
                self.built[usize::from(is_cut)][slot] = Some((id, depth));
            }
        }
        (id, depth)
    }

    /// Keeps the inner part of a stack that is too deep, under the marker frame for a cut.
    fn inner_frames(&mut self, stack: StackId) -> StackId {
        let frames = self.stacks.frame_ids(stack);
        let dropped = frames.len().saturating_sub(MAX_FRAMES).next_multiple_of(CUT_STEP);
        let root = self.cut_mark();
        frames.into_iter().skip(dropped).fold(root, |caller, frame| self.stacks.push(caller, frame))
    }

    fn cut_mark(&mut self) -> StackId {
        let mark = self.stacks.intern(&Frame::named("(stack cut)", Origin::Marker));
        self.stacks.push(StackId::EMPTY, mark)
    }

    /// Replaces each region's frame with its names. They are paired from the inside, as a cut loses outer
    /// frames.
    fn with_regions(&mut self, trace: &Trace, stack: StackId, regions: &[RegionLabel]) -> StackId {
        let mut chains = regions.chunk_by(|_, next| next.is_tail_call).rev();
        let mut frames = Vec::new();
        for frame in self.stacks.frame_ids(stack).into_iter().rev() {
            if !is_region(self.stacks.frame(frame)) {
                frames.push(frame);
                continue;
            }
            let mut named = |name: &str| frames.push(self.stacks.intern(&Frame::named(name, Origin::Region)));
            match chains.next() {
                Some(chain) => {
                    chain.iter().rev().for_each(|it| named(&trace.region_names[it.name.0 as usize]))
                }
                None => named("(region)"),
            }
        }
        frames.into_iter().rev().fold(StackId::EMPTY, |caller, frame| self.stacks.push(caller, frame))
    }
}
