//! Groups lines into samples, and passes over whatever else was printed among them.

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
use crate::collect::source::probe::{Hit, Hits, Probe, Who};
use crate::support::toolchain::{helpers, stdlib, system};

const MAX_STACK_LINES: usize = 32_768;
/// The most text in a row that holds no sample.
const MAX_STRAY_BYTES: usize = 16 << 20;
/// How many events an error message lists.
const MAX_NAMED_EVENTS: usize = 8;
/// How far out from a probe the allocator's frames can lie.
const MAX_ALLOCATOR_FRAMES: usize = 24;

#[derive(Default)]
pub struct Reader {
    globs: Vec<WildMatch>,
    hits: Hits,
    frames: Frames,
    mappings: Mappings,
    /// The first line of the sample being read; empty between samples.
    header: String,
    is_header_certain: bool,
    stack: Vec<LineId>,
    /// Lines that have ended a whole sample.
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
        // Files that were joined keep a byte order mark in the middle.
        let line = line.trim_start_matches('\u{feff}');
        // A frame that follows no header belongs to no sample.
        if line.starts_with(['#', '\t']) {
            return Ok(());
        }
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
            self.hits.trace.is_damaged = true;
            self.hits.trace.warnings.insert(format!(
                "perf reported a loss (\"{line}\"); record with a larger buffer, such as `-m 64M`"
            ));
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
        let stack = self.frames.stack(&self.stack, root, &self.mappings, &mut self.hits.trace.stacks);
        let program = program.map(|id| self.hits.trace.stacks.module_mut(id).path.clone());
        let who = Who { pid: header.pid, tid: header.tid, comm: header.comm, program: program.as_deref() };
        let Some(probe) = probe else {
            self.counted += 1;
            return self.hits.sample(sink, header.event, who, stack);
        };
        if let Some((module, address)) =
            innermost.zip(self.stack.first().and_then(|&id| self.frames.line(id).address))
        {
            let address = self.mappings.file_offset(module, address);
            self.hits.trace.stacks.module_mut(module).probe_addresses.insert(address);
        }
        self.counted += u64::from(probe.call().is_some());
        self.hits.hit(
            sink,
            Hit { probe, who, arguments, stack, module: innermost, nanoseconds: header.nanoseconds },
        )
    }

    fn is_program(&self, module: ModuleId) -> bool {
        let module = &self.hits.trace.stacks.modules[module.0 as usize];
        let name = module.file_name();
        !(name.starts_with('[') || name.contains(".so") || module.is_shim())
    }

    /// Without `event` among the fields, only the allocator's frames say which probe fired.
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

    /// Whether the last sample, which no blank line ends, is all there. Editors drop final blank lines.
    fn is_last_sample_whole(&self, ending: Ending) -> bool {
        let Some(last) = self.stack.last() else {
            let words = self.header.split_ascii_whitespace().count();
            let looks_finished = self.header.ends_with([')', ':']) || self.header.contains("arg6=");
            return self.last_lines.is_empty()
                && (ending == Ending::Newline || looks_finished && words >= self.previous_words);
        };
        let line = self.frames.line(*last);
        let is_root = system::OUTERMOST_FUNCTIONS.contains(&line.printed.symbol.as_str());
        let is_probe = Probe::from_event(header::parse(&self.header).event).is_some();
        self.last_lines.contains(last)
            || is_root
            || !is_probe && (ending == Ending::Newline || line.module.is_some())
    }

    pub fn finish(mut self, ending: Ending, sink: &mut impl Sink) -> Result<Trace> {
        // A header that breaks off early looks like stray text, but for its missing line break.
        let is_open = self.is_header_certain
            || !self.stack.is_empty()
            || !self.header.is_empty() && ending == Ending::MidLine;
        let is_cut_off = is_open && !self.is_last_sample_whole(ending);
        if !is_cut_off {
            self.end_sample(sink)?;
        }
        if self.counted == 0 {
            return Err(self.why_empty(is_cut_off && self.is_header_certain));
        }
        let mut trace = self.hits.finish();
        if is_cut_off || ending == Ending::Broken {
            trace.is_damaged = true;
            trace
                .warnings
                .insert("the text is cut off inside an event; the whole events before it are kept".into());
        }
        Ok(trace)
    }

    fn why_empty(&self, is_cut_off: bool) -> anyhow::Error {
        let others = self.other_events.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        if !self.has_text {
            anyhow!(
                "it is empty, so no probe fired. Register the probes of this very build with `alloc-flame probes add BINARY`; the `_locked` ones fire only inside a measurement"
            )
        } else if self.other_events.contains("") {
            anyhow!("its samples have no event name; add `event` to `perf script -F`")
        } else if !others.is_empty() {
            anyhow!(
                "it has no LockedAllocator events, only {others}. Record `-e 'sdt_LockedAllocator:*'`, or count these as calls with `--event '*'`"
            )
        } else if is_cut_off {
            anyhow!("it is cut off inside its first event; print the recording again")
        } else {
            anyhow!(
                "it holds no samples, so it is not the output of `perf script`, or the recording is empty"
            )
        }
    }
}
