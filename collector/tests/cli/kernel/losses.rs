//! What a `perf.data` lost. The kernel now and then writes a sample twice, or drops it uncounted, so
//! the true number is not to be had. The oracle is perf's own reading of the same file.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use super::subject::{Subject, kept_and_lost, turn};
use crate::support::Run;

/// What perf finds of one probe.
#[derive(Debug, Default)]
struct Probe {
    distinct_samples: u64,
    /// The number that the process gave the last of its hits that arrived.
    highest_number: u64,
    /// As the kernel counted them.
    lost_samples: u64,
}

impl Probe {
    fn gaps(&self) -> u64 {
        self.highest_number.saturating_sub(self.distinct_samples)
    }
}

fn perf(subject: &Subject, arguments: &[&str]) -> String {
    Command::new("perf").args(arguments).current_dir(&subject.folder).run().exits(0).stdout
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    Some(text.split_once(label)?.1.split_whitespace().next()?.parse().unwrap())
}

/// Each probe by name, and the records of any kind that the kernel says it dropped.
fn read_with_perf(subject: &Subject) -> (BTreeMap<String, Probe>, u64) {
    let mut probes = BTreeMap::<String, Probe>::new();
    let script = perf(subject, &["script", "--show-lost-events", "-Fevent,trace"]);
    for sample in script.lines().filter(|line| line.contains("sdt_")).collect::<BTreeSet<_>>() {
        let probe = probes.entry(sample.split(':').nth(1).unwrap().to_owned()).or_default();
        probe.distinct_samples += 1;
        probe.highest_number = probe.highest_number.max(number_after(sample, "arg5=").unwrap() >> 32);
    }
    for section in perf(subject, &["report", "--stats"]).split("\nsdt_").skip(1) {
        let name = section.split([':', ' ']).nth(1).unwrap();
        probes.entry(name.to_owned()).or_default().lost_samples =
            number_after(section, "LOST_SAMPLES events:").unwrap_or(0);
    }
    (probes, script.lines().filter_map(|line| number_after(line, "PERF_RECORD_LOST lost")).sum())
}

#[test]
#[ignore = "slow"]
fn what_perf_lost_is_counted() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let mut subject = Subject::new("load");
    let path = subject.path.clone();
    let mut record = subject.perf_record(&["LockedAllocator", "AllocFlame"]);
    record.args(["-m1", "-z"]).arg(&path).args(["20000", "2", "3"]).run().exits(0);
    let (ran, profile) = subject.collect("perf.data");
    ran.exits(0).says("perf lost events");
    let (kept, lost) = kept_and_lost(&profile);

    let (probes, lost_records) = read_with_perf(&subject);
    let of_operations = |figure: fn(&Probe) -> u64| -> u64 {
        ["alloc", "realloc", "dealloc"].iter().filter_map(|&name| probes.get(name)).map(figure).sum()
    };
    let of_all = |figure: fn(&Probe) -> u64| probes.values().map(figure).sum::<u64>();
    assert_eq!(kept, of_operations(|probe| probe.distinct_samples));
    // The two bounds differ by the few records that are no allocator operations.
    let least = of_operations(Probe::gaps).max(of_operations(|probe| probe.lost_samples));
    let most = of_all(Probe::gaps).max(of_all(|probe| probe.lost_samples)).max(lost_records);
    assert!(least > 0 && (least..=most).contains(&lost), "{lost} is not in {least}..={most}: {probes:#?}");
}
