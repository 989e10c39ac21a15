#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| alloc_flame::fuzz::ebpf_records(bytes));
