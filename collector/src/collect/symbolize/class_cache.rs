//! Caches each stack's class. There are few distinct classes, so each step from one to the next is computed
//! once.

use rustc_hash::FxHashMap;

use super::Class;
use crate::collect::event::{CodeId, RawStack};
use crate::support::narrow_vec::NarrowVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClassId(u32);

#[derive(Default)]
pub struct ClassCache {
    distinct: Vec<Class>,
    ids: FxHashMap<Class, ClassId>,
    /// What a stack's class becomes when it calls into this code.
    steps: FxHashMap<(ClassId, CodeId), ClassId>,
    /// Each stack's class id plus one, or 0 while it is unknown.
    by_stack: NarrowVec,
}

impl ClassCache {
    pub fn intern(&mut self, class: Class) -> ClassId {
        *self.ids.entry(class).or_insert_with_key(|class| {
            self.distinct.push(class.clone());
            ClassId(self.distinct.len() as u32 - 1)
        })
    }

    pub fn get(&self, id: ClassId) -> &Class {
        &self.distinct[id.0 as usize]
    }

    pub fn step(&self, outer: ClassId, code: CodeId) -> Option<ClassId> {
        self.steps.get(&(outer, code)).copied()
    }

    pub fn add_step(&mut self, outer: ClassId, code: CodeId, inner: Class) -> ClassId {
        let inner = self.intern(inner);
        self.steps.insert((outer, code), inner);
        inner
    }

    pub fn known(&self, stack: RawStack) -> Option<ClassId> {
        self.by_stack.get(stack.0).checked_sub(1).map(ClassId)
    }

    pub fn set(&mut self, stack: RawStack, class: ClassId) {
        self.by_stack.set(stack.0, class.0 + 1);
    }
}
