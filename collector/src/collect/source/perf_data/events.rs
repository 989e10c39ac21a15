//! The events that were recorded, and the layout that each gives its records.
//! `perf_event_open(2)` describes the fields.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustc_hash::FxHashMap;

use super::bytes::{BitSet, Bytes, WORD_BYTES, until_nul, word_at, words};
use super::framing::{Record, kind};
use crate::collect::source::probe::{Arguments, Probe};

const MAX_EVENTS: usize = 1 << 16;
const MAX_IDS: usize = 1 << 22;
/// The offset of the one-bit fields in a `perf_event_attr`, and the bit of `sample_id_all` among them.
const FLAGS_OFFSET: usize = offset_of!(perf_event_attr, read_format) + WORD_BYTES;
const SAMPLE_ID_ALL: u64 = 1 << 18;
/// A uprobe's raw data starts with the common tracepoint fields and the probe's address. They take a word each, unless
/// the event's format says otherwise, as it does on RHEL 9.3 and later.
const USUAL_ARGUMENTS_AT: usize = 2 * WORD_BYTES;
/// In a uprobe's format, this is followed by the offset of the probe's address.
const ADDRESS_FIELD: &[u8] = b" __probe_ip;\toffset:";
/// Arguments are usable if they include at least the pointer and the size.
const MIN_ARGUMENT_BYTES: usize = 2 * WORD_BYTES;
/// `PERF_CONTEXT_USER_DEFERRED`, which was added in Linux 6.19.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
/// A branch entry has a source, a target and flags.
const BRANCH_WORDS: u64 = 3;

pub struct Event {
    /// Empty when the recording lacks its list of names.
    pub name: String,
    pub probe: Option<Probe>,
    pub is_tracepoint: bool,
    sample_type: u64,
    read_format: u64,
    /// Whether records other than samples end with their time and id.
    has_trailer: bool,
    branch_type: u64,
    register_mask: BitSet,
}

#[derive(Default)]
pub struct Sample<'a> {
    pub address: Option<u64>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub call_chain: &'a [u8],
    raw: &'a [u8],
    register_mask: BitSet,
    registers: &'a [u8],
    /// The memory above the stack pointer.
    pub stack: &'a [u8],
}

impl Sample<'_> {
    pub fn arguments(&self, events: &Events) -> Option<Arguments> {
        let mut arguments = Arguments::default();
        let recorded = self.raw.get(events.arguments_at.unwrap_or(USUAL_ARGUMENTS_AT)..);
        let recorded = recorded.filter(|recorded| recorded.len() >= MIN_ARGUMENT_BYTES)?;
        arguments.iter_mut().zip(words(recorded)).for_each(|(argument, word)| *argument = word);
        Some(arguments)
    }

    /// Whether the user-space part of the call chain is deferred to a later record.
    pub fn has_deferred_chain(&self) -> bool {
        // Only the part before the user frames is searched, since without frame pointers those can be any
        // word.
        let mut start = words(self.call_chain).take_while(|&word| word != abi::PERF_CONTEXT_USER);
        start.any(|word| word == CONTEXT_USER_DEFERRED)
    }

    /// A user register, by its number in the kernel's `perf_regs.h`.
    pub fn register(&self, number: u32) -> Option<u64> {
        word_at(self.registers, self.register_mask.position(number.into())? * WORD_BYTES)
    }
}

impl Event {
    fn has(&self, field: u32) -> bool {
        self.sample_type & u64::from(field) != 0
    }

    /// The bytes that the recorded ones among `fields` occupy, at one word each.
    fn span(&self, fields: u32) -> usize {
        (self.sample_type & u64::from(fields)).count_ones() as usize * WORD_BYTES
    }

    pub fn sample<'a>(&self, body: &'a [u8]) -> Option<Sample<'a>> {
        let mut bytes = Bytes(body);
        bytes.take(self.span(abi::PERF_SAMPLE_IDENTIFIER) as u64)?;
        let address = if self.has(abi::PERF_SAMPLE_IP) { Some(bytes.u64()?) } else { None };
        let (pid, tid) = if self.has(abi::PERF_SAMPLE_TID) {
            (Some(bytes.u32()?), Some(bytes.u32()?))
        } else {
            (None, None)
        };
        let time = if self.has(abi::PERF_SAMPLE_TIME) { Some(bytes.u64()?) } else { None };
        let mut sample = Sample { address, pid, tid, time, ..Sample::default() };
        let unused = abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_ID | abi::PERF_SAMPLE_STREAM_ID;
        bytes.take(self.span(unused | abi::PERF_SAMPLE_CPU | abi::PERF_SAMPLE_PERIOD) as u64)?;
        if self.has(abi::PERF_SAMPLE_READ) {
            let count = |fields: u32| u64::from((self.read_format & u64::from(fields)).count_ones());
            let members = if count(abi::PERF_FORMAT_GROUP) == 1 { bytes.u64()? } else { 1 };
            bytes.words(count(abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING))?;
            bytes.words(members.checked_mul(1 + count(abi::PERF_FORMAT_ID | abi::PERF_FORMAT_LOST))?)?;
        }
        if self.has(abi::PERF_SAMPLE_CALLCHAIN) {
            let count = bytes.u64()?;
            sample.call_chain = bytes.words(count)?;
        }
        if self.has(abi::PERF_SAMPLE_RAW) {
            let length = bytes.u32()?;
            sample.raw = bytes.take(length.into())?;
        }
        if self.has(abi::PERF_SAMPLE_BRANCH_STACK) {
            let count = bytes.u64()?;
            let has = |flag: u32| u64::from(self.branch_type & u64::from(flag) != 0);
            bytes.words(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?;
            bytes.words(count.checked_mul(BRANCH_WORDS + has(abi::PERF_SAMPLE_BRANCH_COUNTERS))?)?;
        }
        if self.has(abi::PERF_SAMPLE_REGS_USER) && bytes.u64()? != u64::from(abi::PERF_SAMPLE_REGS_ABI_NONE) {
            sample.register_mask = self.register_mask;
            sample.registers = bytes.words(self.register_mask.count())?;
        }
        if self.has(abi::PERF_SAMPLE_STACK_USER)
            && let length @ 1.. = bytes.u64()?
        {
            let copy = bytes.take(length)?;
            sample.stack = Bytes(copy).take(bytes.u64()?)?;
        }
        Some(sample)
    }

    pub fn time(&self, record: Record) -> Option<u64> {
        let offset = if record.kind == kind::SAMPLE {
            self.span(abi::PERF_SAMPLE_IDENTIFIER | abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID)
        } else {
            let after = abi::PERF_SAMPLE_ID | abi::PERF_SAMPLE_STREAM_ID | abi::PERF_SAMPLE_CPU;
            let from_end = WORD_BYTES + self.span(after | abi::PERF_SAMPLE_IDENTIFIER);
            record.body.len().checked_sub(from_end).filter(|_| self.has_trailer)?
        };
        word_at(record.body, offset).filter(|_| self.has(abi::PERF_SAMPLE_TIME))
    }

    fn id(&self, record: Record) -> Option<u64> {
        let from_end = |bytes: usize| record.body.len().checked_sub(bytes).filter(|_| self.has_trailer);
        let before =
            abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_ADDR;
        let offset = match (record.kind == kind::SAMPLE, self.has(abi::PERF_SAMPLE_IDENTIFIER)) {
            (true, true) => 0,
            (false, true) => from_end(WORD_BYTES)?,
            _ if !self.has(abi::PERF_SAMPLE_ID) => return None,
            (true, false) => self.span(before),
            (false, false) => {
                from_end(WORD_BYTES + self.span(abi::PERF_SAMPLE_STREAM_ID | abi::PERF_SAMPLE_CPU))?
            }
        };
        word_at(record.body, offset)
    }
}

#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    by_id: FxHashMap<u64, usize>,
    /// Where a probe's arguments start in its raw data. That is the same for all probes of one kernel.
    arguments_at: Option<usize>,
}

impl Events {
    /// Adds an event from its `perf_event_attr` and the ids that the kernel gave its instances.
    pub fn add(&mut self, attr: &[u8], ids: &[u8]) -> Result<()> {
        ensure!(
            self.all.len() < MAX_EVENTS && self.by_id.len() + ids.len() / WORD_BYTES <= MAX_IDS,
            "it lists more than the limit of {MAX_EVENTS} events or {MAX_IDS} counters; record fewer"
        );
        let flags =
            word_at(attr, FLAGS_OFFSET).context("it is damaged: an event's description is too short")?;
        // An older kernel's struct ends before the fields that it lacks.
        let field = |offset| word_at(attr, offset).unwrap_or(0);
        self.by_id.extend(words(ids).map(|id| (id, self.all.len())));
        self.all.push(Event {
            name: String::new(),
            probe: None,
            is_tracepoint: Bytes(attr).u32() == Some(abi::PERF_TYPE_TRACEPOINT),
            sample_type: field(offset_of!(perf_event_attr, sample_type)),
            read_format: field(offset_of!(perf_event_attr, read_format)),
            has_trailer: flags & SAMPLE_ID_ALL != 0,
            branch_type: field(offset_of!(perf_event_attr, branch_sample_type)),
            register_mask: BitSet(field(offset_of!(perf_event_attr, sample_regs_user))),
        });
        Ok(())
    }

    /// Reads the `EVENT_DESC` feature, which names the events in the order in which they were added.
    pub fn name(&mut self, feature: &[u8]) -> Option<()> {
        let mut bytes = Bytes(feature);
        let (count, attr_bytes) = (bytes.u32()?, bytes.u32()?);
        for event in self.all.iter_mut().take(count as usize) {
            bytes.take(attr_bytes.into())?;
            let (ids, name_bytes) = (bytes.u32()?, bytes.u32()?);
            event.name = String::from_utf8_lossy(until_nul(bytes.take(name_bytes.into())?)).into_owned();
            // Settings come between slashes, as in `group:name/call-graph=dwarf/`.
            event.probe = event.name.split('/').next().and_then(Probe::from_event);
            bytes.words(ids.into())?;
        }
        Some(())
    }

    /// Reads the tracing data, which has the text of each event's `format` file.
    pub fn read_formats(&mut self, data: &[u8]) -> Option<()> {
        let rest = &data[memchr::memmem::find(data, ADDRESS_FIELD)? + ADDRESS_FIELD.len()..];
        let offset: u16 = str::from_utf8(rest.split(|&byte| byte == b';').next()?).ok()?.parse().ok()?;
        self.arguments_at = Some(usize::from(offset) + WORD_BYTES);
        Some(())
    }

    /// The index of a record's event. Records that perf synthesized have no id, and use the first event's
    /// layout.
    pub fn of(&self, record: Record) -> Option<usize> {
        match self.all.first()?.id(record) {
            Some(id @ 1..) if self.all.len() > 1 => self.by_id.get(&id).copied(),
            _ => Some(0),
        }
    }
}
