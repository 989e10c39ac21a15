//! Turns records, once they are in order of time, into probe hits.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::address_space::AddressSpaces;
use super::bytes::{Bytes, until_nul};
use super::events::Events;
use super::framing::{Record, kind};
use super::options::Options;
use super::unwind::StackReader;
use crate::collect::event::{RawStack, Sink, Trace};
use crate::collect::source::probe::{Hit, Hits, Probe, Who, perf_commands};
use crate::support::perf_commands::DEFERRED_CALL_CHAINS;

const MISC_COMM_EXEC: u16 = 1 << 13;
/// How many events an error message lists.
const MAX_NAMED_EVENTS: usize = 8;

/// Who wrote a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Kernel,
    /// perf synthesizes records for what existed before the recording started.
    Perf,
}

/// The losses per event, which perf 6.1 and later add at the end of a recording.
#[derive(Default)]
struct LostSamples {
    /// The lost samples of allocator operations, and of the events that count as calls.
    counted: u64,
    all: u64,
}

/// What becomes of an event's samples.
#[derive(Clone, Copy)]
enum Treatment {
    Probe(Probe),
    Call,
    Nothing,
}

#[derive(Default)]
pub struct Reader<'a> {
    options: Options<'a>,
    pub events: Events,
    pub hits: Hits,
    treatments: FxHashMap<usize, Treatment>,
    spaces: AddressSpaces,
    stacks: StackReader,
    names: FxHashMap<u32, Rc<str>>,
    has_samples: bool,
    counted: u64,
    /// How many records, of any kind, the kernel dropped because a buffer was full.
    lost_records: u64,
    lost_samples: Option<LostSamples>,
}

impl<'a> Reader<'a> {
    pub fn new(options: Options<'a>) -> Self {
        Self { stacks: StackReader::new(options.binary), options, ..Self::default() }
    }

    pub fn record(
        &mut self,
        author: Author,
        event: usize,
        record: Record,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut bytes = Bytes(record.body);
        let mut task_ids = || Some([bytes.u32()?, bytes.u32()?, bytes.u32()?, bytes.u32()?]);
        let is_valid = match record.kind {
            kind::SAMPLE => return self.sample(event, record, sink),
            kind::MMAP | kind::MMAP2 => self.spaces.map(record, &mut self.hits.trace.stacks),
            kind::COMM => self.note_name(author, record),
            kind::FORK => task_ids().map(|ids| self.forked(author, ids)),
            kind::EXIT => task_ids().map(|[_, _, tid, _]| self.hits.exited(sink, tid)).transpose()?,
            kind::LOST => bytes.u64().and(bytes.u64()).map(|count| {
                self.lost_records = self.lost_records.saturating_add(count);
            }),
            kind::LOST_SAMPLES => bytes.u64().map(|count| self.lost(event, count)),
            kind::THROTTLE => {
                self.hits.damaged("the kernel throttled the recording; sample less often");
                Some(())
            }
            _ => Some(()),
        };
        if is_valid.is_none() {
            self.hits.damaged("some records are too short for their type, and were left out");
        }
        Ok(())
    }

    fn lost(&mut self, event: usize, count: u64) {
        let is_counted = match self.treatment_of(event) {
            Some(Treatment::Probe(probe)) => probe.call().is_some(),
            Some(Treatment::Call) | None => true,
            Some(Treatment::Nothing) => false,
        };
        let LostSamples { counted, all } = self.lost_samples.get_or_insert_default();
        *counted = counted.saturating_add(if is_counted { count } else { 0 });
        *all = all.saturating_add(count);
    }

    fn note_name(&mut self, author: Author, record: Record) -> Option<()> {
        let mut bytes = Bytes(record.body);
        let (pid, tid) = (bytes.u32()?, bytes.u32()?);
        self.names.insert(tid, String::from_utf8_lossy(until_nul(bytes.0)).into());
        if record.misc & MISC_COMM_EXEC != 0 {
            self.spaces.executed(pid);
            self.hits.executed(pid);
        } else if author == Author::Perf {
            self.hits.was_running(pid);
        }
        Some(())
    }

    fn forked(&mut self, author: Author, [pid, parent_pid, tid, parent_tid]: [u32; 4]) {
        // For a thread that was already running, perf synthesizes a fork with a made-up parent.
        if author == Author::Perf {
            return;
        }
        if let Some(name) = self.names.get(&parent_tid) {
            self.names.insert(tid, Rc::clone(name));
        }
        if pid != parent_pid {
            self.spaces.forked(pid, parent_pid);
        }
        self.hits.forked((pid, tid), (parent_pid, parent_tid));
    }

    /// Returns `None` for an unnamed tracepoint, until a sample's address shows whether it is one of our
    /// probes.
    fn treatment_of(&mut self, index: usize) -> Option<Treatment> {
        if let Some(&known) = self.treatments.get(&index) {
            return Some(known);
        }
        let event = &self.events.all[index];
        let bare = event.name.rsplit_once(':').map_or(&*event.name, |(name, _modifiers)| name);
        let matches =
            |glob: &String| [&*event.name, bare].iter().any(|name| WildMatch::new(glob).matches(name));
        let found = match event.probe {
            Some(probe) => Treatment::Probe(probe),
            None if self.options.globs.iter().any(matches) => Treatment::Call,
            None if event.name.is_empty() && event.is_tracepoint => return None,
            None => Treatment::Nothing,
        };
        Some(*self.treatments.entry(index).or_insert(found))
    }

    fn sample(&mut self, event: usize, record: Record, sink: &mut impl Sink) -> Result<()> {
        let Some(sample) = self.events.all[event].sample(record.body) else {
            self.hits.damaged("some samples are too short for their fields, and were left out");
            return Ok(());
        };
        self.has_samples = true;
        if sample.has_deferred_chain() && !matches!(self.treatment_of(event), Some(Treatment::Nothing)) {
            bail!(
                "{DEFERRED_CALL_CHAINS}. {}",
                perf_commands(self.options.binary, &self.hits.trace).advice()
            );
        }
        let space = self.spaces.of(sample.pid);
        let place = sample.address.and_then(|address| space.place(address));
        let treatment = self.treatment_of(event).unwrap_or_else(|| {
            let probe = place.and_then(|place| self.stacks.probe_at(place, &space, &self.hits.trace.stacks));
            *self.treatments.entry(event).or_insert(probe.map_or(Treatment::Nothing, Treatment::Probe))
        });
        let comm = sample.tid.and_then(|tid| self.names.get(&tid)).map(|name| &**name);
        let who = Who { pid: sample.pid, tid: sample.tid, comm, program: space.program.as_deref() };
        let stacks = &mut self.hits.trace.stacks;
        let probe = match treatment {
            Treatment::Probe(probe) => probe,
            Treatment::Nothing => return Ok(()),
            Treatment::Call => {
                self.counted += 1;
                let stack = self.stacks.of(&sample, &space, RawStack::UNJUDGED, stacks);
                return self.hits.other_event(sink, &self.events.all[event].name, who, stack);
            }
        };
        let mut stack = RawStack::NONE;
        if probe.call().is_some() {
            if self.options.live.is_some_and(|window| !window.holds(sample.time.unwrap_or(0))) {
                return Ok(());
            }
            self.counted += 1;
            stack = self.stacks.of(&sample, &space, stack, stacks);
        }
        if let Some((module, offset)) = place {
            stacks.module_mut(module).probe_addresses.insert(offset);
        }
        let (arguments, module) = (sample.arguments(&self.events), place.map(|(module, _)| module));
        self.hits.hit(sink, Hit { probe, who, arguments, stack, module, nanoseconds: sample.time })
    }

    pub fn finish(mut self) -> Result<Trace> {
        if self.counted == 0 && self.options.live.is_none() {
            return Err(self.why_empty());
        }
        match self.lost_samples {
            Some(LostSamples { counted, all }) => {
                let unexplained = self.lost_records.saturating_sub(all);
                self.hits.lost_exactly(counted.saturating_add(unexplained), all - counted);
            }
            None => self.hits.lost(self.lost_records),
        }
        let was_recorded = |probe| self.events.all.iter().any(|event| event.probe == Some(probe));
        self.hits.trace.records_frees |=
            was_recorded(Probe::Dealloc) || was_recorded(Probe::DeallocLocked) && !was_recorded(Probe::Alloc);
        let mut trace = self.hits.finish();
        if self.options.live.is_none() && trace.lost_events != Some(0) {
            let advice = perf_commands(self.options.binary, &trace).advice_in_line();
            trace.warnings.insert(format!("perf lost events. {advice}"));
        }
        Ok(trace)
    }

    fn why_empty(&self) -> anyhow::Error {
        let events = &self.events.all;
        let names: BTreeSet<&str> = events.iter().map(|event| &*event.name).take(MAX_NAMED_EVENTS).collect();
        let advice = perf_commands(self.options.binary, &self.hits.trace).advice();
        if events.iter().any(|event| event.probe.and_then(Probe::call).is_some()) {
            anyhow!(
                "it is empty: no probe fired. Each new build needs its probes registered, and the `_locked` ones fire only inside a measurement. {advice}"
            )
        } else if names.iter().all(|name| name.is_empty()) {
            anyhow!(
                "it is cut off before the names of its events; record again, and let perf end by itself or with Ctrl-C"
            )
        } else if !self.has_samples {
            anyhow!("it is empty: it has no sample of {}. {advice}", Vec::from_iter(names).join(", "))
        } else {
            anyhow!(
                "it has no LockedAllocator events, only {}, which `--event '*'` would count as calls. {advice}",
                Vec::from_iter(names).join(", ")
            )
        }
    }
}
