//! The output of `scripts/alloc-flame.bt`. Each hit is one line, with its numbers in hexadecimal:
//!
//! ```text
//! alloc-flame: PROBE NANOSECONDS TID ARGUMENT*6 ;
//! ```

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::BufRead;

use anyhow::{Result, ensure};
use memchr::memmem;

use super::lines::{self, Ending};
use super::probe::{Arguments, Hit, Hits, Probe, Who};
use crate::collect::event::{RawStack, Sink, Trace};

const MARK: &[u8] = b"alloc-flame: ";
/// bpftrace prints the script's counts of allocator operations and of the other hits when it ends. Its own count of
/// losses is not always in the same output: since version 0.24 it may go to stderr.
const TOTAL: &[u8] = b"@alloc_flame_operations: ";
const TOTAL_OF_OTHERS: &[u8] = b"@alloc_flame_descriptions: ";
const TOTAL_LOST: &[u8] = b"Total lost event count: ";
/// bpftrace prints one CPU's buffer after another, so up to this many lines are held back and sorted by time.
const MAX_WAITING: usize = 1 << 20;
const MAX_STRAY_BYTES: usize = 16 << 20;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    nanoseconds: u64,
    number: u64,
    probe: Probe,
    tid: u32,
    arguments: Arguments,
}

/// Parses a hit. The traced program's own output may precede it on the same line.
fn parse(line: &[u8], number: u64) -> Option<Line> {
    let text = str::from_utf8(&line[memmem::rfind(line, MARK)? + MARK.len()..]).ok()?;
    let mut words = text.split_ascii_whitespace();
    let name = words.next()?;
    let probe = Probe::ALL.into_iter().find(|probe| probe.name() == name)?;
    let mut next = || u64::from_str_radix(words.next()?, 16).ok();
    let (nanoseconds, tid) = (next()?, next()?.try_into().ok()?);
    let arguments = [next()?, next()?, next()?, next()?, next()?, next()?];
    words.next()?.starts_with(';').then_some(Line { nanoseconds, number, probe, tid, arguments })
}

/// Whether input that starts with `start` is in this format.
pub fn is_format_of(start: &[u8]) -> bool {
    let is_greeting =
        |line: &[u8]| line.starts_with(b"Attaching ") && memmem::find(line, b" probe").is_some();
    start.split(|&byte| byte == b'\n').any(|line| is_greeting(line) || parse(line, 0).is_some())
}

#[derive(Default)]
struct Reader {
    hits: Hits,
    waiting: BinaryHeap<Reverse<Line>>,
    lines: u64,
    latest: u64,
    operations: u64,
    total: Option<u64>,
    other_hits: u64,
    total_of_others: u64,
    reported_lost: u64,
    stray_bytes: usize,
}

pub fn read(input: &mut dyn BufRead, sink: &mut impl Sink) -> Result<Trace> {
    let mut reader = Reader { hits: Hits::attached_late(), ..Reader::default() };
    let ending = lines::for_each(input, |line| reader.line(line, sink))?;
    reader.release(0, sink)?;
    ensure!(
        reader.operations > 0,
        "it is bpftrace's output, but holds no allocation; run scripts/alloc-flame.bt on a binary that has a LockedAllocator"
    );
    let Reader { mut hits, total, operations, other_hits, total_of_others, reported_lost, .. } = reader;
    match total.filter(|_| ending != Ending::Broken) {
        Some(total) => {
            let lost = total.saturating_sub(operations);
            hits.lost_exactly(
                lost,
                reported_lost.saturating_sub(lost).max(total_of_others.saturating_sub(other_hits)),
            );
        }
        None => {
            hits.lost(reported_lost);
            hits.damaged("bpftrace's output ends before its final count; the events before that are kept");
        }
    }
    hits.trace.records_frees = true;
    let mut trace = hits.finish();
    if trace.lost_events != Some(0) {
        let warning = "bpftrace lost events; raise BPFTRACE_PERF_RB_PAGES, or use `--backend ebpf`";
        trace.warnings.insert(warning.into());
    }
    Ok(trace)
}

impl Reader {
    fn line(&mut self, text: &[u8], sink: &mut impl Sink) -> Result<()> {
        self.lines += 1;
        if let Some(line) = parse(text, self.lines) {
            self.stray_bytes = 0;
            self.operations += u64::from(line.probe.call().is_some());
            self.other_hits += u64::from(line.probe.call().is_none());
            self.waiting.push(Reverse(line));
            return self.release(MAX_WAITING, sink);
        }
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
        if let Some(total) = text.strip_prefix(TOTAL).and_then(number) {
            self.total = Some(self.total.unwrap_or(0).saturating_add(total));
        } else if let Some(total) = text.strip_prefix(TOTAL_OF_OTHERS).and_then(number) {
            self.total_of_others = self.total_of_others.saturating_add(total);
        } else if let Some(lost) =
            memmem::find(text, TOTAL_LOST).and_then(|at| number(&text[at + TOTAL_LOST.len()..]))
        {
            self.reported_lost = self.reported_lost.max(lost);
        } else if let Some(lost) =
            text.strip_prefix(b"Lost ").and_then(|rest| number(rest.strip_suffix(b" events")?))
        {
            self.reported_lost = self.reported_lost.saturating_add(lost);
        }
        self.stray_bytes += text.len() + 1;
        ensure!(
            self.stray_bytes < MAX_STRAY_BYTES,
            "{} MiB of text hold no probe hit; keep the program's own output apart with `bpftrace -o FILE`",
            MAX_STRAY_BYTES >> 20
        );
        Ok(())
    }

    /// Passes on the oldest lines until `kept` are left.
    fn release(&mut self, kept: usize, sink: &mut impl Sink) -> Result<()> {
        while self.waiting.len() > kept
            && let Some(Reverse(Line { nanoseconds, probe, tid, arguments, .. })) = self.waiting.pop()
        {
            if std::mem::replace(&mut self.latest, nanoseconds) > nanoseconds {
                self.hits.damaged("bpftrace printed some events too late to put them in order");
            }
            // The pid is taken from the probe's arguments, which have it as the process sees it, even in a
            // container.
            let who = Who { tid: Some(tid), ..Who::default() };
            let (arguments, nanoseconds) = (Some(arguments), Some(nanoseconds));
            self.hits
                .hit(sink, Hit { probe, who, arguments, stack: RawStack::NONE, module: None, nanoseconds })?;
        }
        Ok(())
    }
}
