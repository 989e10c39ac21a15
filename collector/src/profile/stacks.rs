//! Symbolized frames, and stacks as a tree of (caller, frame) pairs.

use std::cell::OnceCell;
use std::num::NonZeroU32;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::support::tree::Tree;

/// Few stacks have more frames than this.
const USUAL_DEPTH: usize = 128;

/// Whose code a frame is. Views hide and fold frames by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The project under test.
    User,
    /// Another crate, or a library other than the C runtime.
    Dependency,
    /// Rust's standard library, and a `clone` that its derive wrote.
    Std,
    /// The C runtime, the loader and the kernel.
    System,
    /// libtest.
    Harness,
    /// An allocator's entry point. Every frame further in is the allocator's too.
    Allocator,
    /// A measuring helper that calls back into the user's code, such as `memory_measured`.
    Helper,
    /// Not a function: the name given to `probe_alloc::region`.
    Region,
    /// Not a function: a remark such as "(stack cut)".
    Marker,
}

impl Origin {
    /// Whether a change can be blamed on a frame of this origin.
    pub fn is_blamable(self) -> bool {
        matches!(self, Self::User | Self::Dependency)
    }
}

/// A frame is stored field by field, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled, without hashes.
    pub function: Arc<str>,
    /// Relative to the workspace root for the user's code, `crate-1.2.3/src/..` for a registry
    /// crate, `library/..` for std, and otherwise as the debug info has it.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub origin: Origin,
    /// Whether the function was inlined into the frame before it.
    pub inlined: bool,
}

impl Frame {
    /// A frame with no place in the source.
    pub fn named(function: &str, origin: Origin) -> Self {
        Self { function: function.into(), file: None, line: None, origin, inlined: false }
    }

    /// `file:line`, or as much of it as is known.
    pub fn location(&self) -> Option<String> {
        let file = self.file.as_deref()?;
        Some(self.line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub(super) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackId(pub(super) u32);

impl StackId {
    /// The stack with no frames.
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Debug, Default)]
struct Frames {
    list: Vec<Frame>,
    ids: FxHashMap<Frame, FrameId>,
}

/// Interned frames and stacks. A caller's id is always lower than its callee's.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// Copies share them until one adds a frame.
    frames: Arc<Frames>,
    /// Copies share it until one adds a stack.
    pub(super) tree: Arc<Tree<1>>,
}

/// A value for each stack that existed when it was made.
pub struct ByStack<T>(Vec<T>);

impl<T> Index<StackId> for ByStack<T> {
    type Output = T;

    fn index(&self, stack: StackId) -> &T {
        &self.0[stack.0 as usize]
    }
}

/// A value for each frame that existed when it was made, which is worked out when it is first needed.
pub struct ByFrame<T>(Vec<OnceCell<T>>);

impl<T> ByFrame<T> {
    pub fn new(stacks: &Stacks) -> Self {
        Self(stacks.frames().iter().map(|_| OnceCell::new()).collect())
    }

    #[inline]
    pub fn get_or_init(&self, frame: FrameId, make: impl FnOnce() -> T) -> &T {
        self.0[frame.0 as usize].get_or_init(make)
    }
}

/// A map from stacks to stacks, which is quick if many of them have a value.
#[derive(Clone, Default)]
pub struct StackMap(Vec<Option<NonZeroU32>>);

impl StackMap {
    #[inline]
    pub fn get(&self, stack: StackId) -> Option<StackId> {
        self.0.get(stack.0 as usize)?.map(|plus_one| StackId(plus_one.get() - 1))
    }

    #[inline]
    pub fn insert(&mut self, stack: StackId, value: StackId) {
        if self.0.len() <= stack.0 as usize {
            self.0.resize(stack.0 as usize + 1, None);
        }
        self.0[stack.0 as usize] = NonZeroU32::new(value.0.wrapping_add(1));
    }
}

/// A set of stacks, with one bit for each.
#[derive(Clone, Default)]
pub struct StackSet(Vec<u64>);

impl StackSet {
    #[inline]
    pub fn contains(&self, StackId(stack): StackId) -> bool {
        self.0.get((stack / u64::BITS) as usize).is_some_and(|word| word >> (stack % u64::BITS) & 1 == 1)
    }

    pub fn insert(&mut self, StackId(stack): StackId) {
        let word = (stack / u64::BITS) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (stack % u64::BITS);
    }
}

impl Stacks {
    /// The same frames under the same ids, and no stack.
    pub fn only_frames(&self) -> Self {
        Self { frames: Arc::clone(&self.frames), tree: Arc::default() }
    }

    pub fn intern(&mut self, frame: &Frame) -> FrameId {
        if let Some(&id) = self.frames.ids.get(frame) {
            return id;
        }
        let Frames { list, ids } = Arc::make_mut(&mut self.frames);
        let id = FrameId(list.len() as u32);
        list.push(frame.clone());
        ids.insert(frame.clone(), id);
        id
    }

    /// The stack `caller` with `frame` as its new innermost frame.
    pub fn push(&mut self, caller: StackId, frame: FrameId) -> StackId {
        StackId(Arc::make_mut(&mut self.tree).child(caller.0, frame.0))
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames.list[id.0 as usize]
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames.list
    }

    pub fn frames_with_ids(&self) -> impl Iterator<Item = (FrameId, &Frame)> {
        (0..).map(FrameId).zip(self.frames())
    }

    /// The caller's stack and the innermost frame, or `None` for the empty stack.
    #[inline]
    pub fn split(&self, stack: StackId) -> Option<(StackId, FrameId)> {
        self.tree.split(stack.0).map(|(caller, frame)| (StackId(caller), FrameId(frame)))
    }

    /// A stack's frames, outermost first.
    pub fn frame_ids(&self, stack: StackId) -> Vec<FrameId> {
        let mut ids = Vec::with_capacity(USUAL_DEPTH);
        ids.extend(self.outwards(stack));
        ids.reverse();
        ids
    }

    /// A stack's frames, innermost first.
    pub fn outwards(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        self.tree.labels_upwards(stack.0).map(FrameId)
    }

    /// Works out each stack's value from its caller's and its innermost frame, so shared frames are seen once.
    pub fn fold<T: Copy>(&self, empty: T, mut step: impl FnMut(T, FrameId) -> T) -> ByStack<T> {
        let mut values = Vec::with_capacity(self.tree.count());
        values.push(empty);
        for (caller, frame) in self.tree.edges() {
            values.push(step(values[caller as usize], FrameId(frame)));
        }
        ByStack(values)
    }

    /// Copies in every stack of `other`, and returns what their ids have become.
    pub(super) fn import(&mut self, other: &Self) -> impl Fn(StackId) -> StackId + use<> {
        let frames = ByFrame::new(other);
        let ids = other.fold(StackId::EMPTY, |caller, id| {
            let frame = *frames.get_or_init(id, || self.intern(other.frame(id)));
            self.push(caller, frame)
        });
        move |stack| ids[stack]
    }
}
