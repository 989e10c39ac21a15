//! Streams made here, for the cases that a real perf does not produce at will.

use perf_event_open_sys::bindings as abi;
use proptest::prelude::*;

use super::framing::kind;
use super::*;
use crate::collect::event::Event;

const PID: u64 = 7 << 32 | 7;

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [&bytes_of(&[u64::from(kind) | (8 + body.len() as u64) << 48])[..], body].concat()
}

/// A stream's start, with the one event `alloc`.
fn start() -> Vec<u8> {
    start_with(0)
}

fn start_with(more_fields: u32) -> Vec<u8> {
    let fields = more_fields | abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_RAW;
    let attr = bytes_of(&[64 << 32 | u64::from(abi::PERF_TYPE_TRACEPOINT), 0, 1, fields.into(), 0, 0, 0, 0]);
    let name = b"sdt_LockedAllocator:alloc\0\0\0\0\0\0\0";
    let names =
        [&bytes_of(&[feature::EVENT_DESC, 64 << 32 | 1])[..], &attr, &bytes_of(&[32 << 32]), name].concat();
    let tracing_data = [record(kind::TRACING_DATA, &bytes_of(&[16])), vec![0xff; 16]].concat();
    let records = [record(kind::ATTR, &attr), record(kind::FEATURE, &names), tracing_data];
    [MAGIC, &bytes_of(&[STREAM_HEADER_BYTES]), &records.concat()].concat()
}

/// The `number`th allocation, which is of `number` bytes.
fn allocation(number: u64) -> Vec<u8> {
    let raw = bytes_of(&[0, 0, number << 4, number, 7, 0, number << 32 | number, 0]);
    record(
        kind::SAMPLE,
        &[&bytes_of(&[PID, 100 + number])[..], &68_u32.to_le_bytes(), &raw, &[0; 4]].concat(),
    )
}

fn round(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|&number| allocation(number)).chain(record(kind::FINISHED_ROUND, &[])).collect()
}

fn compressed(records: &[u8], piece_bytes: usize) -> Vec<u8> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(records.len()));
    zstd_safe::compress(&mut packed, records, 1).unwrap();
    packed.chunks(piece_bytes).flat_map(|piece| record(kind::COMPRESSED, piece)).collect()
}

#[test]
fn arguments_start_where_the_events_format_says() {
    let format = b"\tfield:unsigned long __probe_ip;\toffset:16;\tsize:8;\tsigned:0;\n";
    let tracing_data = [&record(kind::TRACING_DATA, &bytes_of(&[format.len() as u64]))[..], format].concat();
    let raw = bytes_of(&[0, 0, 0, 16, 24, 7, 0, 1 << 32 | 1, 0]);
    let sample =
        record(kind::SAMPLE, &[&bytes_of(&[PID, 100])[..], &76_u32.to_le_bytes(), &raw, &[0; 4]].concat());
    let (trace, sizes) = read_bytes(&[start(), tracing_data, sample, round(&[])].concat()).unwrap();
    assert_eq!((sizes, trace.is_complete()), (vec![24], Some(true)));
}

fn read_bytes(mut bytes: &[u8]) -> Result<(Trace, Vec<u64>)> {
    let mut events: Vec<Event> = Vec::new();
    let trace = read(&mut bytes, Options::default(), &mut events)?;
    Ok((trace, events.iter().map(|event| event.op.size().unwrap_or_default()).collect()))
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let error = format!("{:#}", read_bytes(bytes).unwrap_err());
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_loss_that_perf_reports_twice_counts_once() {
    let lost = [record(kind::LOST, &bytes_of(&[0, 2])), record(kind::LOST_SAMPLES, &bytes_of(&[5]))].concat();
    let (trace, _) = read_bytes(&[start(), round(&[1, 4]), lost].concat()).unwrap();
    assert_eq!(trace.lost_events, Some(5));
}

#[test]
fn bombs_and_huge_sizes_are_refused() {
    let with = |rest: Vec<u8>| [start(), rest].concat();
    assert_refused(&with(compressed(&vec![0; 8 << 20], 1000)), "damaged");
    assert_refused(&with(compressed(&allocation(1).repeat(100_000), 1000)), "unpacks to more");
    let large = record(kind::SAMPLE, &[0; 65_000]);
    assert_refused(&with(compressed(&large.repeat(100), 1000).repeat(10_000)), "unpacks to more");
    assert_refused(&with(record(kind::AUXTRACE, &bytes_of(&[u64::MAX]))), "above the limit");
    let file_header = [104, 144, 104, u64::MAX - 200, 104, 0, 0, 0, 0, 0, 0, 0];
    assert_refused(&[MAGIC, &bytes_of(&file_header)].concat(), "cut off or damaged");
    assert_refused(&[BIG_ENDIAN_MAGIC, &[0; 8]].concat(), "little-endian");
}

#[test]
fn deferred_call_chains_are_refused_by_name() {
    let with_chain = |chain: [u64; 3]| {
        let rest = &allocation(1)[24..];
        let sample = record(kind::SAMPLE, &[&bytes_of(&[PID, 101, 3])[..], &bytes_of(&chain), rest].concat());
        [start_with(abi::PERF_SAMPLE_CALLCHAIN), sample, round(&[])].concat()
    };
    let (user, deferred) = (-512_i64 as u64, -640_i64 as u64);
    assert_refused(&with_chain([-128_i64 as u64, deferred, 77]), "deferred call chains");
    assert_eq!(read_bytes(&with_chain([user, 0x1000, deferred])).unwrap().1, [1]);
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn two_rounds_come_out_in_order_however_they_are_compressed(
        numbers in Just(Vec::from_iter(1..=30_u64)).prop_shuffle(),
        piece_bytes in proptest::option::of(1..200_usize),
    ) {
        let records = [round(&numbers[..12]), round(&numbers[12..])].concat();
        let records = piece_bytes.map_or(records.clone(), |piece_bytes| compressed(&records, piece_bytes));
        let (trace, sizes) = read_bytes(&[start(), records].concat()).unwrap();
        prop_assert_eq!(sizes, Vec::from_iter(1..=30));
        prop_assert_eq!((trace.lost_events, trace.is_damaged), (Some(0), false));
    }

    #[test]
    fn a_stream_cut_anywhere_keeps_its_whole_samples_and_is_marked(cut in any::<proptest::sample::Index>()) {
        let records = round(&[1, 2, 3, 4, 5]);
        let cut = cut.index(records.len());
        let whole = (cut / allocation(1).len()) as u64;
        match read_bytes(&[&start(), &records[..cut]].concat()) {
            Ok((trace, sizes)) => prop_assert!(trace.is_damaged && sizes == Vec::from_iter(1..=whole)),
            Err(_) => prop_assert_eq!(whole, 0),
        }
    }

    #[test]
    fn changed_bytes_never_make_more_events(changes in proptest::collection::vec(any::<(proptest::sample::Index, u8)>(), 1..6)) {
        let mut bytes = [start(), round(&[1, 2, 3])].concat();
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        prop_assert!(read_bytes(&bytes).map_or(0, |(_, sizes)| sizes.len()) <= 3);
    }
}
