//! The checker on made-up reports, without a program or symbols.

use std::num::NonZeroU64;

use super::Checker;
use crate::collect::event::guard::{self, Damage, GuardReport, Layouts};
use crate::collect::event::{Address, Block, Op, Process, RawStack, ThreadId, Trace};
use crate::collect::ledger::{AccountId, Ledger};
use crate::profile::ErrorKind::{self, DoubleFree, InvalidFree, Overrun, WrongAllocator, WrongLayout};

const MAKER: RawStack = RawStack(10);
const FREER: RawStack = RawStack(11);
const CULPRIT: RawStack = RawStack(12);
const BLOCK: Address = Address::new(0x1000).unwrap();

struct Program {
    trace: Trace,
    ledger: Ledger,
    checker: Checker,
    thread: ThreadId,
}

impl Program {
    fn unguarded() -> Self {
        let mut trace = Trace::default();
        let process = trace.add_process(Process::default());
        let thread = trace.add_thread(Some(1), process, None);
        Self { trace, ledger: Ledger::default(), checker: Checker::default(), thread }
    }

    fn guarded() -> Self {
        let mut program = Self::unguarded();
        program.report(GuardReport::Started(Layouts::OfDefault), RawStack::NONE);
        program
    }

    /// Later reports come from a thread of this new process entry.
    fn go_on_as(&mut self, process: Process) {
        let process = self.trace.add_process(process);
        self.thread = self.trace.add_thread(Some(2), process, Some(self.thread));
    }

    fn report(&mut self, report: GuardReport, stack: RawStack) {
        self.checker.take(&self.trace, &mut self.ledger, self.thread, report, stack);
    }

    fn count(&mut self, op: Op) {
        self.ledger.apply(self.thread, self.trace.thread(self.thread).process, &[op], &mut |_| {
            (AccountId(1), Default::default())
        });
    }

    fn count_allocation(&mut self) {
        self.count(Op::Alloc { stack: MAKER, block: Some(Block { address: BLOCK, size: 100 }) });
    }

    fn count_free(&mut self) {
        self.count(Op::Free { stack: RawStack::NONE, address: Some(BLOCK) });
    }

    /// An alignment of 0 stands for C's `malloc`.
    fn make(&mut self, align: u64, has_zones: bool, stack: RawStack) {
        self.report(
            GuardReport::Made { pointer: BLOCK, size: 100, align: NonZeroU64::new(align), has_zones },
            stack,
        );
    }

    /// An alignment of 0 stands for C's `free`.
    fn free(&mut self, (size, align): (u64, u64), has_zones: bool, stack: RawStack) {
        let layout = NonZeroU64::new(align).map(|align| guard::Layout { size, align });
        self.report(GuardReport::Freed { pointer: BLOCK, layout, has_zones }, stack);
    }

    /// Each finding's kind and count, the stack that made its block, and the stack at fault.
    fn found(&self) -> Vec<(ErrorKind, u64, Option<RawStack>, Option<RawStack>)> {
        let all = self.checker.findings.all.iter();
        all.map(|it| (it.kind, it.count, it.made.map(|made| made.stack), it.culprit)).collect()
    }
}

#[test]
fn a_free_must_name_the_allocator_and_the_layout_that_made_its_block() {
    let cases = [
        (8, (100, 8), None),
        (0, (0, 0), None),
        (8, (50, 8), Some(WrongLayout)),
        (8, (100, 16), Some(WrongLayout)),
        (8, (0, 0), Some(WrongAllocator)),
        (0, (100, 8), Some(WrongAllocator)),
    ];
    for (align, freed_as, kind) in cases {
        let mut program = Program::guarded();
        program.make(align, true, MAKER);
        program.free(freed_as, true, CULPRIT);
        let expected = Vec::from_iter(kind.map(|kind| (kind, 1, Some(MAKER), Some(CULPRIT))));
        assert_eq!(program.found(), expected, "{align} {freed_as:?}");
    }
}

#[test]
fn a_second_free_counts_once_although_both_allocators_report_it() {
    let mut program = Program::guarded();
    program.make(8, false, MAKER);
    program.free((100, 8), false, FREER);
    program.free((100, 8), false, CULPRIT);
    program.report(GuardReport::Refused { pointer: BLOCK }, CULPRIT);
    assert_eq!(program.found(), [(DoubleFree, 1, Some(MAKER), Some(CULPRIT))]);
    assert_eq!(program.checker.findings.all[0].freed, Some(FREER));
}

#[test]
fn the_ledger_names_the_blocks_that_the_shim_has_not_reported() {
    let mut program = Program::guarded();
    program.count_allocation();
    program.report(GuardReport::Refused { pointer: BLOCK.saturating_add(24) }, FREER);
    program.count_free();
    program.report(GuardReport::Refused { pointer: BLOCK }, CULPRIT);
    program.report(GuardReport::Refused { pointer: BLOCK.saturating_add(4096) }, CULPRIT);
    let expected = [
        (InvalidFree, 1, Some(MAKER), Some(FREER)),
        (DoubleFree, 1, Some(MAKER), Some(CULPRIT)),
        (InvalidFree, 1, None, Some(CULPRIT)),
    ];
    assert_eq!(program.found(), expected);
    assert_eq!(program.checker.findings.all[0].offsets, Some((24, 24)));
}

#[test]
fn damage_that_each_check_finds_again_counts_once_and_names_the_write() {
    let mut program = Program::guarded();
    program.count_allocation();
    program.report(GuardReport::Faulted { address: BLOCK.get() + 100 }, CULPRIT);
    for _ in 0..3 {
        program.make(0, true, RawStack::NONE);
        let damaged = GuardReport::Damaged { pointer: BLOCK, damage: Damage::Overrun, first: 100, last: 101 };
        program.report(damaged, RawStack::NONE);
    }
    assert_eq!(program.found(), [(Overrun, 1, Some(MAKER), Some(CULPRIT))]);
}

#[test]
fn a_fork_may_free_its_parents_block() {
    let mut program = Program::guarded();
    program.make(8, false, MAKER);
    let parent = program.thread;
    program.go_on_as(Process { is_fork: true, ..Process::default() });
    program.free((100, 8), false, FREER);
    program.thread = parent;
    program.free((100, 8), false, FREER);
    assert_eq!(program.found(), []);
}

#[test]
fn blocks_stay_known_when_a_locked_allocator_takes_over() {
    let mut program = Program::guarded();
    program.make(0, true, MAKER);
    let first_entry = Some(program.trace.thread(program.thread).process);
    program.go_on_as(Process { first_entry, ..Process::default() });
    program.free((100, 8), true, CULPRIT);
    assert_eq!(program.found(), [(WrongAllocator, 1, Some(MAKER), Some(CULPRIT))]);
}

#[test]
fn without_the_guard_the_ledger_proves_a_wrong_size_and_a_second_free() {
    let mut program = Program::unguarded();
    program.count_allocation();
    program.report(GuardReport::Suspected { pointer: BLOCK.get(), size: 100 }, FREER);
    assert_eq!(program.found(), []);
    program.report(GuardReport::Suspected { pointer: BLOCK.get(), size: 50 }, FREER);
    program.count_free();
    program.report(GuardReport::Suspected { pointer: BLOCK.get(), size: 100 }, CULPRIT);
    program.count_free();
    program.checker.add_second_frees(&program.ledger);
    assert_eq!(
        program.found(),
        [(WrongLayout, 1, Some(MAKER), Some(FREER)), (DoubleFree, 1, Some(MAKER), Some(CULPRIT))]
    );
}
