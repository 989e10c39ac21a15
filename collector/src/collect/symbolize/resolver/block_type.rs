//! Infers the type that a stack allocates, once for each sequence of addresses that decides it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{ResolvedCode, Resolver};
use crate::collect::event::{CodeId, RawStack, Trace};
use crate::collect::symbolize::binary::LocatedFrame;
use crate::collect::symbolize::types;
use crate::collect::symbolize::types::layout::{Container, Layout};
use crate::profile::Origin;

/// How many of a stack's innermost addresses are searched for the allocator's and the container's frames.
const MAX_TYPE_DEPTH: usize = 32;

type Deciding<T> = SmallVec<[T; MAX_TYPE_DEPTH]>;

impl Resolver<'_> {
    /// The type that the stack allocates, if its innermost container reveals one.
    pub fn type_of(&mut self, trace: &Trace, stack: RawStack) -> Option<Arc<str>> {
        let codes = self.deciding_codes(trace, stack);
        let key: Deciding<_> = codes.iter().map(|&code| self.known_id(trace, code)).collect();
        if let Some(known) = self.known.types.get(&*key) {
            return known.clone();
        }
        let type_ = self.spelled_type(trace, &codes);
        self.known.types.entry(key.to_vec()).or_insert(type_).clone()
    }

    /// How the stack's blocks hold their elements, and the layout of those, if the debug info has it.
    pub fn layout_of(&mut self, trace: &Trace, stack: RawStack) -> Option<(Container, Arc<Layout>)> {
        let codes = self.deciding_codes(trace, stack);
        let (container, element) = Container::of(&self.infer_type(trace, &codes)?)?;
        let layout = codes.iter().rev().find_map(|code| {
            let code = &trace.stacks.codes[code.0 as usize];
            let trusted = self.trusted(trace, code.module?)?;
            trusted.binary.layout_named(&element, trusted.address(code.address?)?.saturating_sub(1))
        });
        Some((container, layout?))
    }

    /// The addresses from the allocator's to the first outside the container, innermost first.
    fn deciding_codes(&mut self, trace: &Trace, stack: RawStack) -> Deciding<CodeId> {
        let (mut codes, mut is_decided) = (Deciding::new(), false);
        let outwards = std::iter::successors(trace.stacks.split(stack), |it| trace.stacks.split(it.0));
        for (_, code) in outwards.take(MAX_TYPE_DEPTH) {
            let ResolvedCode { has_allocator, ends_clues, .. } = self.resolve(trace, code);
            if *has_allocator {
                codes.clear();
                codes.push(code);
                is_decided = false;
            } else if !is_decided {
                codes.push(code);
                is_decided = *ends_clues;
            }
        }
        codes
    }

    fn infer_type(&mut self, trace: &Trace, codes: &[CodeId]) -> Option<String> {
        let frames: Vec<_> =
            codes.iter().map(|&code| Arc::clone(&self.resolve(trace, code).frames)).collect();
        let frames: Vec<&LocatedFrame> = frames.iter().flat_map(|frames| frames.iter().rev()).collect();
        let start = frames.iter().rposition(|it| it.frame.origin == Origin::Allocator && it.clue.is_none());
        let clues = frames[start.map_or(0, |at| at + 1)..].iter().take_while(|it| !it.ends_clues());
        let clues = clues.filter_map(|it| it.clue.as_ref());
        types::infer(&clues.collect::<Vec<_>>())
    }

    fn spelled_type(&mut self, trace: &Trace, codes: &[CodeId]) -> Option<Arc<str>> {
        let type_ = self.infer_type(trace, codes)?;
        let code = &trace.stacks.codes[codes.last()?.0 as usize];
        let trusted = code.module.and_then(|id| self.trusted(trace, id));
        let mut place_of = |closure: &str| {
            trusted?.binary.closure_place(closure, trusted?.address(code.address?)?.saturating_sub(1))
        };
        Some(types::spell(&type_, &mut place_of).into())
    }
}
