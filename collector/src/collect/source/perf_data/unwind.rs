//! A sample's stack: from the kernel's call chain, or unwound from a copy of the stack's memory.

use std::path::{Path, PathBuf};

use framehop::{ExplicitModuleSectionInfo, FrameAddress, Unwinder};
use object::{Object, ObjectSection};
use perf_event_open_sys::bindings::{PERF_CONTEXT_MAX, PERF_CONTEXT_USER};
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Place};
use super::bytes::{word_at, words};
use super::events::Sample;
use crate::collect::event::{Code, CodeId, ModuleId, RawStack, RawStacks};
use crate::collect::source::probe::Probe;
use crate::collect::source::wire::description::MAX_FRAMES;
use crate::support::arch::{self, UnwindStart};
use crate::support::elf::Elf;

/// Every file gets a range of made-up addresses this long, so that one unwinder and one cache
/// serve all processes, wherever they loaded it.
const RANGE_BYTES: u64 = 1 << 32;

fn base_of(module: ModuleId) -> u64 {
    (u64::from(module.0) + 1) * RANGE_BYTES
}

#[derive(Default)]
pub struct StackReader {
    /// The file given with `--binary`, which is used in place of the recording's executable.
    named_binary: Option<PathBuf>,
    /// `None` for a file that is missing, or is not the recorded build.
    files: FxHashMap<ModuleId, Option<Elf>>,
    unwinder: arch::Unwinder,
    cache: arch::UnwindCache,
    codes: FxHashMap<(Place, bool), CodeId>,
    /// The latest sample's frames, innermost first.
    places: Vec<Place>,
}

impl StackReader {
    pub fn new(named_binary: Option<&Path>) -> Self {
        Self { named_binary: named_binary.map(Path::to_owned), ..Self::default() }
    }

    fn file(&mut self, id: ModuleId, space: &AddressSpace, stacks: &RawStacks) -> Option<&Elf> {
        let open = || {
            let module = &stacks.modules[id.0 as usize];
            let named = self.named_binary.as_ref().filter(|named| {
                named.file_name() == module.path.file_name() || space.program.as_ref() == Some(&module.path)
            });
            let is_recorded_build =
                |elf: &Elf| module.build_id.is_none_or(|id| elf.short_build_id() == Some(id));
            let mut candidates = named.into_iter().chain([&module.path]);
            let elf = candidates.find_map(|path| Elf::open(path).ok().filter(is_recorded_build))?;
            let object = elf.object()?;
            let section = |name| object.section_by_name(name);
            let range = |name| section(name).map(|it| it.address()..it.address().saturating_add(it.size()));
            let data = |name| Some(section(name)?.uncompressed_data().ok()?.into_owned());
            let sections = ExplicitModuleSectionInfo {
                text_svma: range(".text"),
                got_svma: range(".got"),
                eh_frame_svma: range(".eh_frame"),
                eh_frame: data(".eh_frame"),
                eh_frame_hdr_svma: range(".eh_frame_hdr"),
                eh_frame_hdr: data(".eh_frame_hdr"),
                debug_frame: data(".debug_frame"),
                ..ExplicitModuleSectionInfo::default()
            };
            let base = base_of(id);
            let range = base..base + RANGE_BYTES;
            self.unwinder.add_module(framehop::Module::new(String::new(), range, base, sections));
            Some(elf)
        };
        self.files.entry(id).or_insert_with(open).as_ref()
    }

    /// The probe whose site is at `place`, for a recording that names no events.
    pub fn probe_at(&mut self, place: Place, space: &AddressSpace, stacks: &RawStacks) -> Option<Probe> {
        let sites = self.file(place.0, space, stacks)?.probe_sites();
        let site = sites.into_iter().find(|site| site.file_offset == place.1)?;
        Probe::of_site(&site.provider, &site.name)
    }

    /// The made-up address of a place for the unwinder, or `None` if its file is not available.
    fn frame_address(
        &mut self,
        (module, offset): Place,
        is_return: bool,
        space: &AddressSpace,
        stacks: &RawStacks,
    ) -> Option<FrameAddress> {
        let linked = self.file(module, space, stacks)?.code_address(offset).filter(|&at| at < RANGE_BYTES)?;
        match base_of(module) + linked {
            made_up if is_return => FrameAddress::from_return_address(made_up),
            made_up => Some(FrameAddress::from_instruction_pointer(made_up)),
        }
    }

    /// Unwinds the sample's copy of the stack into `places`. Returns `None` if it stops short of the outer
    /// end.
    fn unwind(&mut self, sample: &Sample, space: &AddressSpace, stacks: &RawStacks) -> Option<()> {
        let UnwindStart { instruction_pointer: mut address, stack_pointer, mut registers } =
            arch::unwind_start(|number| sample.register(number))?;
        let mut read = |address: u64| {
            address.checked_sub(stack_pointer).and_then(|at| word_at(sample.stack, at as usize)).ok_or(())
        };
        while self.places.len() < MAX_FRAMES {
            let place = space.place(address)?;
            self.places.push(place);
            let frame = self.frame_address(place, self.places.len() > 1, space, stacks)?;
            match self.unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read).ok()? {
                Some(caller) => address = caller,
                None => return Some(()),
            }
        }
        None
    }

    /// Reads the kernel's call chain into `places`, up to the first word that is not a mapped address.
    fn follow_chain(&mut self, sample: &Sample, space: &AddressSpace) {
        let in_user_code = words(sample.call_chain).skip_while(|&word| word != PERF_CONTEXT_USER).skip(1);
        let addresses = in_user_code.take_while(|&word| word < PERF_CONTEXT_MAX);
        self.places.extend(addresses.map_while(|address| space.place(address)));
    }

    /// How many frames of a call chain can be trusted. A function without a frame pointer drops itself or its
    /// caller from the chain, which may then continue through std and look complete. So the chain ends there.
    fn reliable_frames(&mut self, space: &AddressSpace, stacks: &RawStacks) -> usize {
        let count = self.places.len();
        let lacks_frame_pointer = |depth: usize| {
            self.frame_address(self.places[depth], depth > 0, space, stacks)
                .is_some_and(|frame| arch::lacks_frame_pointer(&self.unwinder, &mut self.cache, frame))
        };
        (0..count).position(lacks_frame_pointer).map_or(count, |depth| depth + 1)
    }

    /// Builds a sample's stack. `root` is `NONE` for a probe, whose stack is marked if it is cut, or else
    /// `UNJUDGED`.
    pub fn of(
        &mut self,
        sample: &Sample,
        space: &AddressSpace,
        mut root: RawStack,
        stacks: &mut RawStacks,
    ) -> RawStack {
        self.places.clear();
        if sample.stack.is_empty() {
            self.follow_chain(sample, space);
            if root == RawStack::NONE {
                let reliable = self.reliable_frames(space, stacks);
                if reliable < self.places.len() {
                    self.places.truncate(reliable);
                    root = RawStack::CUT;
                }
            }
        } else if self.unwind(sample, space, stacks).is_none() && root == RawStack::NONE {
            root = RawStack::CUT;
        }
        if self.places.is_empty() && root == RawStack::UNJUDGED {
            self.places.extend(sample.address.and_then(|address| space.place(address)));
        }
        let mut stack = root;
        for (depth, &(module, address)) in self.places.iter().enumerate().rev() {
            let is_return = depth > 0;
            let new = || Code { module: Some(module), address: Some(address), is_return, ..Code::default() };
            let code =
                *self.codes.entry(((module, address), is_return)).or_insert_with(|| stacks.code(new()));
            stack = stacks.push(stack, code);
        }
        if root == RawStack::UNJUDGED && sample.address.is_some_and(arch::is_kernel_address) {
            let module = Some(stacks.module(Path::new("[kernel]"), None));
            let code = stacks.code(Code { module, ..Code::default() });
            stack = stacks.push(stack, code);
        }
        stack
    }
}
