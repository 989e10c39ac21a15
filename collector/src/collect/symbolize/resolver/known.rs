//! What resolving addresses has found so far.
//!
//! Each test has a recording of its own, and the tests of one binary pass through much the same code. So a
//! resolver can start from what an earlier one knew.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::kind::Kind;
use crate::collect::event::{Code, Module, ModuleId};
use crate::collect::symbolize::binary::LocatedFrame;
use crate::collect::symbolize::class_cache::{ShapeSet, Shapes};
use crate::collect::symbolize::trust::TrustedBinary;
use crate::profile::{FrameId, Origin, Stacks};

/// Indexes [`Known::codes`]. Unlike a `CodeId`, it means the same in every recording.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct KnownId(pub u32);

pub(super) struct ResolvedCode {
    pub frames: Arc<[LocatedFrame]>,
    pub is_named: bool,
    pub has_allocator: bool,
    /// Some frame [ends the clues](LocatedFrame::ends_clues) to a type.
    pub ends_clues: bool,
    pub ids: Option<SmallVec<[FrameId; 4]>>,
    pub kind: Option<Kind>,
    /// The classes that a call into this code is known to leave as they are.
    pub keeps: ShapeSet,
}

impl ResolvedCode {
    pub fn new(frames: Arc<[LocatedFrame]>, is_named: bool) -> Self {
        Self {
            is_named,
            has_allocator: frames.iter().any(|it| it.frame.origin == Origin::Allocator),
            ends_clues: frames.iter().any(LocatedFrame::ends_clues),
            frames,
            ids: None,
            kind: None,
            keeps: ShapeSet::default(),
        }
    }
}

/// Where the tests of one binary leave what they know. It has an item for each job that has run one.
pub type Shelf = Mutex<Vec<Known>>;

#[derive(Default)]
pub struct Known {
    /// All that decides the frames of a module's addresses: its path, and the binary that is trusted for it.
    pub(super) modules: Vec<(PathBuf, Option<TrustedBinary>)>,
    /// In these keys, a module is an index into `modules`.
    pub(super) ids: FxHashMap<Code, KnownId>,
    pub(super) codes: Vec<ResolvedCode>,
    pub(super) shapes: Shapes,
    /// Inferred types, keyed by the addresses that decide them, innermost first.
    pub(super) types: FxHashMap<Vec<KnownId>, Option<Arc<str>>>,
    /// Between two recordings: the frames that `codes` refer to, and where their files are.
    pub(super) frames: Stacks,
    pub(super) source_paths: FxHashMap<Arc<str>, Arc<Path>>,
}

impl Known {
    /// The number that a recording's module has in [`Self::ids`].
    pub(super) fn module(&mut self, module: &Module, trusted: Option<&TrustedBinary>) -> ModuleId {
        let is_it = |(path, known): &(PathBuf, Option<TrustedBinary>)| {
            known.as_ref() == trusted && *path == module.path
        };
        let index = self.modules.iter().position(is_it).unwrap_or_else(|| {
            self.modules.push((module.path.clone(), trusted.cloned()));
            self.modules.len() - 1
        });
        ModuleId(index as u32)
    }
}
