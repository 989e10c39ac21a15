//! Rewrites stacks through code that std's macros and derives generated, so that they match the user's
//! source.
//!
//! ```text
//! demo::list > Box::new_uninit                       demo::list > vec! > Box::new_uninit
//! demo::copy > <Rec as Clone>::clone (at a field)    the same, but as std's: `demo::copy` is blamed
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Files, Paths};
use crate::collect::symbolize::types;
use crate::profile::{ByStack, Frame, FrameId, Origin, Profile, StackId, StackMap, Stacks};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

struct Renamer<'a> {
    paths: &'a Paths,
    files: &'a mut Files,
    /// Each derived `clone`, and the frame that takes its place.
    derived: FxHashMap<FrameId, FrameId>,
    /// For each std function that a macro calls: the source text that shows a direct call, and the macro's
    /// name.
    called_by_macros: FxHashMap<FrameId, (&'static str, &'static str)>,
    /// Caches the macro's frame to insert between a caller and a callee, if there is one.
    between: FxHashMap<(FrameId, FrameId), Option<FrameId>>,
    renamed: StackMap,
}

impl Renamer<'_> {
    fn is_derived(&mut self, frame: &Frame) -> Option<bool> {
        (frame.origin.is_blamable() && stdlib::is_clone(&frame.function)).then_some(())?;
        Some(self.files.outline(self.paths.get(frame.file.as_ref()?)?)?.derives_clone(frame.line?))
    }

    fn macro_between(&mut self, stacks: &mut Stacks, caller: FrameId, callee: FrameId) -> Option<FrameId> {
        let &(word, name) = self.called_by_macros.get(&callee)?;
        *self.between.entry((caller, callee)).or_insert_with(|| {
            let caller = Some(stacks.frame(caller)).filter(|frame| frame.origin.is_blamable())?;
            let line = self.files.line(self.paths.get(caller.file.as_ref()?)?, caller.line?)?;
            let frame = Frame { inlined: true, ..Frame::named(name, Origin::Std) };
            (!line.contains(word)).then(|| stacks.intern(&frame))
        })
    }

    fn stack(&mut self, stacks: &mut Stacks, stack: StackId, may_change: &ByStack<bool>) -> StackId {
        let (mut outer, mut inner) = (stack, SmallVec::<[_; 32]>::new());
        while let Some((caller, frame)) = stacks.split(outer).filter(|_| may_change[outer]) {
            if let Some(renamed) = self.renamed.get(outer) {
                outer = renamed;
                break;
            }
            inner.push((outer, frame));
            outer = caller;
        }
        for (original, frame) in inner.into_iter().rev() {
            let caller = stacks.split(outer).map(|(_, caller)| caller);
            if let Some(name) = caller.and_then(|caller| self.macro_between(stacks, caller, frame)) {
                outer = stacks.push(outer, name);
            }
            outer = stacks.push(outer, self.derived.get(&frame).copied().unwrap_or(frame));
            self.renamed.insert(original, outer);
        }
        outer
    }
}

/// Whether `vec!` itself allocates the block, rather than an element's `clone` that it calls.
fn is_in_vec_macro(stacks: &Stacks, stack: StackId) -> bool {
    let frames = stacks.outwards(stack).map(|id| stacks.frame(id));
    let mut from_box = frames.skip_while(|frame| !frame.function.contains("new_uninit"));
    from_box
        .find(|frame| !frame.function.contains("new_uninit"))
        .is_some_and(|it| &*it.function == stdlib::VEC_MACRO)
}

pub fn rename(profile: &mut Profile, paths: &Paths, files: &mut Files) {
    let (derived, called_by_macros, between, renamed) = Default::default();
    let mut renamer = Renamer { paths, files, derived, called_by_macros, between, renamed };
    let stacks = &mut profile.stacks;
    for frame in stacks.frames().to_vec() {
        if frame.origin == Origin::Std {
            let call = symbol::short_name(&frame.function);
            // Line tables alone give an inlined function no path.
            let is_it = |known: &&(&str, _, _)| known.0 == call || known.0.rsplit("::").next() == Some(&call);
            if let Some(&(_, word, name)) = stdlib::MACRO_CALLS.iter().find(is_it) {
                renamer.called_by_macros.insert(stacks.intern(&frame), (word, name));
            }
        } else if renamer.is_derived(&frame) == Some(true) {
            let original = stacks.intern(&frame);
            renamer.derived.insert(original, stacks.intern(&Frame { origin: Origin::Std, ..frame }));
        }
    }
    if !renamer.derived.is_empty() || !renamer.called_by_macros.is_empty() {
        let may_change = stacks.fold(false, |outer, id| {
            outer || renamer.derived.contains_key(&id) || renamer.called_by_macros.contains_key(&id)
        });
        for site in profile.tests.iter_mut().flat_map(|test| test.places_mut()) {
            site.stack = renamer.stack(stacks, site.stack, &may_change);
            if let Some(vector) = site.type_.as_deref().and_then(types::vec_of_boxed_array)
                && is_in_vec_macro(stacks, site.stack)
            {
                site.type_ = Some(vector.into());
            }
        }
    }
}
