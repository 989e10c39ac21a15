//! Running a command under `--guard`.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::collect::event::Trace;
use crate::collect::event::guard::SiteKey;
use crate::collect::guard::Finding;
use crate::collect::source::builtin;
use crate::collect::{Collected, Collector};
use crate::profile::{NoteKind, Origin, ProtectKey, Source};
use crate::support::io::child::{Ended, Settings, copy_of};
use crate::support::io::terminal;
use crate::support::text::printable;

const NOT_GUARDED: &str = "--guard is limited: it checks nothing in an executable that is static or has a malloc of its own; build one that is not.";

/// How many errors are told as they are found.
const MOST_TOLD: usize = 20;

/// A test whose blocks were written to is run again with those protected, to learn by which lines.
pub fn guard<'a>(
    new_collector: impl Fn() -> Collector<'a>,
    command: Command,
    settings: Settings,
    protected: &[ProtectKey],
) -> Result<(Collected, Ended)> {
    let again = copy_of(&command);
    let (mut collected, ended) = run(new_collector(), command, settings, protected)?;
    let keys = collected.profile.keys_to_protect();
    if matches!(settings, Settings::Test { .. }) && !keys.is_empty() {
        let (other, _) = run(new_collector(), again, settings, &keys)?;
        collected.take_writers(other);
    }
    Ok((collected, ended))
}

fn run(
    mut collector: Collector,
    command: Command,
    settings: Settings,
    protected: &[ProtectKey],
) -> Result<(Collected, Ended)> {
    let (start, mut told) = (Instant::now(), 0);
    let tell = |collector: &mut Collector, trace: &Trace| {
        while let Some(&finding) = collector.checker.found().get(told).filter(|_| told < MOST_TOLD) {
            told += 1;
            if matches!(settings, Settings::Foreground)
                && collector.checker.is_proven(trace, &mut collector.resolver, &finding)
            {
                let (seconds, place) = (start.elapsed().as_secs_f64(), place(collector, trace, &finding));
                terminal::warn(format_args!("after {seconds:.1} s: {}{place}", finding.kind.phrase()));
            }
        }
    };
    let keys = protected.iter().map(|key| SiteKey(key.0));
    let (trace, ended) = builtin::record_guarding(command, settings, &mut collector, keys, tell)?;
    let mut collected = collector.finish(&trace, Source::Builtin);
    for test in collected.profile.tests.iter_mut().filter(|test| !test.is_guarded) {
        test.notes.push(NoteKind::NotGuarded.saying(NOT_GUARDED));
    }
    Ok((collected, ended))
}

/// `, in a block from src/lib.rs:4`, or nothing.
fn place(collector: &mut Collector, trace: &Trace, finding: &Finding) -> String {
    let Some(made) = finding.made else { return String::new() };
    let stack = collector.resolver.stack(trace, made.stack, &[]).id;
    let stacks = &collector.resolver.stacks;
    let innermost =
        |origin| stacks.outwards(stack).map(|id| stacks.frame(id)).find(|frame| frame.origin == origin);
    let Some(frame) = innermost(Origin::User).or_else(|| innermost(Origin::Dependency)) else {
        return String::new();
    };
    format!(
        ", in a block from {}",
        printable(&frame.location().unwrap_or_else(|| frame.function.to_string()))
    )
}
