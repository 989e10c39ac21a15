//! One entry for several runs of a program, such as a binary that a test spawns in a loop.

use crate::profile::{Metric, Note, Part, Test};
use crate::support::text::counted;

/// The order of `processes` does not matter, since it is not the same from run to run.
pub fn sum_of_processes(mut processes: Vec<Test>) -> Option<Test> {
    let count = processes.len() as u64;
    processes.sort_by_key(|process| process.value(Metric::Peak));
    for part in Part::ALL {
        let highest = (0..processes.len()).max_by_key(|&at| processes[at].own_peak(part))?;
        for (_, lower) in processes.iter_mut().enumerate().filter(|&(at, _)| at != highest) {
            lower.sites.iter_mut().for_each(|site| site.own_peaks[part as usize] = 0);
        }
    }
    let mut all = processes.pop()?;
    for mut process in processes {
        // Peaks do not add up, so the highest stands for all.
        process.sites.iter_mut().for_each(|site| site.peak = 0);
        all.sites.to_mut().append(process.sites.to_mut());
        all.notes.append(&mut process.notes);
        all.errors.append(&mut process.errors);
        all.add_end_holders(process.snapshots);
        (all.quality, all.coverage) = (all.quality.and(process.quality), all.coverage.and(process.coverage));
        all.add_unexplained(process.unexplained);
        all.is_guarded &= process.is_guarded;
        all.further_processes += 1 + process.further_processes;
        all.timeline = None;
    }
    all.notes.sort_unstable();
    all.notes.dedup();
    if !all.coverage.calls {
        let notes = std::mem::take(&mut all.notes);
        all.make_unknown(notes);
    } else if count > 1 {
        let runs = counted(count, "run");
        all.notes.push(Note::remark(format!("These are the sums of {runs}, with the highest peak.")));
    }
    Some(all)
}
