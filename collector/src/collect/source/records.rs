//! Decodes the records that describe threads, regions and stacks. The ring and the `context` and
//! `stack` probes carry the same ones. Their contents are checked, since a traced program can
//! scribble on them and a kernel buffer can drop some.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::stack_ids::StackIds;
use super::wire::{MAX_FRAMES, kind, mix};
use crate::collect::event::{Code, CodeId, Event, ModuleId, Op, RawStack, ThreadId, Trace};

const MAX_TEXT_BYTES: usize = 8192;

/// Records that belong together, as far as one thread has sent them.
#[derive(Default)]
struct Pending {
    text: Vec<u8>,
    build_id: Option<u64>,
    /// The latest stack's return addresses, outermost first.
    addresses: Vec<u64>,
    /// For the outer of those, the interned stack that ends there.
    interned: Vec<RawStack>,
    root: Option<RawStack>,
}

struct Mapping {
    end: u64,
    file_offset: u64,
    module: ModuleId,
}

#[derive(Default)]
struct AddressSpace {
    mappings: BTreeMap<u64, Mapping>,
    codes: FxHashMap<u64, CodeId>,
    stacks: StackIds,
}

#[derive(Default)]
pub struct Decoder {
    pending: FxHashMap<ThreadId, Pending>,
    /// By process.
    spaces: Vec<AddressSpace>,
    region_ids: FxHashMap<String, u64>,
}

impl Decoder {
    /// The stack that the thread's process has described under `id`.
    #[inline(always)]
    pub fn stack(&mut self, trace: &Trace, thread: ThreadId, id: u64) -> Option<RawStack> {
        self.spaces.get_mut(trace.thread(thread).process.0 as usize)?.stacks.get(id)
    }

    /// Drops the thread's unfinished text, after a record of it was lost.
    pub fn resynchronize(&mut self, thread: ThreadId) {
        self.pending.remove(&thread);
    }

    /// Takes any record but an allocator operation or `THREAD`, which sources handle themselves.
    pub fn record(
        &mut self,
        trace: &mut Trace,
        thread: ThreadId,
        kind: u8,
        words: [u64; 3],
    ) -> Option<Event> {
        let process = trace.thread(thread).process;
        if self.spaces.len() <= process.0 as usize {
            self.spaces.resize_with(process.0 as usize + 1, AddressSpace::default);
        }
        let space = &mut self.spaces[process.0 as usize];
        let pending = self.pending.entry(thread).or_default();
        match kind {
            kind::TEXT if pending.text.len() < MAX_TEXT_BYTES => {
                pending.text.extend(words.into_iter().flat_map(u64::to_le_bytes).filter(|&byte| byte != 0));
            }
            kind::PROGRAM => {
                let program = Some(pending.take_path()).filter(|path| path.is_absolute());
                let known = &mut trace.process_mut(process).program;
                *known = program.or(known.take());
            }
            kind::SHORT_NAME => trace.thread_mut(thread).short_name = Some(pending.take_string()),
            kind::FULL_NAME => trace.thread_mut(thread).full_name = Some(pending.take_string()),
            kind::REGION_ENTER => {
                let size = *self.region_ids.entry(pending.take_string()).or_insert_with_key(|name| {
                    trace.region_names.push(name.clone());
                    trace.region_names.len() as u64 - 1
                });
                return Some(Event { size, ..Event::new(Op::RegionEnter, thread) });
            }
            kind::REGION_EXIT => return Some(Event::new(Op::RegionExit, thread)),
            kind::THREAD_END => {
                self.pending.remove(&thread);
                return Some(Event::new(Op::ThreadEnd, thread));
            }
            kind::BUILD_ID => pending.build_id = Some(words[0]).filter(|&id| id != 0),
            kind::MODULE => {
                let module = trace.stacks.module(&pending.take_path(), pending.build_id.take());
                space.map(words[0], Mapping { end: words[1], file_offset: words[2], module });
            }
            kind::STACK_START => {
                pending.addresses.truncate(words[0] as usize);
                pending.interned.truncate(words[0] as usize);
            }
            kind::FRAMES if pending.addresses.len() < MAX_FRAMES => {
                pending.addresses.extend(words.into_iter().filter(|&address| address != 0));
            }
            kind::STACK_END => space.define(trace, pending, words),
            _ => {}
        }
        None
    }
}

impl Pending {
    fn take_string(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.text)).into_owned()
    }

    fn take_path(&mut self) -> PathBuf {
        OsStr::from_bytes(&std::mem::take(&mut self.text)).into()
    }
}

impl AddressSpace {
    fn map(&mut self, start: u64, mapping: Mapping) {
        let same = |old: &Mapping| {
            (old.end, old.file_offset, old.module) == (mapping.end, mapping.file_offset, mapping.module)
        };
        if self.mappings.get(&start).is_some_and(same) {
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
        let found = self.mappings.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end);
        let Some((start, mapping)) = found else { return trace.stacks.code(Code::default()) };
        let offset = (address - start).wrapping_add(mapping.file_offset);
        let code = Code { module: Some(mapping.module), address: offset, is_return: true, ..Code::default() };
        *self.codes.entry(address).or_insert(trace.stacks.code(code))
    }

    fn define(&mut self, trace: &mut Trace, pending: &mut Pending, [id, seed, is_cut]: [u64; 3]) {
        // A frame that went missing on the way would give a stack with a caller that was not on it.
        if pending.addresses.iter().fold(seed, |id, &address| mix(id, address)) != id {
            return;
        }
        let root = if is_cut == 0 { RawStack::WHOLE } else { RawStack::CUT };
        if pending.root.replace(root) != Some(root) {
            pending.interned.clear();
        }
        let mut stack = pending.interned.last().copied().unwrap_or(root);
        for &address in &pending.addresses[pending.interned.len()..] {
            let code = self.code(trace, address);
            stack = trace.stacks.push(stack, code);
            pending.interned.push(stack);
        }
        self.stacks.insert(id, stack);
    }
}
