//! Derives the reported peaks from all the readings, and says which of them are only lower bounds.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::launch::Job;
use super::process_tree::{Process, ProcessTree};
use super::report::{MemoryReport, size};
use super::series::Series;
use crate::support::procfs;
use crate::support::text::grouped;

/// A shell reports a fatal signal as this plus its number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// What `ru_maxrss` tells about the resident peak. It survives `exec` and exit, but includes other processes.
pub struct MaxRss {
    /// A figure up to this may only reflect our own memory, which the command had between `fork` and `exec`.
    inherited: u64,
    /// The command's own resident peak is no higher than this.
    ceiling: Option<u64>,
    /// The highest figure that can only be the command's own.
    own: Option<u64>,
}

impl MaxRss {
    pub fn new() -> Self {
        /// An allowance for the pages that the forked child touches before its `exec`.
        const MARGIN: u64 = 1 << 20;
        let ours = procfs::status(std::process::id());
        let inherited = ours.map_or(u64::MAX, |status| status.peak.resident_bytes.saturating_add(MARGIN));
        Self { inherited, ceiling: None, own: None }
    }

    /// Records `ru_maxrss` from an `exec` or an exit, at which the kernel dropped marks that we had not read.
    pub fn note(&mut self, max_rss_bytes: u64, had_children: bool) {
        self.ceiling = Some(max_rss_bytes);
        if !had_children && max_rss_bytes > self.inherited {
            self.own = Some(max_rss_bytes);
        }
    }
}

/// What is gathered while the command runs.
pub struct Measurements {
    pub tree: ProcessTree,
    pub max_rss: MaxRss,
    pub series: Series,
    /// Why the command runs without ptrace, if it does.
    pub untraced: Option<String>,
    /// Whether the command has waited for any child, including one that we never saw.
    pub had_children: bool,
}

fn processes(count: u64) -> String {
    format!("{} child process{}", grouped(count), if count == 1 { "" } else { "es" })
}

fn notes(job: &Job, measured: &Measurements, own: &Process, left_running: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if !procfs::keeps_peaks() {
        notes.push(
            "this kernel keeps no high-water marks, so a sampled peak misses a spike between samples"
                .to_owned(),
        );
    } else if let Some(reason) = &measured.untraced {
        notes.push(format!("{reason}, so a sampled peak misses a spike after the last sample"));
    } else if own.execs > 1 {
        notes.push("the command called exec, so a sampled peak misses a spike just before that".to_owned());
    } else if !own.read_at_exit {
        notes.push("the command could not be read as it ended, so a sampled peak misses its end".to_owned());
    }
    match (job.children, measured.tree.descendants) {
        (false, 0) if measured.had_children => {
            notes.push("child processes are not included; add --children".to_owned());
        }
        (_, 0) => {}
        (false, count) => notes.push(format!(
            "not included: {}, the largest with {} resident; add --children",
            processes(count),
            size(measured.tree.descendant_peak.resident_bytes)
        )),
        (true, count) => notes.push(format!(
            "with {}, each peak is the higher of the sampled sum and the largest process's own; \
             the sum counts a shared page once per process",
            processes(count)
        )),
    }
    if job.children && left_running > 0 {
        notes.push(format!("{} outlived the command", processes(left_running as u64)));
    }
    notes
}

pub fn report(job: &Job, mut measured: Measurements, status: ExitStatus, seconds: f64) -> MemoryReport {
    let left_running = measured.tree.living_descendants().count();
    let own = measured.tree.finish();
    let notes = notes(job, &measured, &own, left_running);
    let Measurements { tree, max_rss, series, had_children, .. } = measured;
    let mut peak = own.peak;
    let mut resident = peak.map(|peak| peak.resident_bytes).max(max_rss.own);
    let mut virtual_sampled = own.execs > 1 || !own.read_at_exit || !procfs::keeps_peaks();
    let mut resident_sampled = virtual_sampled && (resident.is_none() || resident < max_rss.ceiling);

    let mut processes = tree.heaviest;
    if let Some(own) = processes.iter_mut().find(|process| process.pid == tree.root) {
        own.peak_resident_bytes = resident.unwrap_or(own.peak_resident_bytes);
    }
    processes.sort_by_key(|process| std::cmp::Reverse(process.peak_resident_bytes));
    if !job.children {
        processes.clear();
    } else if tree.descendants > 0 || had_children {
        peak = peak.map(|own| own.highest(tree.descendant_peak).highest(series.highest().unwrap_or(own)));
        let of_any_process = max_rss.ceiling.filter(|&bytes| bytes > max_rss.inherited);
        resident = resident.max(peak.map(|peak| peak.resident_bytes)).max(of_any_process);
        (resident_sampled, virtual_sampled) = (true, true);
    }

    let words = [&job.program].into_iter().chain(&job.arguments);
    MemoryReport {
        command: words.map(|word| word.to_string_lossy().into_owned()).collect(),
        exit_status: status.code().unwrap_or_else(|| SIGNAL_STATUS_BASE + status.signal().unwrap_or(0)) as u8,
        signal: status.signal(),
        seconds,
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
