//! libtest allocates on each test's thread, before and after the test, and only a stack tells those calls
//! from the test's. So without stacks a test's figures are unknown, unless only measurements were recorded.

use super::draft::Draft;
use crate::collect::event::Trace;
use crate::collect::source::probe::Probe;
use crate::profile::{Metric, Note, Origin, Role, Site, Stacks};
use crate::support::elf::Elf;
use crate::support::perf_commands::Subject;

const CAUSE: &str = "Without stacks, its calls cannot be told from libtest's.";
const LOST_BY_PERF: &str = "the recording has no stacks. If it was made with `--call-graph dwarf`, then `perf script` \
    has lost them, as that of perf 7.2 does in a binary that lld has linked: give `alloc-flame collect` the perf.data \
    itself. Otherwise record again, since `-g` gives no stacks without frame pointers";

/// Whether a stack has no frame of the program. `perf record -g` gives such stacks without frame pointers.
fn shows_nothing(stacks: &Stacks, site: &Site) -> bool {
    let is_mute =
        |origin| matches!(origin, Origin::Allocator | Origin::Helper | Origin::Marker | Origin::System);
    stacks.outwards(site.stack).all(|frame| is_mute(stacks.frame(frame).origin))
}

/// Whether perf has printed a first frame in a binary whose code lies at another address than its offset in the file.
fn is_beyond_new_perf(trace: &Trace) -> bool {
    let mut files = trace.stacks.modules.iter().filter_map(|module| Elf::open(&module.path).ok());
    trace.stacks.codes.iter().any(|code| !code.printed.is_empty())
        && files.any(|elf| elf.probe_sites().first().is_some_and(|site| site.address != site.file_offset))
}

/// Marks the entries as unknown that may hold calls of libtest, and says how to record stacks.
pub fn judge(draft: &mut Draft, trace: &Trace) {
    let profile = &mut draft.profile;
    let has_whole_threads = [Probe::Alloc, Probe::Realloc].iter().any(|it| trace.probes.contains(it.name()));
    let (mut has_stacks, mut has_calls, mut has_unknown) = (false, false, false);
    for test in &mut profile.tests {
        let calls = test.sites.iter().filter(|site| Metric::Calls.of(site) > 0);
        let (mute, telling): (Vec<_>, Vec<_>) = calls.partition(|site| shows_nothing(&profile.stacks, site));
        (has_stacks, has_calls) = (has_stacks || !telling.is_empty(), has_calls || !mute.is_empty());
        // Any other thread may be a test that nothing has shown to be one.
        let may_hold_libtests_calls = match test.role {
            Role::Test => !mute.is_empty(),
            Role::Thread | Role::Unattributed => !mute.is_empty() && telling.is_empty(),
            Role::Program | Role::Fork | Role::OneTimeWork => false,
        };
        if may_hold_libtests_calls && has_whole_threads {
            test.make_unknown([Note::remark(CAUSE)]);
            has_unknown = true;
        }
    }
    let is_of_probes = Probe::ALL.iter().any(|probe| trace.probes.contains(probe.name()));
    let problem = match (has_calls && !has_stacks, has_unknown) {
        (true, _) if !is_of_probes => return,
        (true, _) if is_beyond_new_perf(trace) => LOST_BY_PERF,
        (true, _) => {
            "the recording has no stacks (`-g` gives none without frame pointers, nor `perf script -F` without `ip`)"
        }
        (false, true) => "some calls in the recording have no stack",
        (false, false) => return,
    };
    let programs = trace.processes.iter().filter_map(|process| process.program.as_deref());
    let subject = Subject::among(programs.chain(trace.stacks.modules.iter().map(|module| &*module.path)));
    profile.recording.warnings.insert(format!("{problem}. {}", subject.advice_in_line()));
    // The general warning has advice that suits other events than our probes.
    draft.lacks_stacks = false;
}
