//! From all that was read to the peaks, and how far each can be trusted.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::family::Census;
use super::launch::Job;
use super::report::{Report, size};
use super::series::Series;
use crate::support::procfs;
use crate::support::text::grouped;

/// What `ru_maxrss` says. It outlasts `exec` and exit, but mixes in other processes.
pub struct Usage {
    /// Up to here, the figure may be that of the copy of us that the command began as.
    inherited: u64,
    /// The command's own resident peak is no higher than this.
    ceiling: u64,
    /// The highest figure that can only be the command's own.
    own: Option<u64>,
}

impl Usage {
    pub fn new() -> Self {
        /// For the pages that the copy touches on its way to `exec`.
        const MARGIN: u64 = 1 << 20;
        let ours = procfs::status(std::process::id());
        let inherited = ours.map_or(u64::MAX, |status| status.peak.resident_bytes.saturating_add(MARGIN));
        Self { inherited, ceiling: 0, own: None }
    }

    /// Takes in the figure of a moment at which high-water marks were dropped unread.
    pub fn note(&mut self, most_resident_bytes: u64, is_childless: bool) {
        self.ceiling = most_resident_bytes;
        if is_childless && most_resident_bytes > self.inherited {
            self.own = Some(most_resident_bytes);
        }
    }
}

pub struct Findings {
    pub status: ExitStatus,
    pub seconds: f64,
    pub census: Census,
    pub usage: Usage,
    pub series: Series,
    /// Why there was no ptrace.
    pub untraced: Option<String>,
    /// Whether the command waited for a child, seen or not.
    pub had_children: bool,
    pub left_running: usize,
}

fn processes(count: u64) -> String {
    format!("{} child process{}", grouped(count), if count == 1 { "" } else { "es" })
}

fn notes(job: &Job, found: &Findings) -> Vec<String> {
    let census = &found.census;
    let mut notes = Vec::new();
    if let Some(reason) = &found.untraced {
        notes.push(format!("{reason}, so a sampled peak misses a spike after the last sample"));
    } else if census.was_replaced {
        notes.push("the command called exec, so a sampled peak misses a spike just before that".to_owned());
    } else if !census.read_at_exit {
        notes.push("the command could not be read as it ended, so a sampled peak misses its end".to_owned());
    }
    match (job.children, census.descendants) {
        (false, 0) if found.had_children => {
            notes.push("child processes are not included; add --children".to_owned());
        }
        (_, 0) => {}
        (false, count) => notes.push(format!(
            "not included: {}, the largest with {} resident; add --children",
            processes(count),
            size(census.descendant_peak.resident_bytes)
        )),
        (true, count) => notes.push(format!(
            "with {}, each peak is the higher of the sampled sum and the largest process's own; \
             the sum counts a shared page once per process",
            processes(count)
        )),
    }
    if job.children && found.left_running > 0 {
        notes.push(format!("{} outlived the command", processes(found.left_running as u64)));
    }
    notes
}

pub fn report(job: &Job, found: Findings) -> Report {
    let notes = notes(job, &found);
    let Findings { status, census, usage, series, .. } = found;
    let mut peak = census.own_peak;
    let mut resident = peak.map(|peak| peak.resident_bytes).max(usage.own);
    let mut virtual_sampled = census.was_replaced || !census.read_at_exit;
    let mut resident_sampled = virtual_sampled && resident < Some(usage.ceiling);

    let mut processes = census.heaviest;
    if let Some(own) = processes.iter_mut().find(|process| process.pid == census.root) {
        own.peak_resident_bytes = resident.unwrap_or(own.peak_resident_bytes);
    }
    processes.sort_by_key(|process| std::cmp::Reverse(process.peak_resident_bytes));
    if !job.children {
        processes.clear();
    } else if census.descendants > 0 || found.had_children {
        peak = peak.map(|own| own.highest(census.descendant_peak).highest(series.highest().unwrap_or(own)));
        let any_one = Some(usage.ceiling).filter(|&bytes| bytes > usage.inherited);
        resident = resident.max(peak.map(|peak| peak.resident_bytes)).max(any_one);
        (resident_sampled, virtual_sampled) = (true, true);
    }

    let words = [&job.program].into_iter().chain(&job.arguments);
    Report {
        command: words.map(|word| word.to_string_lossy().into_owned()).collect(),
        exit_status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8,
        signal: status.signal(),
        seconds: found.seconds,
        peak_resident_bytes: resident,
        peak_virtual_bytes: peak.map(|peak| peak.virtual_bytes),
        peak_resident_sampled: resident_sampled,
        peak_virtual_sampled: virtual_sampled,
        notes,
        includes_children: job.children,
        processes,
        series,
    }
}
