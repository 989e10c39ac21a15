//! Caches each stack's class. There are few distinct classes, so each step from one to the next is computed
//! once.

use rustc_hash::FxHashMap;

use super::Class;
use crate::collect::event::{CodeId, RawStack};
use crate::support::narrow_vec::NarrowVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClassId(u32);

/// Numbers the shapes of classes. A shape is a class without its test's name. What a frame does to a class does not
/// depend on that name, so it holds for the same shape in every test.
#[derive(Default)]
pub struct Shapes(FxHashMap<Class, u32>);

/// A set of shapes. Only the first 64 fit, which is more than a program has.
#[derive(Clone, Copy, Default)]
pub struct ShapeSet(u64);

impl Shapes {
    /// The set that has only the shape of `class`, or else the empty set.
    fn of(&mut self, class: &Class) -> ShapeSet {
        let (next, mut shape) = (self.0.len() as u32, class.clone());
        shape.test_name = None;
        ShapeSet(1_u64.checked_shl(*self.0.entry(shape).or_insert(next)).unwrap_or(0))
    }
}

impl ShapeSet {
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Default)]
pub struct ClassCache {
    distinct: Vec<(Class, ShapeSet)>,
    ids: FxHashMap<Class, ClassId>,
    /// What a stack's class becomes when it calls into this code.
    steps: FxHashMap<(ClassId, CodeId), ClassId>,
    /// Each stack's class id plus one, or 0 while it is unknown.
    by_stack: NarrowVec,
}

impl ClassCache {
    pub fn intern(&mut self, class: Class, shapes: &mut Shapes) -> ClassId {
        *self.ids.entry(class).or_insert_with_key(|class| {
            self.distinct.push((class.clone(), shapes.of(class)));
            ClassId(self.distinct.len() as u32 - 1)
        })
    }

    pub fn get(&self, id: ClassId) -> &Class {
        &self.distinct[id.0 as usize].0
    }

    pub fn shape(&self, id: ClassId) -> ShapeSet {
        self.distinct[id.0 as usize].1
    }

    pub fn step(&self, outer: ClassId, code: CodeId) -> Option<ClassId> {
        self.steps.get(&(outer, code)).copied()
    }

    pub fn add_step(&mut self, outer: ClassId, code: CodeId, inner: ClassId) {
        self.steps.insert((outer, code), inner);
    }

    pub fn known(&self, stack: RawStack) -> Option<ClassId> {
        self.by_stack.get(stack.0).checked_sub(1).map(ClassId)
    }

    pub fn set(&mut self, stack: RawStack, class: ClassId) {
        self.by_stack.set(stack.0, class.0 + 1);
    }
}
