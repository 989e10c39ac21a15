//! A damaged recording can hold any changes to mappings. `tests/cli/mappings.rs` checks real ones.

use proptest::prelude::*;

use crate::collect::event::mapping::{Change, Mapping};
use crate::collect::event::{Op, ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{AccountId, Ledger};

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn any_changes_leave_the_accounts_equal_to_the_table(
        steps in proptest::collection::vec((0..Change::ALL.len(), 1..40_u64, 0..20_u64, 0..3_u32), 0..200),
        first_address in prop_oneof![Just(0), Just(u64::MAX - 60)],
    ) {
        let (mut ledger, process) = (Ledger::default(), ProcessId(0));
        let ends_of_moves = std::iter::repeat_n((Change::Moved, 1, 0, 0), steps.len());
        let steps = steps.into_iter().map(|(change, start, length, stack)| (Change::ALL[change], start, length, stack));
        for (change, start, length, stack) in steps.chain(ends_of_moves) {
            let mapping = Mapping::new(change, first_address + start..first_address + start + length);
            let op = Op::Mapping { stack: RawStack(stack), mapping };
            ledger.apply(ThreadId(0), process, &[op], &mut |_| (AccountId(1), Default::default()));
        }
        let held = Vec::from_iter(ledger.mapped_by(process));
        let blocks = std::collections::BTreeSet::from_iter(held.iter().map(|block| block.born));
        let statements = ledger.finish(|_| None).by_account;
        let sites = || statements.iter().flat_map(|statement| &statement.sites);
        prop_assert_eq!(sites().map(|site| site.leaked).sum::<u64>(), held.iter().map(|block| block.bytes).sum::<u64>());
        prop_assert_eq!(sites().map(|site| site.leaked_blocks).sum::<u64>(), blocks.len() as u64);
        prop_assert!(sites().all(|site| site.calls() == 0 && site.frees == 0));
    }
}
