use proptest::prelude::*;

use super::*;
use crate::collect::event::Event;

/// The `number`th allocation of thread 7, which is of `number` bytes.
fn allocation(number: u64) -> String {
    format!(
        "alloc-flame: alloc {:x} 7 {:x} {number:x} 7 0 {:x} 0 ;",
        100 + number,
        number << 4,
        number << 32 | number
    )
}

fn read_text(text: &str) -> Result<(Trace, Vec<Event>)> {
    let mut events = Vec::new();
    Ok((read(&mut text.as_bytes(), &mut events)?, events))
}

#[test]
fn the_final_count_shows_lost_lines_and_its_absence_a_cut() {
    let lines = format!("Attaching 8 probes...\n{}\nLost 1 events\n{}\n", allocation(1), allocation(3));
    let (trace, _) = read_text(&format!("{lines}\n@alloc_flame_operations: 5\n")).unwrap();
    assert_eq!((trace.lost_events, trace.is_damaged), (Some(3), false));
    let (trace, events) = read_text(&format!("{lines}{}", &allocation(4)[..40])).unwrap();
    assert_eq!((events.len(), trace.is_damaged), (2, true));
}

#[test]
fn lost_descriptions_show_without_bpftraces_own_message() {
    for ending in ["@alloc_flame_descriptions: 2", "WARNING: Total lost event count: 2"] {
        let (trace, _) =
            read_text(&format!("{}\n{ending}\n@alloc_flame_operations: 1\n", allocation(1))).unwrap();
        assert_eq!(trace.is_complete(), Some(false), "{ending}");
    }
}

#[test]
fn text_without_hits_is_refused() {
    assert!(read_text("Attaching 8 probes...\n").unwrap_err().to_string().contains("no allocation"));
    let endless = &mut std::io::BufReader::new(std::io::repeat(b'x'));
    assert!(read(endless, &mut Vec::new()).is_err());
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn lines_in_any_order_among_other_output_give_the_events_in_order(
        numbers in Just(Vec::from_iter(1..=20_u64)).prop_shuffle(),
        stray in "[ -~]{0,12}(\n\n)?",
        newline in "\r?\n",
    ) {
        let lines: String = numbers.iter().map(|&number| format!("{stray}{}{newline}", allocation(number))).collect();
        let text = format!("{lines}@alloc_flame_operations: 20{newline}");
        prop_assert!(is_format_of(text.as_bytes()));
        let (trace, events) = read_text(&text).unwrap();
        prop_assert!(events.iter().map(|event| event.op.size()).eq((1..=20).map(Some)));
        prop_assert_eq!((trace.lost_events, trace.is_damaged), (Some(0), false));
    }
}
