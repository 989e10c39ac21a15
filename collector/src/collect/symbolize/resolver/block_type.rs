//! Infers the type that a stack allocates, once for each sequence of addresses that decides it.

use std::sync::Arc;

use super::{ResolvedCode, Resolver};
use crate::collect::event::{CodeId, RawStack, Trace};
use crate::collect::symbolize::binary::LocatedFrame;
use crate::collect::symbolize::types;
use crate::profile::Origin;

/// How many of a stack's innermost addresses are searched for the allocator's and the container's frames.
const MAX_TYPE_DEPTH: usize = 32;

impl Resolver<'_> {
    /// The type that the stack allocates, if its innermost container reveals one.
    pub fn type_of(&mut self, trace: &Trace, stack: RawStack) -> Option<Arc<str>> {
        let (mut codes, mut is_decided) = (Vec::new(), false);
        let outwards = std::iter::successors(trace.stacks.split(stack), |it| trace.stacks.split(it.0));
        for (_, code) in outwards.take(MAX_TYPE_DEPTH) {
            let ResolvedCode { frames, has_allocator, .. } = self.resolve(trace, code);
            if *has_allocator {
                codes.clear();
                codes.push(code);
                is_decided = false;
            } else if !is_decided {
                codes.push(code);
                is_decided = frames.iter().any(LocatedFrame::ends_clues);
            }
        }
        if let Some(known) = self.types.get(&codes) {
            return known.clone();
        }
        let type_ = self.infer_type(trace, &codes);
        self.types.entry(codes).or_insert(type_).clone()
    }

    fn infer_type(&mut self, trace: &Trace, codes: &[CodeId]) -> Option<Arc<str>> {
        let frames: Vec<_> =
            codes.iter().map(|&code| Arc::clone(&self.resolve(trace, code).frames)).collect();
        let frames: Vec<&LocatedFrame> = frames.iter().flat_map(|frames| frames.iter().rev()).collect();
        let start = frames.iter().rposition(|it| it.frame.origin == Origin::Allocator && it.clue.is_none());
        let clues = frames[start.map_or(0, |at| at + 1)..].iter().take_while(|it| !it.ends_clues());
        let clues = clues.filter_map(|it| it.clue.as_ref());
        let type_ = types::infer(&clues.collect::<Vec<_>>())?;
        let code = &trace.stacks.codes[codes.last()?.0 as usize];
        let trusted = code.module.and_then(|id| self.trusted(trace, id));
        let mut place_of = |closure: &str| {
            trusted?.binary.closure_place(closure, trusted?.address(code.address?)?.saturating_sub(1))
        };
        Some(types::spell(&type_, &mut place_of).into())
    }
}
