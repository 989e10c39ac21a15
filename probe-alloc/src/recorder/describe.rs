//! Sending a stack's frames, and their modules, the first time that it is seen.

use std::ops::Range;

use super::os::modules::Module;
use super::os::procfs::LineBuffer;
use super::table::Table;
use super::unwind::Stack;
use super::wire::description::{Description, MAX_FRAMES};
use super::wire::entry::StackIndex;

/// Takes descriptions. `None` says that one was dropped.
pub trait Output {
    fn send(&mut self, description: Description) -> Option<()>;

    /// Sends a description that takes text.
    fn send_with_text(&mut self, description: Description, text: &[u8]) -> Option<()> {
        Description::text(text).try_for_each(|piece| self.send(piece))?;
        self.send(description)
    }
}

/// The stacks and modules that one output has been sent. All zeros is none.
/// The fields are in the order that touches fewest pages.
#[repr(C)]
pub struct Described {
    /// By id.
    stacks: Table<StackIndex>,
    count: u32,
    module_count: usize,
    depth: usize,
    /// Their code's addresses. When there is no room for another, the list starts over.
    modules: [Range<u64>; 128],
    /// Those of the latest stack, up to `depth`.
    frames: [u64; MAX_FRAMES],
}

impl Described {
    pub fn clear(&mut self) {
        self.stacks.clear();
        (self.count, self.module_count, self.depth) = (0, 0, 0);
    }

    pub fn is_full(&self) -> bool {
        self.count >= StackIndex::LIMIT
    }

    #[inline(always)]
    pub fn index_of(&self, stack: &Stack) -> Option<StackIndex> {
        self.stacks.get(stack.id)
    }

    /// Has the next stack sent whole, for an output that can lose the one before.
    pub fn forget_latest(&mut self) {
        self.depth = 0;
    }

    /// # Safety
    /// `stack` is the running thread's.
    #[cold]
    #[inline(never)]
    pub unsafe fn add(
        &mut self,
        stack: &Stack,
        output: &mut dyn Output,
        line: &mut LineBuffer,
    ) -> Option<StackIndex> {
        if stack.may_be_unloaded {
            (self.module_count, self.depth) = (0, 0);
        }
        let latest = self.frames.iter().take(self.depth);
        let shared = latest.zip(stack.addresses).take_while(|(latest, now)| latest == now).count();
        let fresh = stack.addresses.get(shared..)?;
        self.frames.get_mut(shared..stack.addresses.len())?.copy_from_slice(fresh);
        self.depth = stack.addresses.len();

        for &address in fresh {
            if !self
                .modules
                .iter()
                .take(self.module_count)
                .any(|code| code.contains(&address.wrapping_sub(1)))
            {
                // SAFETY: the caller's promise.
                unsafe { self.add_module(address, output, line) }?;
            }
        }
        output.send(Description::StackStart { shared: shared as u64 })?;
        Description::frames(fresh).try_for_each(|frames| output.send(frames))?;
        output.send(Description::StackEnd { id: stack.id, seed: stack.seed, is_cut: stack.is_cut })?;

        let index = StackIndex(self.count);
        self.count = self.count.wrapping_add(1);
        self.stacks.insert(stack.id, index);
        Some(index)
    }

    unsafe fn add_module(
        &mut self,
        address: u64,
        output: &mut dyn Output,
        line: &mut LineBuffer,
    ) -> Option<()> {
        let call = address.wrapping_sub(1);
        // SAFETY: the address is on the running thread's stack.
        let found =
            unsafe { Module::at(call, line) }.and_then(|module| Some((module, module.elf.segment_at(call)?)));
        let mut code = call..address;
        if let Some((module, segment)) = found
            && let Some(path) = module.path(line)
        {
            code = segment.range();
            output.send(Description::BuildId(module.elf.build_id()))?;
            let place = Description::Module { start: code.start, end: code.end, file_offset: segment.offset };
            output.send_with_text(place, path)?;
        }
        let index = self.module_count % self.modules.len();
        (self.modules[index], self.module_count) = (code, index + 1);
        Some(())
    }
}
