use proptest::prelude::*;

use super::read;
use crate::collect::event::Event;

const SAMPLE: &str = include_str!("../../../../tests/fixtures/perf-script/no-inline.txt");

fn events(text: &[u8]) -> Option<(Vec<Event>, crate::collect::event::Trace)> {
    let mut events = Vec::new();
    let trace = read(&mut &*text, &[], None, &mut events).ok()?;
    Some((events, trace))
}

/// One numbered `alloc` hit without a call graph.
fn hit(tid: u64, in_thread: u64, in_process: u64) -> String {
    let sequence = in_process << 32 | in_thread;
    format!(
        "t {tid} 1.5: sdt_LockedAllocator:alloc: (55) arg1={in_process} arg2=8 arg3=7 arg4=0 arg5={sequence} arg6=0\n"
    )
}

#[test]
fn a_first_event_that_comes_late_is_no_restart() {
    let text: String = (2..3000)
        .map(|number| hit(1, number - 1, number))
        .chain([hit(2, 1, 1), hit(1, 2999, 3000)])
        .collect();
    assert_eq!(events(text.as_bytes()).unwrap().1.lost_events, Some(0));
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn text_cut_anywhere_gives_its_whole_events_or_says_so(end in 0..SAMPLE.len()) {
        let (all, _) = events(SAMPLE.as_bytes()).unwrap();
        let text = &SAMPLE[..end];
        let (kept, is_damaged) = events(text.as_bytes()).map_or((Vec::new(), true), |(kept, trace)| (kept, trace.is_damaged));
        let whole = text.matches("\n\n").count();
        prop_assert_eq!(&kept[..whole], &all[..whole]);
        let is_between_events = text.trim_end().ends_with("libc.so.6)") && text.trim_end().lines().last().unwrap().contains("clone3");
        prop_assert!(is_damaged && (kept.len() == whole || kept.len() == 1 && whole == 0) || is_between_events || kept.len() == whole + 1 && text.lines().last().unwrap().contains("clone3"));
    }

    #[test]
    fn damaged_text_never_panics(edits in proptest::collection::vec((0..8000_usize, any::<u8>()), 1..40)) {
        let mut text = SAMPLE.as_bytes()[..8000].to_vec();
        edits.into_iter().for_each(|(at, byte)| text[at] = byte);
        prop_assert!(events(&text).is_none_or(|(events, _)| events.len() <= 4));
    }

    #[test]
    fn kept_plus_lost_is_the_total(fates in proptest::collection::vec((1..4_u64, 0..3_usize), 1..60)) {
        let (mut text, mut counts) = (String::new(), [0; 4]);
        // Only a later event can show a loss, so the last one arrives.
        for (number, &(tid, copies)) in (1..).zip(fates.iter().chain(&[(1, 1)])) {
            counts[tid as usize] += 1;
            text += &hit(tid, counts[tid as usize], number).repeat(copies);
        }
        let with = |copies| fates.iter().filter(|fate| fate.1 == copies).count();
        let (kept, trace) = events(text.as_bytes()).unwrap();
        prop_assert_eq!((kept.len(), trace.lost_events), (fates.len() + 1 - with(0), Some(with(0) as u64)));
        prop_assert_eq!(trace.threads.iter().map(|thread| thread.duplicate_events).sum::<u64>(), with(2) as u64);
    }
}
