//! `shrink`: live blocks of which a small part is in use.

use super::{Evidence, Found, Rule, Words};
use crate::profile::{Frame, Slack, SlackCause};
use crate::report::advice::blocks::{Blocks, Stack};
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};
use crate::support::text::{counted, grouped};

pub const RULE: Rule =
    Rule { kind: Kind::Shrink, needs_inspection: true, takes, may_hold_by_caller: true, find };

/// A dependency's own vector cannot be shrunk, but a slice of its buffer can be copied out.
fn takes(stack: &Stack) -> bool {
    let census = stack.figures.census.as_ref();
    census.is_some_and(|it| stack.route.is_direct || matches!(it.slack.cause, SlackCause::Sliced(_)))
}

fn find(blocks: &Blocks) -> Option<Found> {
    let census = blocks.sum.census.as_deref()?;
    // A vector that grew by doubling is more than half full.
    (census.slack.blocks > 0 && census.slack.spare_bytes() >= census.bytes.div_ceil(2)).then_some(())?;
    let savings = blocks.savings(|stack| {
        let spare = stack.figures.census.as_ref().map_or(0, |it| it.slack.spare_bytes());
        Saving { peak_bytes: spare.min(stack.figures.peak), ..Saving::default() }
    });
    let evidence = Spare { slack: census.slack.clone(), made_at: blocks.site.location() };
    Some(Found { evidence: Box::new(evidence), seen: census.slack.blocks, of: census.blocks, savings })
}

struct Spare {
    slack: Slack,
    made_at: Option<String>,
}

impl Evidence for Spare {
    fn words(&self, noun: &str) -> Words {
        let Slack { blocks, bytes, used, once_written, ref field, ref cause } = self.slack;
        let share = match portion(100, used, bytes) {
            0 => "under 1%".to_owned(),
            percent => format!("{percent}%"),
        };
        let at = self.line().and_then(Frame::location).map(|it| format!(" at {it}")).unwrap_or_default();
        let (message, fix) = match cause {
            SlackCause::Sliced(_) => (
                format!("slices keep whole buffers alive, and cover {share} of them"),
                format!("copy the slice out{at}, as `Bytes::copy_from_slice` does"),
            ),
            SlackCause::Collected(_) => (
                format!(
                    "`collect` reuses the buffer of a vector of larger elements, and fills {share} of it"
                ),
                format!("call `shrink_to_fit` after the `collect`{at}"),
            ),
            SlackCause::Capacity => (
                format!("this {noun} stays alive with {share} of its capacity in use"),
                if once_written > 0 {
                    "call `shrink_to_fit` once it has its final length, or keep it as a boxed slice"
                        .to_owned()
                } else {
                    "give it the exact capacity, or call `shrink_to_fit` once it is filled".to_owned()
                },
            ),
        };
        let mut notes =
            vec![format!("of {} that stay alive, {} are in use", counted(bytes, "byte"), grouped(used))];
        notes.extend(field.iter().map(|field| format!("the field `{field}` holds the spare room")));
        let buffers = if blocks == 1 { "the buffer is" } else { "the buffers are" };
        notes.extend(self.line().and(self.made_at.as_ref()).map(|at| format!("{buffers} made at {at}")));
        Words { message, notes, fix }
    }

    fn line(&self) -> Option<&Frame> {
        self.slack.cause.frame().filter(|frame| frame.line.is_some() && frame.location() != self.made_at)
    }
}
