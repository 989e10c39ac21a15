//! The `PERF_RECORD_` lines that perf's `--show-*-events` flags add.

use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::header::{Header, number};
use crate::collect::event::{ModuleId, Sink};
use crate::collect::source::probe::Hits;

/// Where files were mapped, for the absolute addresses that old perfs print.
#[derive(Default)]
pub struct Mappings(FxHashMap<ModuleId, Vec<Mapping>>);

#[derive(PartialEq)]
struct Mapping {
    start: u64,
    length: u64,
    file_offset: u64,
}

/// Further mappings of one file are ignored, and its frames there keep perf's names.
const MAX_PER_MODULE: usize = 1024;

impl Mappings {
    /// Translates an absolute address. One that lies in no mapping is assumed to be a file offset already.
    pub fn file_offset(&self, module: ModuleId, address: u64) -> u64 {
        let mut mappings = self.0.get(&module).into_iter().flatten();
        // Low addresses are left to the symbolizer, which can tell an offset from a fixed address.
        let found = mappings.rfind(|mapping| {
            address > u32::MAX.into() && address.wrapping_sub(mapping.start) < mapping.length
        });
        found.map_or(address, |mapping| (address - mapping.start).wrapping_add(mapping.file_offset))
    }

    /// Parses `9199/9199: [0x55f3425e2000(0x97000) @ 0x32000 fe:00 1011 227]: r-xp /path`, which may have
    /// `<build id>` in place of the device and inode.
    fn add(&mut self, text: &str, hits: &mut Hits) -> Option<()> {
        let (place, file) = text.split_once('[')?.1.split_once("]: ")?;
        let (access, path) = file.split_once(' ')?;
        let mut fields = place.split(['(', ')', '@', ' ']).filter(|field| !field.is_empty());
        let mut next = || fields.next().and_then(number);
        let mapping = Mapping { start: next()?, length: next()?, file_offset: next()? };
        access.contains('x').then_some(())?;

        let module = hits.trace.stacks.module(Path::new(path), None);
        if let Some(hex) = place.split_once('<').and_then(|(_, id)| id.get(..16)) {
            let build_id = u64::from_str_radix(hex, 16).ok()?.swap_bytes();
            hits.trace.stacks.module_mut(module).note_build_id(build_id);
        }
        let mappings = self.0.entry(module).or_default();
        if mappings.len() < MAX_PER_MODULE && !mappings.contains(&mapping) {
            mappings.push(mapping);
        }
        Some(())
    }
}

/// The numbers in `(9199:9203):(9199:9199)`.
fn task_ids(text: &str) -> Option<[u32; 4]> {
    let ids: Vec<u32> = text.split(|c: char| !c.is_ascii_digit()).filter_map(|id| id.parse().ok()).collect();
    ids.try_into().ok()
}

pub fn read(header: &Header, mappings: &mut Mappings, hits: &mut Hits, sink: &mut impl Sink) -> Result<()> {
    let record = header.event.split('(').next().unwrap_or_default();
    match (record, task_ids(&header.event[record.len()..])) {
        ("PERF_RECORD_LOST" | "PERF_RECORD_LOST_SAMPLES", _) => {
            match header.rest.rsplit([' ', ':']).next().and_then(number) {
                Some(count) => hits.lost(count),
                None => hits.trace.is_damaged = true,
            }
        }
        ("PERF_RECORD_MMAP" | "PERF_RECORD_MMAP2", _) => _ = mappings.add(header.rest, hits),
        ("PERF_RECORD_FORK", Some([pid, tid, parent_pid, parent_tid])) => {
            hits.forked((pid, tid), (parent_pid, parent_tid))
        }
        ("PERF_RECORD_EXIT", Some([_, tid, ..])) => hits.exited(sink, tid)?,
        ("PERF_RECORD_COMM", _) if header.rest.starts_with("exec:") => {
            let pid = header.rest.rsplit([':', '/']).nth(1).and_then(|pid| pid.parse().ok());
            pid.into_iter().for_each(|pid| hits.executed(pid));
        }
        _ => {}
    }
    Ok(())
}
