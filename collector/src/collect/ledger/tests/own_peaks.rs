//! The peak of each part of an account, against a model that adds up the live blocks at every step.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::collect::event::{Address, Block, Call, NumberedStack, Op, ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{AccountId, Kind, Ledger};
use crate::profile::Part;

fn kind(stack: u32) -> Kind {
    Kind { is_library: stack & 1 != 0, is_once: stack & 2 != 0 }
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn each_site_has_what_it_held_at_each_parts_peak(
        steps in proptest::collection::vec((0..8_u32, 1..12_u64, 1..100_u64, 0..3), 0..600),
    ) {
        let mut ledger = Ledger::default();
        ledger.follow_own_peaks();
        let owner = &mut |stack: RawStack| (AccountId(1), kind(stack.0));
        let (mut live, mut peaks) = (BTreeMap::new(), [(0, [0; 8]); 3]);
        for (number, pointer, size, choice) in steps {
            let (stack, address) = (NumberedStack { stack: RawStack(number), number }, Address::new(pointer).unwrap());
            let (block, was_live) = (Block { address, size }, live.remove(&pointer).is_some());
            let call = match (was_live, choice) {
                (true, 0) => None,
                (true, _) => Some(Call::Free { address }),
                (false, 0) => Some(Call::AllocAndFree { stack, block }),
                (false, _) => Some(Call::Alloc { stack, block }),
            };
            match call {
                Some(call) => ledger.apply_calls(ThreadId(0), ProcessId(0), &mut std::iter::once(call), owner),
                None => ledger.apply(ThreadId(0), ProcessId(0), &[Op::realloc_end(stack.stack, Some(block), address, None)], owner),
            }
            if !matches!(call, Some(Call::Free { .. })) {
                live.insert(pointer, (number, size));
            }
            for (part, peak) in Part::ALL.into_iter().zip(&mut peaks) {
                let mut held = [0; 8];
                let own = live.values().filter(|it| part.has(kind(it.0).is_library, kind(it.0).is_once));
                own.for_each(|&(stack, size)| held[stack as usize] += size);
                if held.iter().sum::<u64>() > peak.0 {
                    *peak = (held.iter().sum(), held);
                }
            }
            if matches!(call, Some(Call::AllocAndFree { .. })) {
                live.remove(&pointer);
            }
        }
        for statement in ledger.finish(|_| None).by_account {
            for (site, place) in statement.sites.iter().zip(&statement.places) {
                prop_assert_eq!(site.own_peaks, peaks.map(|(_, held)| held[place.stack.0 as usize]));
            }
        }
    }
}
