//! The line that starts a sample. Its fields come in a fixed order, and any may be left out:
//!
//! ```text
//! tests::parse_in  9199/9203 [000]  931.110713:     1  sdt_LockedAllocator:alloc: (55f3) arg1=94 ..
//! comm             pid/tid   cpu    time        period  event                      rest
//! ```
//!
//! The comm may hold spaces, digits and colons, so the line is read outwards from its event.

use crate::collect::source::probe::{Arguments, Probe};

/// perf pads a period to this many columns, and a thread id to fewer.
const PERIOD_COLUMNS: usize = 10;
const MAX_COMM_BYTES: usize = 16;
const NANOSECOND_DIGITS: usize = 9;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    pub comm: Option<&'a str>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// The time, but only if it was printed to the nanosecond.
    pub nanoseconds: Option<u64>,
    /// The event's name, which is empty if it was not printed.
    pub event: &'a str,
    pub rest: &'a str,
    /// The line has enough fields that ordinary text is unlikely to be mistaken for it.
    pub is_certain: bool,
}

fn is_digits(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn time(word: &str) -> Option<(&str, &str)> {
    word.strip_suffix(':')?
        .split_once('.')
        .filter(|(seconds, fraction)| is_digits(seconds) && is_digits(fraction))
}

fn is_cpu(word: &str) -> bool {
    word.strip_prefix('[')
        .and_then(|word| word.strip_suffix(']'))
        .is_some_and(|cpu| is_digits(cpu) || cpu == "-01")
}

fn is_ids(word: &str) -> bool {
    word.splitn(2, '/').all(|id| is_digits(id) || id == "-1")
}

/// Whether the word consists of the letters that `-F misc` prints.
fn is_mode(word: &str) -> bool {
    (1..=3).contains(&word.len()) && word.bytes().all(|byte| b"KUHGgMESp".contains(&byte))
}

/// Each word with its offset.
fn words(line: &str) -> impl Iterator<Item = (usize, &str)> {
    line.split_ascii_whitespace().map(move |word| (word.as_ptr() as usize - line.as_ptr() as usize, word))
}

/// Splits off the last word if `is_field` accepts it.
fn pop<'a>(text: &mut &'a str, is_field: impl Fn(&str) -> bool) -> Option<&'a str> {
    let trimmed = text.trim_ascii_end();
    let (before, word) = trimmed.split_at(trimmed.rfind([' ', '\t']).map_or(0, |space| space + 1));
    is_field(word).then(|| {
        *text = before;
        word
    })
}

pub fn parse(line: &str) -> Header<'_> {
    let mut follows_field = false;
    let (mut certain, mut likely, mut last_field_end) = (None, None, None);
    for (start, word) in words(line) {
        let is_event = word.ends_with(':') && !word.ends_with("::") && time(word).is_none();
        if word.starts_with("PERF_RECORD_")
            || is_event && (follows_field || Probe::from_event(word).is_some())
        {
            certain = Some((start, word));
            break;
        }
        if is_event {
            likely = Some((start, word));
        }
        follows_field =
            is_ids(word) || is_cpu(word) || time(word).is_some() || follows_field && is_mode(word);
        if time(word).is_some() {
            last_field_end = Some(start + word.len());
        }
    }
    let unnamed = last_field_end.map(|end| (end, ""));
    let (start, event) =
        certain.or(unnamed).or(likely.filter(|_| !follows_field)).unwrap_or((line.len(), ""));

    let mut before = &line[..start];
    let mut without_period = before;
    if let Some(period) = pop(&mut without_period, is_digits) {
        let padding = without_period.len() - without_period.trim_ascii_end().len();
        let follows_later_field =
            pop(&mut { without_period }, |word| time(word).is_some() || is_cpu(word)).is_some();
        if follows_later_field || padding + period.len() >= PERIOD_COLUMNS {
            before = without_period;
        }
    }
    let time = pop(&mut before, |word| time(word).is_some()).and_then(time);
    let mut without_mode = before;
    if pop(&mut without_mode, is_mode).is_some()
        && pop(&mut { without_mode }, |word| is_cpu(word) || is_ids(word)).is_some()
    {
        before = without_mode;
    }
    let cpu = pop(&mut before, is_cpu);
    let ids = pop(&mut before, is_ids).unwrap_or_default();
    let (pid, tid) = ids.split_once('/').unwrap_or(("", ids));
    Header {
        comm: Some(before.trim_ascii()).filter(|comm| !comm.is_empty()),
        pid: pid.parse().ok(),
        tid: tid.parse().ok(),
        nanoseconds: time.filter(|(_, fraction)| fraction.len() == NANOSECOND_DIGITS).and_then(
            |(seconds, fraction)| {
                seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(fraction.parse().ok()?)
            },
        ),
        event: event.trim_end_matches(':'),
        rest: line[start + event.len()..].trim_ascii(),
        is_certain: time.is_some()
            || cpu.is_some()
            || certain.is_some() && before.trim_ascii().len() <= MAX_COMM_BYTES,
    }
}

pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok().or_else(|| text.parse::<i64>().ok().map(|signed| signed as u64)),
    }
}

/// Parses `(55f3) arg1=94 arg2=8 ..`. Returns the arguments, if there are at least two, and the remaining
/// text.
pub fn arguments(mut rest: &str) -> (Option<Arguments>, &str) {
    let (mut arguments, mut count) = ([0; 6], 0);
    if rest.starts_with('(') {
        rest = rest.split_once(')').map_or("", |(_, after)| after);
    }
    loop {
        rest = rest.trim_ascii_start();
        let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
        let Some(value) = word.split_once('=').and_then(|(_, value)| number(value)) else { break };
        if let Some(argument) = arguments.get_mut(count) {
            *argument = value;
        }
        (rest, count) = (after, count + 1);
    }
    ((count >= 2).then_some(arguments), rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn every_selection_of_fields_reads_back(
            comm in proptest::option::of("[a-z][a-z0-9:_ ]{0,13}[a-z0-9:]"),
            pid in proptest::option::of(1..4_000_000_u32),
            tid in 1..4_000_000_u32,
            shown in any::<[bool; 4]>(),
        ) {
            // A comm such as `a 1 b:` is itself a header.
            prop_assume!(comm.as_ref().is_none_or(|comm| parse(comm).tid.is_none() || parse(comm).event.is_empty()));
            let mut line = comm.as_ref().map_or(String::new(), |comm| format!("{comm} "));
            line += &pid.map_or_else(|| format!("{tid:5} "), |pid| format!("{pid:5}/{tid:<5} "));
            let fields = ["[003] ", "U     ", "  931.000000007: ", "         1 "];
            line.extend(fields.into_iter().zip(shown).filter_map(|(field, shown)| shown.then_some(field)));
            line += "sdt_LockedAllocator:alloc: (55f3) arg1=1";

            let header = parse(&line);
            prop_assert_eq!((header.comm, header.pid, header.tid), (comm.as_deref(), pid, Some(tid)));
            prop_assert_eq!(header.nanoseconds, shown[2].then_some(931_000_000_007));
            prop_assert_eq!((header.event, header.rest), ("sdt_LockedAllocator:alloc", "(55f3) arg1=1"));
        }
    }

    #[test]
    fn arguments_are_decimal_or_hex_and_end_where_the_address_starts() {
        assert_eq!(
            arguments("(55f3) arg1=0x10 arg2=8  55f3 alloc"),
            (Some([16, 8, 0, 0, 0, 0]), "55f3 alloc")
        );
        assert_eq!(arguments("(55f3)"), (None, ""));
    }
}
