//! The result of `track`, as JSON and as text. The field names are a public contract.

use std::fmt::Write;

use serde::Serialize;

use super::series::Series;
use crate::support::text::{counted, grouped, printable, shell_word};

/// How many processes the summary names.
const MAX_NAMED: usize = 5;

#[derive(Serialize)]
pub struct ProcessPeak {
    pub pid: u32,
    pub name: String,
    pub peak_resident_bytes: u64,
    pub peak_virtual_bytes: u64,
}

#[derive(Serialize)]
pub struct MemoryReport {
    pub command: Vec<String>,
    /// The status as a shell gives it, which is 128 plus the signal's number if a signal ended the command.
    pub exit_status: u8,
    pub signal: Option<i32>,
    pub seconds: f64,
    pub peak_resident_bytes: Option<u64>,
    pub peak_virtual_bytes: Option<u64>,
    /// Whether a spike between samples could have been missed.
    pub peak_resident_sampled: bool,
    pub peak_virtual_sampled: bool,
    pub notes: Vec<String>,
    pub includes_children: bool,
    pub processes: Vec<ProcessPeak>,
    #[serde(flatten)]
    pub series: Series,
}

/// `1536` as `1.5 KiB`.
pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{:.*} {unit}", usize::from(power > 0), bytes as f64 / 1024_f64.powi(power as i32))
}

/// A peak, worded so that a lower bound cannot pass for the true figure.
pub fn peak_phrase(bytes: Option<u64>, sampled: bool) -> String {
    match bytes {
        None => "unknown: the command ended before the first sample".to_owned(),
        Some(bytes) if sampled => format!("at least {} ({} bytes, sampled)", size(bytes), grouped(bytes)),
        Some(bytes) => format!("{} ({} bytes)", size(bytes), grouped(bytes)),
    }
}

impl MemoryReport {
    pub fn command_line(&self) -> String {
        self.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn duration_phrase(&self) -> String {
        format!("{:.3} s, {}", self.seconds, counted(self.series.samples, "sample"))
    }

    pub fn summary(&self) -> String {
        let mut text = format!(
            "peak resident  {}\npeak virtual   {}\ntime           {}",
            peak_phrase(self.peak_resident_bytes, self.peak_resident_sampled),
            peak_phrase(self.peak_virtual_bytes, self.peak_virtual_sampled),
            self.duration_phrase()
        );
        if let Some(signal) = self.signal {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("real-time");
            let _ = write!(text, "\nended by       signal {signal} ({name})");
        }
        if self.processes.len() > 1 {
            text.push_str("\nlargest processes, by their own resident peak:");
            for process in self.processes.iter().take(MAX_NAMED) {
                let (peak, name) = (size(process.peak_resident_bytes), printable(&process.name));
                let _ = write!(text, "\n  {peak:>11}  {name} (pid {})", process.pid);
            }
        }
        for note in &self.notes {
            let _ = write!(text, "\nnote: {note}");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_take_the_largest_unit_that_fits() {
        let sizes = [0, 1023, 1536, 200 << 20, u64::MAX].map(size);
        assert_eq!(sizes, ["0 B", "1023 B", "1.5 KiB", "200.0 MiB", "16.0 EiB"]);
    }
}
