//! Groups lines into samples, and skips whatever else was printed among them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rustc_hash::FxHashSet;
use wildmatch::WildMatch;

use super::frames::{Frames, LineId, looks_like_frame};
use super::header::{self, Header};
use super::side_band::{self, Mappings};
use crate::collect::event::{ModuleId, RawStack, Sink, Trace};
use crate::collect::source::lines::Ending;
use crate::collect::source::probe::{Hit, Hits, Probe, Who, perf_commands};
use crate::support::perf_commands::{DEFERRED_CALL_CHAINS, Subject};
use crate::support::toolchain::{helpers, stdlib, system};

const MAX_STACK_LINES: usize = 32_768;
/// The limit on consecutive text that holds no sample.
const MAX_STRAY_BYTES: usize = 16 << 20;
/// How many events an error message lists.
const MAX_NAMED_EVENTS: usize = 8;
/// How many frames, from the probe outwards, are searched for the allocator's.
const MAX_ALLOCATOR_FRAMES: usize = 24;

/// perf prints this where it has not joined a deferred call chain to its sample.
const DEFERRED_MARK: &str = "DEFERRED CALLCHAIN";

#[derive(Default)]
pub struct Reader {
    globs: Vec<WildMatch>,
    hits: Hits,
    frames: Frames,
    mappings: Mappings,
    /// The first line of the sample being read, which is empty between samples.
    header: String,
    is_header_certain: bool,
    stack: Vec<LineId>,
    /// The lines that have been the outermost of a complete sample.
    last_lines: FxHashSet<LineId>,
    /// The number of words in the previous sample's header.
    previous_words: usize,
    stray_bytes: usize,
    has_text: bool,
    counted: u64,
    other_events: BTreeSet<String>,
}

impl Reader {
    pub fn new(globs: Vec<WildMatch>, binary: Option<&Path>) -> Self {
        let mut reader = Self { globs, ..Self::default() };
        reader.frames.default_file = binary.map(Path::to_owned);
        reader
    }

    #[inline]
    pub fn line(&mut self, line: &[u8], sink: &mut impl Sink) -> Result<()> {
        if !self.header.is_empty() && line.starts_with(b"\t") {
            return self.frame(line);
        }
        self.stray_bytes += line.len() + 1;
        ensure!(
            self.stray_bytes < MAX_STRAY_BYTES,
            "{} MiB of text hold no sample, so this is not the output of `perf script`; check the file",
            MAX_STRAY_BYTES >> 20
        );
        if line.is_empty() { self.end_sample(sink) } else { self.other_line(line, sink) }
    }

    fn frame(&mut self, line: &[u8]) -> Result<()> {
        ensure!(
            self.stack.len() < MAX_STACK_LINES,
            "a stack is deeper than the limit of {MAX_STACK_LINES} frames; print fewer with `perf script --max-stack`"
        );
        self.stack.push(self.frames.intern(line, &mut self.hits.trace.stacks));
        Ok(())
    }

    fn other_line(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<()> {
        self.has_text = true;
        let line = String::from_utf8_lossy(bytes);
        // Concatenated files can have a byte order mark in the middle.
        let line = line.trim_start_matches('\u{feff}');
        // A frame that follows no header belongs to no sample.
        if line.starts_with(['#', '\t']) {
            return Ok(());
        }
        ensure!(!line.contains(DEFERRED_MARK), "{DEFERRED_CALL_CHAINS}. {}", self.subject().advice());
        let header = header::parse(line);
        if !header.is_certain && !self.header.is_empty() {
            if let Some(last) = self.stack.last_mut()
                && let Some(with_source) = self.frames.with_source(*last, line)
            {
                *last = with_source;
                return Ok(());
            }
            if looks_like_frame(line) {
                return self.frame(bytes);
            }
        }
        if line.starts_with("Processed ") && line.contains(" and lost ") {
            let advice = self.subject().advice_in_line();
            self.hits.damaged(&format!("perf reported a loss (\"{line}\"). {advice}"));
        } else if header.is_certain || self.stack.is_empty() && !self.is_header_certain {
            self.end_sample(sink)?;
            if header.event.starts_with("PERF_RECORD_") {
                self.stray_bytes = 0;
                return side_band::read(&header, &mut self.mappings, &mut self.hits, sink);
            }
            self.header.push_str(line);
            self.is_header_certain = header.is_certain;
        }
        Ok(())
    }

    fn end_sample(&mut self, sink: &mut impl Sink) -> Result<()> {
        if self.header.is_empty() {
            return Ok(());
        }
        let mut text = std::mem::take(&mut self.header);
        if std::mem::take(&mut self.is_header_certain) || !self.stack.is_empty() {
            self.stray_bytes = 0;
            self.last_lines.extend(self.stack.last());
            self.previous_words = text.split_ascii_whitespace().count();
            self.sample(&header::parse(&text), sink)?;
        }
        self.stack.clear();
        text.clear();
        self.header = text;
        Ok(())
    }

    fn sample(&mut self, header: &Header, sink: &mut impl Sink) -> Result<()> {
        let short_event = header.event.rsplit_once(':').map_or(header.event, |(name, _modifiers)| name);
        let is_wanted = self.globs.iter().any(|glob| glob.matches(header.event) || glob.matches(short_event));
        let probe = if header.event.is_empty() && !is_wanted {
            self.probe_by_stack()
        } else {
            Probe::from_event(header.event)
        };
        if probe.is_none() && !is_wanted {
            if self.other_events.len() < MAX_NAMED_EVENTS {
                self.other_events.insert(header.event.to_owned());
            }
            return Ok(());
        }
        let (arguments, rest) = header::arguments(header.rest);
        let has_call_graph = !self.stack.is_empty();
        if !has_call_graph && probe.is_none() && looks_like_frame(rest) {
            self.frame(rest.as_bytes())?;
        }

        let modules = || self.stack.iter().filter_map(|&id| self.frames.line(id).module);
        let (innermost, program) = (modules().next(), modules().find(|&id| self.is_program(id)));
        let root = if probe.is_some() { RawStack::NONE } else { RawStack::UNJUDGED };
        let reliable = if probe.is_some() { self.reliable_lines() } else { self.stack.len() };
        let stack =
            self.frames.stack(&self.stack[..reliable], root, &self.mappings, &mut self.hits.trace.stacks);
        let program = program.map(|id| self.hits.trace.stacks.module_mut(id).path.clone());
        let who = Who { pid: header.pid, tid: header.tid, comm: header.comm, program: program.as_deref() };
        let Some(probe) = probe else {
            self.counted += 1;
            return self.hits.other_event(sink, header.event, who, stack);
        };
        if let Some((module, address)) =
            innermost.zip(self.stack.first().and_then(|&id| self.frames.line(id).address))
        {
            let address = self.mappings.file_offset(module, address);
            self.hits.trace.stacks.module_mut(module).probe_addresses.insert(address);
        }
        self.counted += u64::from(probe.call().is_some());
        let nanoseconds = header.nanoseconds;
        self.hits.hit(sink, Hit { probe, who, arguments, stack, module: innermost, nanoseconds })
    }

    /// How many of the stack's lines can be trusted. Only the allocator calls a probe's function, so a frame
    /// pointer chain with another caller has skipped frames, perhaps the user's too, though it may look
    /// complete.
    fn reliable_lines(&self) -> usize {
        let line = |id: &LineId| self.frames.line(*id);
        let mut frames = self.frames.group(&self.stack);
        let has = |frame: &[LineId], is_it: fn(&str) -> bool| {
            frame.iter().any(|id| is_it(&line(id).printed.symbol))
        };
        // The name of an inlined function may lack its crate.
        let is_foreign = |frame: &[LineId]| {
            frame.iter().any(|id| !line(id).is_inlined) && !has(frame, helpers::is_locked_allocator)
        };
        match (frames.next(), frames.next()) {
            (Some(probe), Some(caller)) if has(probe, helpers::fires_probe) && is_foreign(caller) => {
                probe.len()
            }
            _ => self.stack.len(),
        }
    }

    fn is_program(&self, module: ModuleId) -> bool {
        let module = &self.hits.trace.stacks.modules[module.0 as usize];
        let name = module.file_name();
        !(name.starts_with('[') || name.contains(".so") || module.is_shim())
    }

    /// Infers the probe from the allocator's frames, for text that was printed without the `event` field.
    fn probe_by_stack(&self) -> Option<Probe> {
        let mut symbols =
            self.stack.iter().take(MAX_ALLOCATOR_FRAMES).map(|&id| &self.frames.line(id).printed.symbol);
        let is_locked = |symbol: &String| helpers::is_measuring(symbol);
        let [alloc, dealloc, realloc] = if symbols.clone().any(is_locked) {
            [Probe::AllocLocked, Probe::DeallocLocked, Probe::ReallocLocked]
        } else {
            [Probe::Alloc, Probe::Dealloc, Probe::Realloc]
        };
        symbols.clone().find(|symbol| helpers::is_locked_allocator(symbol))?;
        symbols.find_map(|symbol| {
            match symbol.rsplit("::").next()?.trim_start_matches(stdlib::RUNTIME_PREFIX) {
                "alloc" | "alloc_zeroed" | "alloc_locked" => Some(alloc),
                "dealloc" | "dealloc_locked" => Some(dealloc),
                "realloc" | "realloc_locked" => Some(realloc),
                "context" => Some(Probe::Context),
                "stack" => Some(Probe::Stack),
                _ => None,
            }
        })
    }

    /// Whether the last sample is complete although no blank line follows it. Editors drop final blank lines.
    fn is_last_sample_whole(&self, ending: Ending) -> bool {
        let Some(last) = self.stack.last() else {
            let words = self.header.split_ascii_whitespace().count();
            let looks_finished = self.header.ends_with([')', ':']) || self.header.contains("arg6=");
            return self.last_lines.is_empty()
                && (ending == Ending::Newline || looks_finished && words >= self.previous_words);
        };
        let line = self.frames.line(*last);
        // Earlier samples show how far this unwinder goes.
        let is_root = system::OUTERMOST_FUNCTIONS.contains(&line.printed.symbol.as_str())
            || self.last_lines.is_empty() && system::ends_stack(&line.printed.symbol);
        let is_probe = Probe::from_event(header::parse(&self.header).event).is_some();
        self.last_lines.contains(last)
            || is_root
            || !is_probe && (ending == Ending::Newline || line.module.is_some())
    }

    pub fn finish(mut self, ending: Ending, sink: &mut impl Sink) -> Result<Trace> {
        // A header that is cut short looks like stray text, except that it has no line break.
        let is_open = self.is_header_certain
            || !self.stack.is_empty()
            || !self.header.is_empty() && ending == Ending::MidLine;
        let is_cut_off = is_open && !self.is_last_sample_whole(ending);
        // A single pasted sample is accepted rather than refused, if its last line is complete.
        let last_line = self.stack.last().map(|&id| self.frames.line(id));
        let is_only_sample =
            self.counted == 0 && last_line.is_some_and(|it| it.module.is_some() || it.is_inlined);
        if !is_cut_off || is_only_sample {
            self.end_sample(sink)?;
        }
        if self.counted == 0 {
            return Err(self.why_empty(is_cut_off && self.is_header_certain));
        }
        if is_cut_off || ending == Ending::Broken {
            self.hits.damaged("the text is cut off inside an event; the whole events before it are kept");
        }
        Ok(self.hits.finish())
    }

    fn subject(&self) -> Subject {
        perf_commands(self.frames.default_file.as_deref(), &self.hits.trace)
    }

    fn why_empty(&self, is_cut_off: bool) -> anyhow::Error {
        let others = self.other_events.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let advice = self.subject().advice();
        if !self.has_text {
            anyhow!("it is empty: no probe fired, or the command that wrote it failed. {advice}")
        } else if self.other_events.contains("") {
            anyhow!(
                "its samples have no event name; print them with plain `perf script`, or name perf.data itself"
            )
        } else if !others.is_empty() {
            anyhow!(
                "it has no LockedAllocator events, only {others}, which `--event '*'` would count as calls. {advice}"
            )
        } else if is_cut_off {
            anyhow!("it is cut off inside its first event; print the recording again")
        } else {
            anyhow!(
                "it holds no samples: the recording is empty, or this is not the output of `perf script`. {advice}"
            )
        }
    }
}
