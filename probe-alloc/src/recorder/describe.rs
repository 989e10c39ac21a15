//! Sends a stack's frames, and the modules that they lie in, the first time that the stack is seen.

use std::ops::Range;

use super::os::modules::Module;
use super::os::procfs::LineBuffer;
use super::table::Table;
use super::unwind::Stack;
use super::wire::description::{Description, MAX_FRAMES};
use super::wire::entry::StackIndex;

/// Where descriptions go: a stream or a probe. The methods return `None` if one was dropped.
pub trait Output {
    fn send(&mut self, description: Description) -> Option<()>;

    /// Sends `text` in pieces, and then the description that it belongs to.
    fn send_with_text(&mut self, description: Description, text: &[u8]) -> Option<()> {
        Description::text(text).try_for_each(|piece| self.send(piece))?;
        self.send(description)
    }
}

/// The stacks and modules that have been sent to one output. All zeros is a valid, empty value. The fields
/// are in the order that touches fewest pages.
#[repr(C)]
pub struct SentStacks {
    /// The index of each stack, by its id.
    stacks: Table<StackIndex>,
    count: u32,
    module_count: usize,
    depth: usize,
    /// The address ranges of the modules' code. When there is no room for another, the list starts over.
    modules: [Range<u64>; 128],
    /// The first `depth` are the frames of the latest stack. The next stack sends only those that differ.
    frames: [u64; MAX_FRAMES],
}

impl SentStacks {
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

    /// Makes the next stack be sent whole, for an output that may have lost the one before.
    pub fn forget_latest(&mut self) {
        self.depth = 0;
    }

    /// # Safety
    /// `stack` must be the running thread's, so that its code stays loaded.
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
                // SAFETY: `address` is a return address of the running thread's stack.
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

    /// # Safety
    /// `address` must be a return address of the running thread's stack.
    unsafe fn add_module(
        &mut self,
        address: u64,
        output: &mut dyn Output,
        line: &mut LineBuffer,
    ) -> Option<()> {
        let call = address.wrapping_sub(1);
        // SAFETY: the function that `address` returns to is running, so its module stays loaded.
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
