//! The shim's decoder of x86-64 instructions, against objdump's.

#![cfg(target_arch = "x86_64")]

#[path = "../../../../probe-alloc/shim/patch/decode.rs"]
mod decode;
#[allow(dead_code, reason = "only the moving of code is tested here")]
#[path = "../../../../probe-alloc/shim/patch/x86_64.rs"]
mod x86_64;

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{Run, has_program};

#[test]
fn lengths_and_targets_are_objdumps_throughout_libc() {
    if !has_program("objdump") || !has_program("cc") {
        return;
    }
    let libc = Command::new("cc").arg("-print-file-name=libc.so.6").run().exits(0).stdout;
    let listing =
        Command::new("objdump").args(["-d", "-j.text", "--insn-width=16", libc.trim()]).run().exits(0);
    let (mut agreed, mut refused) = (0, 0);
    for line in listing.stdout.lines() {
        let [address, bytes, text] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        let address = isize::from_str_radix(address.trim().trim_end_matches(':'), 16).unwrap();
        let bytes: Vec<u8> = bytes.split_whitespace().map(|it| u8::from_str_radix(it, 16).unwrap()).collect();
        let padded = [&bytes[..], &[0; 16]].concat();
        // objdump joins `fwait` to the instruction after it.
        let Some(instruction) = decode::first(&padded).filter(|_| bytes[0] != 0x9b) else {
            refused += 1;
            continue;
        };
        assert_eq!(instruction.bytes, bytes, "{line}");
        match instruction.offset().map(|offset| address + bytes.len() as isize + offset) {
            Some(target) => assert!(text.contains(&format!(" {target:x} <")), "{target:x} in {line}"),
            None => assert!(!text.contains(" <"), "{line}"),
        }
        agreed += 1;
    }
    assert!(agreed > 100_000 && refused < agreed / 1000, "{agreed} and {refused}");
}

#[test]
fn a_start_is_moved_only_where_that_is_safe() {
    const FROM: usize = 0x2000;
    const TO: usize = 0x1000;
    let moved = |code: &[u8], size| x86_64::move_start(code, size, FROM, TO);
    // test rdi, rdi; je +1; nop; ret: the short branch becomes a long one to 0x2006, then back to 0x2005.
    let code = moved(&[0x48, 0x85, 0xff, 0x74, 0x01, 0x90, 0xc3], 7).unwrap();
    assert_eq!(code[..14], [0x48, 0x85, 0xff, 0x0f, 0x84, 0xfd, 0x0f, 0, 0, 0xe9, 0xf7, 0x0f, 0, 0]);
    // A lone `ret` needs padding after it, and not another function.
    assert!(moved(&[0xc3, 0xcc, 0xcc, 0xcc, 0xcc], 1).is_some());
    assert!(moved(&[0xc3, 0x55, 0x48, 0x89, 0xe5], 1).is_none());
    // push rbx; dec rdi; nop; jne to the `dec`, which the jump would overwrite.
    assert!(moved(&[0x53, 0x48, 0xff, 0xcf, 0x90, 0x75, 0xfa, 0xc3], 8).is_none());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_bytes_are_decoded_alike_whatever_follows(code in prop::collection::vec(any::<u8>(), 0..20)) {
        if let Some(instruction) = decode::first(&code) {
            prop_assert_eq!(decode::first(instruction.bytes).map(|it| it.relative), Some(instruction.relative));
        }
        x86_64::move_start(&code, code.len(), 0x2000, 0x1000);
    }
}
