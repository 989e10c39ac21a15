//! Decodes the descriptions of threads, regions and stacks. Streams and the `context` and `stack`
//! probes carry the same ones. Their contents are checked, since a traced program can scribble on
//! them and a kernel buffer can drop some.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::held_files::HeldFiles;
use super::wire::description::{
    COROUTINE_ENTRY, Description, FUTURE_DIGITS, MAX_FRAMES, MAX_TEXT_BYTES, Note, Watch, mix,
};
use crate::collect::event::{
    Code, CodeId, FutureId, ModuleId, Op, ProcessId, RawStack, RegionName, ThreadId, Trace,
};

/// What one sender has sent so far of a text, a module or a stack, each of which takes several records.
#[derive(Default)]
pub struct Unfinished {
    text: Vec<u8>,
    build_id: Option<NonZeroU64>,
    /// The latest stack's return addresses, outermost first.
    addresses: Vec<u64>,
    /// For as many of those as were interned before, the interned stack that ends at each.
    interned: Vec<RawStack>,
    root: Option<RawStack>,
}

pub enum Decoded {
    Event(Op),
    /// `stack` is `None` if some of its frames were lost.
    Stack {
        id: u64,
        stack: Option<RawStack>,
    },
}

#[derive(PartialEq)]
struct Mapping {
    end: u64,
    file_offset: u64,
    module: ModuleId,
}

#[derive(Default)]
struct AddressSpace {
    mappings: BTreeMap<u64, Mapping>,
    codes: FxHashMap<u64, CodeId>,
}

#[derive(Default)]
pub struct Decoder {
    spaces: FxHashMap<ProcessId, AddressSpace>,
    regions: FxHashMap<String, RegionName>,
    /// Paths with their links resolved. The loader names a library by the link that it found, not by the
    /// file.
    real_paths: FxHashMap<PathBuf, PathBuf>,
    pub(super) held: HeldFiles,
}

impl Decoder {
    /// Applies one description. It ignores a thread's introduction and a mapping, which each source handles in
    /// its own way.
    pub fn decode(
        &mut self,
        trace: &mut Trace,
        thread: ThreadId,
        partial: &mut Unfinished,
        description: Description,
    ) -> Option<Decoded> {
        let process = trace.thread(thread).process;
        match description {
            Description::Text(piece) if partial.text.len() <= MAX_TEXT_BYTES => {
                partial.text.extend(piece.into_iter().filter(|&byte| byte != 0));
            }
            Description::Program => {
                let program = Some(partial.take_path()).filter(|path| path.is_absolute());
                let known = &mut trace.process_mut(process).program;
                *known = program.or(known.take());
            }
            Description::ShortName => trace.thread_mut(thread).short_name = Some(partial.take_string()),
            Description::Note(note) => {
                return self.note(trace, thread, note, partial.take_string()).map(Decoded::Event);
            }
            Description::ThreadEnd => return Some(Decoded::Event(Op::ThreadEnd)),
            Description::BuildId(id) => partial.build_id = id,
            Description::Module { start, end, file_offset } => {
                let path = self.real_paths.entry(partial.take_path()).or_insert_with_key(|path| {
                    path.is_absolute()
                        .then(|| path.canonicalize().ok())
                        .flatten()
                        .unwrap_or_else(|| path.clone())
                });
                let build_id = partial.build_id.take().map(NonZeroU64::get);
                let module = match self.held.find(start, path, build_id) {
                    Some(file) => trace.stacks.held_module(&file.path, &file.elf),
                    None => trace.stacks.module(path, build_id),
                };
                self.spaces.entry(process).or_default().map(start, Mapping { end, file_offset, module });
            }
            Description::StackStart { shared } => {
                partial.addresses.truncate(shared as usize);
                partial.interned.truncate(shared as usize);
            }
            Description::Frames(addresses) if partial.addresses.len() < MAX_FRAMES => {
                partial.addresses.extend(addresses.into_iter().flatten().map(NonZeroU64::get));
            }
            Description::StackEnd { id, seed, is_cut } => {
                // A frame that went missing on the way would give a stack with a caller that was not on it.
                let is_intact = partial.addresses.iter().fold(seed, |id, &address| mix(id, address)) == id;
                let stack =
                    is_intact.then(|| self.spaces.entry(process).or_default().intern(trace, partial, is_cut));
                return Some(Decoded::Stack { id, stack });
            }
            Description::Thread(_)
            | Description::Mapping { .. }
            | Description::Text(_)
            | Description::Frames(_) => {}
        }
        None
    }

    fn region(&mut self, trace: &mut Trace, name: String) -> RegionName {
        *self.regions.entry(name).or_insert_with_key(|name| {
            trace.region_names.push(name.clone());
            RegionName(trace.region_names.len() as u32 - 1)
        })
    }

    fn note(&mut self, trace: &mut Trace, thread: ThreadId, note: Note, text: String) -> Option<Op> {
        match note {
            Note::FullName => {
                trace.thread_mut(thread).full_name = Some(text);
                None
            }
            Note::RegionEnter => Some(Op::RegionEnter(self.region(trace, text))),
            Note::RegionResume => {
                let (digits, name) = text.split_at_checked(FUTURE_DIGITS).unwrap_or(("", &text));
                let future = FutureId(FxBuildHasher.hash_one((trace.thread(thread).process, digits)));
                Some(Op::RegionResume(self.region(trace, name.to_owned()), future))
            }
            Note::RegionSuspend => Some(Op::RegionSuspend),
            Note::RegionReplace => Some(Op::RegionReplace(self.region(trace, text))),
            Note::RegionExit => Some(Op::RegionExit),
            Note::UntrackedEnter => Some(Op::UntrackedEnter),
            Note::UntrackedExit => Some(Op::UntrackedExit),
            Note::Watch => {
                let (fact, path) = text.split_at_checked(1)?;
                let (fact, library) =
                    (Watch::decode(fact.bytes().next()?)?, (!path.is_empty()).then(|| path.into()));
                trace.process_mut(trace.thread(thread).process).note_watch(fact, library);
                None
            }
        }
    }
}

impl Unfinished {
    fn take_string(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.text)).into_owned()
    }

    pub fn take_path(&mut self) -> PathBuf {
        OsStr::from_bytes(&std::mem::take(&mut self.text)).into()
    }
}

impl AddressSpace {
    fn map(&mut self, start: u64, mapping: Mapping) {
        if self.mappings.get(&start) == Some(&mapping) {
            return;
        }
        let before = self.mappings.len();
        self.mappings.retain(|&old_start, old| old.end <= start || mapping.end <= old_start);
        if self.mappings.len() < before {
            self.codes.clear();
        }
        self.mappings.insert(start, mapping);
    }

    fn code(&mut self, trace: &mut Trace, address: u64) -> CodeId {
        if let Some(&code) = self.codes.get(&address) {
            return code;
        }
        // The call ends where its return address is, which can be the mapping's end.
        let found = self.mappings.range(..address).next_back().filter(|(_, mapping)| address <= mapping.end);
        let Some((start, mapping)) = found else { return trace.stacks.code(Code::default()) };
        let offset = (address - start).wrapping_add(mapping.file_offset);
        let code =
            Code { module: Some(mapping.module), address: Some(offset), is_return: true, ..Code::default() };
        *self.codes.entry(address).or_insert(trace.stacks.code(code))
    }

    fn intern(&mut self, trace: &mut Trace, partial: &mut Unfinished, is_cut: bool) -> RawStack {
        let root = if is_cut { RawStack::CUT } else { RawStack::WHOLE };
        if partial.root.replace(root) != Some(root) {
            partial.interned.clear();
        }
        let mut stack = partial.interned.last().copied().unwrap_or(root);
        for &address in &partial.addresses[partial.interned.len()..] {
            if (stack, address) == (RawStack::CUT, COROUTINE_ENTRY) {
                stack = RawStack::COROUTINE;
            } else {
                let code = self.code(trace, address);
                stack = trace.stacks.push(stack, code);
            }
            partial.interned.push(stack);
        }
        stack
    }
}

/// A [`Decoder`] for sources in which each thread sends descriptions, and events refer to a stack by its id.
#[derive(Default)]
pub struct ByThread {
    decoder: Decoder,
    partials: FxHashMap<ThreadId, Unfinished>,
    stacks: FxHashMap<(ProcessId, u64), RawStack>,
}

impl ByThread {
    pub fn stack(&self, process: ProcessId, id: u64) -> Option<RawStack> {
        self.stacks.get(&(process, id)).copied()
    }

    /// Drops what the thread has not finished describing, after a description of it was lost.
    pub fn resynchronize(&mut self, thread: ThreadId) {
        self.partials.remove(&thread);
    }

    pub fn decode(&mut self, trace: &mut Trace, thread: ThreadId, description: Description) -> Option<Op> {
        match self.decoder.decode(trace, thread, self.partials.entry(thread).or_default(), description)? {
            Decoded::Stack { id, stack } => {
                self.stacks.insert((trace.thread(thread).process, id), stack?);
                None
            }
            Decoded::Event(Op::ThreadEnd) => {
                self.partials.remove(&thread);
                Some(Op::ThreadEnd)
            }
            Decoded::Event(op) => Some(op),
        }
    }
}
