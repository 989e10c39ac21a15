//! The executable or a library, and what the shim keeps about it once it is patched.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;

use crate::recorder::os::elf::Elf;
use crate::recorder::os::procfs::{self, LineBuffer};
use crate::recorder::wire::description::{MAX_TEXT_BYTES, Note, Watch};
use crate::recorder::{builtin, probes};
use crate::tls;

/// A loaded file. Nothing may use it once the file has been unloaded.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub elf: Elf<'static>,
    /// The path by which the loader opened a library. The executable has none.
    pub library: Option<&'static CStr>,
}

impl Loaded {
    pub fn holds(self, address: usize) -> bool {
        self.elf.segment_at(address as u64).is_some()
    }

    /// Tells the builtin recorder and the probes what is, or is not, being watched in this file.
    #[cold]
    pub fn report(self, fact: Watch) {
        match self.library {
            Some(name) => self.report_with_path(fact, name.to_bytes()),
            None => send(&[fact as u8]),
        }
    }

    /// It is not inlined, so that a report about the executable needs no room for its buffers.
    #[inline(never)]
    fn report_with_path(self, fact: Watch, name: &[u8]) {
        let mut line: LineBuffer = [0; _];
        let means_the_same_to_others = name.starts_with(b"/") && !name.starts_with(b"/proc/");
        let mapped = (!means_the_same_to_others).then(|| procfs::file_at(self.elf.header(), &mut line));
        let path = mapped.flatten().map_or(name, |file| file.path);
        let mut text = [fact as u8; MAX_TEXT_BYTES];
        let length = text[1..].iter_mut().zip(path).map(|(stored, &byte)| *stored = byte).count();
        send(&text[..=length]);
    }
}

fn send(text: &[u8]) {
    builtin::note(tls::thread(), Note::Watch, text);
    probes::note(tls::thread(), Note::Watch, text);
}

/// The address of the function with which mimalloc lists the blocks of a heap.
#[derive(Clone, Copy)]
pub enum VisitBlocks {
    /// `mi_heap_visit_blocks`, which the linker drops unless the program calls it.
    Public(usize),
    /// `_mi_heap_visit_blocks` of version 3, which `mi_heap_destroy` itself calls in some releases.
    Internal(usize),
}

/// What the patches of one file share.
pub struct PatchedFile {
    pub loaded: Loaded,
    /// It is the shared library that provides `malloc`, and `--guard` takes its blocks from there.
    pub is_guarded: bool,
    pub visit_blocks: Option<VisitBlocks>,
    /// A separate heap has been asked for more than the usual alignment. The program's pointer to such a
    /// block need not be the one that `visit_blocks` gives.
    pub has_overaligned_blocks: AtomicBool,
    /// In an attached shim: what tells the file from any other, and the function that measures its blocks.
    pub identity: u64,
    pub measure: Option<usize>,
}

impl PatchedFile {
    pub fn new(loaded: Loaded) -> Self {
        let has_overaligned_blocks = AtomicBool::new(false);
        Self {
            loaded,
            is_guarded: false,
            visit_blocks: None,
            has_overaligned_blocks,
            identity: 0,
            measure: None,
        }
    }

    pub fn report(&self, fact: Watch) {
        self.loaded.report(fact);
    }
}
