//! Hits are written out as `docs/probes.md` lays out their arguments, and the expected figures are counted.

use std::num::{NonZeroU32, NonZeroU64};

use proptest::prelude::*;

use super::*;
use crate::collect::event::sample::{Interval, Sample};
use crate::collect::event::{Address, Block, Release};
use crate::collect::source::wire::description::{self, Introduction, mix};

const PID: u32 = 7;

/// The fifth argument: how often the probe has fired in this thread, and in this process.
fn numbers(in_thread: u32, in_process: u32) -> u64 {
    u64::from(in_process) << 32 | u64::from(in_thread)
}

fn hit(probe: Probe, tid: u32, arguments: Option<Arguments>) -> Hit<'static> {
    let who = Who { tid: Some(tid), ..Who::default() };
    Hit { probe, who, arguments, stack: RawStack::NONE, module: None, nanoseconds: None }
}

fn introduction(image: u64, hook: description::Hook) -> Introduction {
    Introduction {
        pid: PID,
        parent_tid: None,
        image,
        hook,
        is_repeated: false,
        is_late: false,
        watches_mappings: true,
    }
}

#[derive(Default)]
struct Recording {
    hits: Hits,
    events: Vec<Event>,
}

impl Recording {
    fn take(&mut self, hit: Hit) {
        self.hits.hit(&mut self.events, hit).unwrap();
    }

    /// An allocation of 8 bytes whose address depends on its numbers.
    fn alloc(&mut self, tid: u32, in_thread: u32, in_process: u32) {
        let arguments =
            [16 + 16 * u64::from(in_process), 8, PID.into(), 0, numbers(in_thread, in_process), 0];
        self.take(hit(Probe::Alloc, tid, Some(arguments)));
    }

    fn describe(&mut self, probe: Probe, tid: u32, number: u32, description: Description) {
        let (kind, [a, b, c]) = description.encode();
        self.take(hit(probe, tid, Some([kind.into(), a, b, c, numbers(number, number), PID.into()])));
    }

    fn ops(&self) -> Vec<Op> {
        self.events.iter().map(|event| event.op).collect()
    }
}

fn lost_by_thread(trace: &Trace) -> Vec<u64> {
    trace.threads.iter().map(|thread| thread.lost_events).collect()
}

#[test]
fn each_operation_probe_gives_its_event() {
    use Probe::*;
    for [alloc, realloc, dealloc] in [[Alloc, Realloc, Dealloc], [AllocLocked, ReallocLocked, DeallocLocked]]
    {
        let (mut recording, first) = (Recording::default(), numbers(1, 1));
        recording.take(hit(alloc, 1, Some([0x100, 24, PID.into(), 0, first, 0])));
        recording.take(hit(realloc, 1, Some([0x200, 48, 0x100, 24, first, 0])));
        recording.take(hit(dealloc, 1, Some([0x200, 48, PID.into(), 0, first, 0])));
        let (stack, old, old_size) = (RawStack::NONE, Address::new(0x100), NonZeroU64::new(24));
        let expected = [
            Op::Alloc { stack, block: Block::at(0x100, 24) },
            Op::Realloc { stack, block: Block::at(0x200, 48), old, old_size },
            Op::Free { stack, address: Address::new(0x200) },
        ];
        assert_eq!(recording.ops(), expected);
        let trace = recording.hits.finish();
        assert_eq!((trace.has_sizes, trace.records_frees, trace.lost_events), (true, true, Some(0)));
        // The reallocation's third argument is a pointer, and must not be taken for a process id.
        assert_eq!(Vec::from_iter(trace.processes.iter().map(|process| process.pid)), [Some(PID)]);
    }
}

#[test]
fn hits_without_arguments_count_once_and_leave_sizes_and_losses_unknown() {
    let mut recording = Recording::default();
    // Only the second repeats another: it has the same thread and the same exact time.
    for (tid, nanoseconds) in [(1, Some(5)), (1, Some(5)), (2, Some(5)), (2, Some(6)), (2, None), (2, None)] {
        recording.take(Hit { nanoseconds, ..hit(Probe::Alloc, tid, None) });
    }
    assert_eq!(recording.ops(), [Op::Alloc { stack: RawStack::NONE, block: None }; 5]);
    let trace = recording.hits.finish();
    assert_eq!((trace.has_sizes, trace.records_frees, trace.lost_events), (false, false, None));
}

#[test]
fn a_gap_is_a_loss_of_the_thread_that_shows_it() {
    let mut recording = Recording::default();
    for (tid, in_thread, in_process) in [(1, 1, 1), (2, 1, 2), (2, 4, 5), (1, 2, 6)] {
        recording.alloc(tid, in_thread, in_process);
    }
    let trace = recording.hits.finish();
    assert_eq!((trace.lost_events, lost_by_thread(&trace)), (Some(2), vec![0, 2]));
}

#[test]
fn a_signal_handler_that_overtakes_its_thread_loses_nothing() {
    let mut recording = Recording::default();
    [1, 3, 2, 4].into_iter().for_each(|number| recording.alloc(1, number, number));
    let trace = recording.hits.finish();
    assert_eq!((trace.lost_events, lost_by_thread(&trace)), (Some(0), vec![0]));
}

#[test]
fn the_larger_of_the_tracers_count_and_the_gaps_is_the_loss() {
    for (reported, expected) in [([0, 1], 2), ([2, 3], 5)] {
        let mut recording = Recording::default();
        [1, 4].into_iter().for_each(|number| recording.alloc(1, number, number));
        reported.into_iter().for_each(|count| recording.hits.lost(count));
        assert_eq!(recording.hits.finish().lost_events, Some(expected));
    }
}

#[test]
fn lost_descriptions_damage_the_recording_without_counting_as_calls() {
    let mut hits = Hits::default();
    hits.lost_exactly(3, 0);
    assert!(!hits.trace.is_damaged);
    hits.lost_exactly(4, 9);
    let trace = hits.finish();
    assert_eq!((trace.lost_events, trace.is_damaged), (Some(4), true));
}

#[test]
fn events_from_before_the_tracer_attached_are_no_loss() {
    let mut one_process = Hits::default();
    one_process.was_running(PID);
    for (hits, lost) in [(Hits::attached_late(), 1), (one_process, 1), (Hits::default(), 5000)] {
        let mut recording = Recording { hits, events: Vec::new() };
        [5000, 5001, 5003].into_iter().for_each(|number| recording.alloc(1, number, number));
        assert_eq!(recording.hits.finish().lost_events, Some(lost));
    }
}

/// Keeps each released block's address, size and new size, with the number of events before it.
#[derive(Default)]
struct Releases {
    events: usize,
    released: Vec<(usize, [u64; 3])>,
}

impl Sink for Releases {
    fn events(&mut self, _: &Trace, _: ThreadId, ops: &[Op]) -> Result<()> {
        self.events += ops.len();
        Ok(())
    }

    fn notice(&mut self, _: &Trace, _: ThreadId, notice: Notice) -> Result<()> {
        let Notice::Release(Release { block, new_size, .. }) = notice else { panic!("{notice:?}") };
        self.released.push((self.events, [block.address.get(), block.size, new_size]));
        Ok(())
    }

    fn caught_up(&mut self, _: &Trace, _: Duration) {}
}

#[test]
fn only_a_process_that_was_already_running_announces_the_sizes_that_it_releases() {
    let announced = [(1, [0x100, 24, 48]), (2, [0x200, 48, 0])];
    for (mut hits, expected) in [(Hits::attached_late(), &announced[..]), (Hits::default(), &[])] {
        let (mut sink, first) = (Releases::default(), numbers(1, 1));
        hits.hit(&mut sink, hit(Probe::Alloc, 1, Some([0x300, 8, PID.into(), 0, first, 0]))).unwrap();
        hits.hit(&mut sink, hit(Probe::Realloc, 1, Some([0x200, 48, 0x100, 24, first, 0]))).unwrap();
        hits.hit(&mut sink, hit(Probe::Dealloc, 1, Some([0x200, 48, PID.into(), 0, first, 0]))).unwrap();
        assert_eq!((sink.events, &sink.released[..]), (3, expected));
    }
}

#[test]
fn numbers_may_wrap_around() {
    let mut recording = Recording { hits: Hits::attached_late(), events: Vec::new() };
    for (in_thread, in_process) in
        [(u32::MAX - 2, u32::MAX - 1), (u32::MAX - 1, u32::MAX), (u32::MAX, 0), (1, 2)]
    {
        recording.alloc(1, in_thread, in_process);
    }
    assert_eq!((recording.events.len(), recording.hits.finish().lost_events), (4, Some(1)));
}

#[test]
fn a_count_that_starts_over_keeps_its_earlier_loss() {
    let mut recording = Recording::default();
    [1, 3].into_iter().for_each(|number| recording.alloc(1, number, number));
    for number in 1..=3 {
        recording.take(hit(Probe::Alloc, 1, Some([0x9000, 32, PID.into(), 0, numbers(number, number), 0])));
    }
    assert_eq!((recording.events.len(), recording.hits.finish().lost_events), (5, Some(1)));
}

#[test]
fn an_allocation_gets_its_stack_only_if_all_of_that_was_described() {
    let (seed, addresses) = (1, [0x10, 0x20, 0x30, 0x40]);
    let id = addresses.into_iter().fold(seed, mix);
    let frames: Vec<_> = Description::frames(&addresses).collect();
    let end = Description::StackEnd { id, seed, is_cut: false };
    let records = [Description::StackStart { shared: 0 }, frames[0], frames[1], end];
    for lost in [None, Some(2), Some(3), Some(4)] {
        let mut recording = Recording::default();
        for (number, record) in (1..).zip(records).filter(|&(number, _)| Some(number) != lost) {
            recording.describe(Probe::Stack, 1, number, record);
        }
        recording.take(hit(Probe::Alloc, 1, Some([0x100, 8, PID.into(), 0, numbers(1, 1), id])));
        let [Op::Alloc { stack, .. }] = recording.ops()[..] else { panic!("{:?}", recording.ops()) };
        let stacks = &recording.hits.trace.stacks;
        let callers = Vec::from_iter(std::iter::successors(Some(stack), |&it| Some(stacks.split(it)?.0)));
        let expected = if lost.is_none() { (addresses.len(), RawStack::WHOLE) } else { (0, RawStack::CUT) };
        assert_eq!((callers.len() - 1, callers[callers.len() - 1]), expected, "{lost:?}");
    }
}

#[test]
fn fork_and_exec_records_give_new_threads_and_processes() {
    let Recording { mut hits, mut events } = Recording::default();
    hits.forked((PID, 8), (PID, PID));
    hits.forked((9, 9), (PID, 8));
    hits.executed(9);
    let mut after_exec = hit(Probe::Alloc, 9, None);
    after_exec.who.pid = Some(9);
    hits.hit(&mut events, after_exec).unwrap();
    [8, 1234].into_iter().for_each(|tid| hits.exited(&mut events, tid).unwrap());

    let trace = hits.finish();
    let threads = trace.threads.iter().map(|it| (it.tid.unwrap(), it.process.0, it.parent.map(|it| it.0)));
    assert_eq!(Vec::from_iter(threads), [(PID, 0, None), (8, 0, Some(0)), (9, 1, Some(1)), (9, 2, None)]);
    assert_eq!(Vec::from_iter(trace.processes.iter().map(|process| process.is_fork)), [false, true, false]);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.thread.0)), [3, 1]);
    assert_eq!(events[1].op, Op::ThreadEnd);
}

#[test]
fn introductions_show_a_handover_or_an_exec_that_the_tracer_did_not_record() {
    use description::Hook::{Allocator, Malloc};
    for (later, is_superseded) in [(introduction(1, Allocator), true), (introduction(2, Malloc), false)] {
        let mut recording = Recording::default();
        recording.describe(Probe::Context, PID, 1, Description::Thread(introduction(1, Malloc)));
        recording.describe(Probe::Context, PID, 1, Description::Thread(later));
        let trace = recording.hits.finish();
        let processes = Vec::from_iter(trace.processes.iter().map(|it| (it.hook, it.is_superseded)));
        let later_hook = if is_superseded { Hook::Allocator } else { Hook::Malloc };
        assert_eq!(processes, [(Some(Hook::Malloc), is_superseded), (Some(later_hook), false)]);
    }
}

#[test]
fn an_introduction_links_a_thread_to_its_parent_once() {
    let mut recording = Recording::default();
    let main = introduction(1, description::Hook::Allocator);
    let worker = Introduction { parent_tid: NonZeroU32::new(PID), ..main };
    recording.describe(Probe::Context, PID, 1, Description::Thread(main));
    recording.describe(Probe::Context, 8, 2, Description::Thread(worker));
    recording.describe(
        Probe::Context,
        8,
        3,
        Description::Thread(Introduction { is_repeated: true, ..worker }),
    );
    let parents = recording.hits.trace.threads.iter().map(|thread| thread.parent);
    assert_eq!(Vec::from_iter(parents), [None, Some(ThreadId(0))]);
}

#[test]
fn samples_are_decoded_once_and_a_dropped_one_is_damage() {
    let (pointer, interval) = (NonZeroU64::new(0x100).unwrap(), Interval::new(4096).unwrap());
    let (picked, freed) = (Sample::Alloc { pointer, size: 64, interval }, Sample::Free { pointer });
    let Recording { mut hits, mut events } = Recording::default();
    for (number, sample) in [(1, picked), (1, picked), (2, freed), (3, Sample::Dropped)] {
        assert!(!hits.trace.is_damaged);
        let [a, b, c, d] = sample.encode();
        let hit = hit(Probe::Alloc, 1, Some([a, b, c, d, numbers(number, number), 0]));
        hits.sample_probe_hit(&mut events, hit).unwrap();
    }
    let expected = [picked, freed].map(|sample| Op::Sample { stack: RawStack::NONE, sample });
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.op)), expected);
    assert!(hits.trace.is_damaged);
}

#[test]
fn a_window_holds_only_the_time_until_it_is_closed() {
    let window = Window::from_now();
    let much_later = u64::MAX - 1;
    assert!(!window.holds(0) && window.holds(much_later) && Window::always().holds(0));
    window.close();
    assert!(!window.holds(much_later));
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn a_probe_is_found_in_any_name_that_perf_gives_it(
        probe in prop::sample::select(&Probe::ALL[..]),
        prefix in "(sdt_|probe_)?",
        suffix in "(_flame[0-9]{1,5}_[0-9a-f]{1,8})?",
        site in "(_[1-9][0-9]?)?",
    ) {
        let (provider, name) = (probe.provider(), probe.name());
        prop_assert_eq!(Probe::from_event(&format!("{prefix}{provider}{suffix}:{name}{site}")), Some(probe));
        prop_assert_eq!(Probe::from_event(&format!("{prefix}Other{suffix}:{name}{site}")), None);
        prop_assert_eq!(Probe::of_site(provider, name), Some(probe));
    }

    /// Each event has a thread, and arrives zero, one or two times. Threads' buffers are read one after another.
    #[test]
    fn every_event_is_kept_once_or_counted_as_lost(fates in prop::collection::vec((0..3_usize, 0..3_usize), 0..80)) {
        let mut sent = [const { Vec::new() }; 3];
        // Only a later event can show a loss, so each thread's last one arrives.
        for (number, &(thread, copies)) in (1..).zip(fates.iter().chain(&[(0, 1), (1, 1), (2, 1)])) {
            sent[thread].push((number, copies));
        }
        let mut recording = Recording::default();
        for (tid, events) in (1..).zip(&sent) {
            for (in_thread, &(in_process, copies)) in (1..).zip(events) {
                (0..copies).for_each(|_| recording.alloc(tid, in_thread, in_process));
            }
        }
        let with = |copies| sent.each_ref().map(|it| it.iter().filter(|event| event.1 == copies).count() as u64);
        let lost: u64 = with(0).iter().sum();
        prop_assert_eq!(recording.events.len() as u64, fates.len() as u64 + 3 - lost);
        let trace = recording.hits.finish();
        prop_assert_eq!((trace.lost_events, lost_by_thread(&trace)), (Some(lost), with(0).to_vec()));
        prop_assert_eq!(Vec::from_iter(trace.threads.iter().map(|thread| thread.duplicate_events)), with(2));
    }

    #[test]
    fn arbitrary_arguments_give_at_most_one_event_for_each_hit(
        sent in prop::collection::vec(
            (prop::sample::select(&Probe::ALL[..]), 1..4_u32, prop::array::uniform6(prop_oneof![0..30_u64, any::<u64>()])),
            0..60,
        ),
    ) {
        let mut recording = Recording::default();
        sent.iter().for_each(|&(probe, tid, arguments)| recording.take(hit(probe, tid, Some(arguments))));
        let trace = recording.hits.finish();
        prop_assert!(recording.events.len() <= sent.len());
        prop_assert!(recording.events.iter().all(|event| (event.thread.0 as usize) < trace.threads.len()));
    }
}
