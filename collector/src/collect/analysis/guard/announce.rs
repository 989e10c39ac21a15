//! Printing heap errors as they are found, for a command that may run for hours.

use super::checker::Checker;
use super::findings::Finding;
use crate::collect::event::Trace;
use crate::collect::symbolize::Resolver;
use crate::profile::Origin;
use crate::support::io::terminal;
use crate::support::text::printable;

/// Any further errors are only in the report at the end.
const MOST_ANNOUNCED: usize = 20;

impl Checker {
    /// Prints the errors that were found since the last call, if that was asked for.
    pub fn announce(&mut self, trace: &Trace, resolver: &mut Resolver) {
        let Some((start, done)) = &mut self.announced else { return };
        let (start, until) = (*start, self.findings.all.len().min(MOST_ANNOUNCED));
        for finding in &self.findings.all[std::mem::replace(done, until)..until] {
            if self.is_proven(trace, resolver, finding) {
                let place = place(trace, resolver, finding).map(|place| format!(", in a block from {place}"));
                let (seconds, kind) = (start.elapsed().as_secs_f64(), finding.kind.phrase());
                terminal::warn(format_args!("after {seconds:.1} s: {kind}{}", place.unwrap_or_default()));
            }
        }
    }
}

/// The line of the user's code, or else of a dependency, that allocated the finding's block.
fn place(trace: &Trace, resolver: &mut Resolver, finding: &Finding) -> Option<String> {
    let stack = resolver.stack(trace, finding.made?.stack, &[]).id;
    let stacks = &resolver.stacks;
    let innermost =
        |origin| stacks.outwards(stack).map(|id| stacks.frame(id)).find(|frame| frame.origin == origin);
    let frame = innermost(Origin::User).or_else(|| innermost(Origin::Dependency))?;
    Some(printable(&frame.location().unwrap_or_else(|| frame.function.to_string())).to_string())
}
