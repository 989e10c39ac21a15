//! Decodes hits of the `sample` probe, which arrive under the name of `alloc` in a sampled session.

use anyhow::Result;

use super::{Hit, Hits, arguments};
use crate::collect::event::sample::Sample;
use crate::collect::event::{Event, Op, RawStack, Sink};

impl Hits {
    pub fn sample_probe_hit(&mut self, sink: &mut impl Sink, hit: Hit) -> Result<()> {
        let words @ [a, b, c, d, ..] = hit.arguments.unwrap_or_default();
        let thread = self.tasks.thread(&mut self.trace, &hit.who, true);
        if self.is_duplicate(thread, &hit) {
            return Ok(());
        }
        let Some(sample) = Sample::decode([a, b, c, d]).filter(|&sample| sample != Sample::Dropped) else {
            self.trace.is_damaged = true;
            return Ok(());
        };
        let process = self.trace.thread(thread).process;
        let described = |id| self.descriptions.stack(process, id).unwrap_or(RawStack::CUT);
        let stack = arguments::stack_id(words).map_or(RawStack::NONE, described);
        sink.event(&self.trace, Event { thread, op: Op::Sample { stack, sample } })
    }
}
