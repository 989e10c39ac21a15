//! What a probe's six arguments mean. `docs/probes.md` has the table.

use std::num::NonZeroU64;

use super::kind::{Call, Probe};
use crate::collect::event::{Address, Block, Op, RawStack, Release};
use crate::collect::source::wire::description::{Description, Sequence};

/// A probe's raw arguments. Any that were not recorded are 0, which the functions below return as `None`.
pub type Arguments = [u64; 6];

pub fn sequence([.., sequence, _]: Arguments) -> Option<Sequence> {
    Sequence::decode(sequence)
}

/// Trusts a word only if there is a sequence number. Another crate's probes have our names but other
/// arguments.
fn of_ours(arguments: Arguments, word: u64) -> Option<u64> {
    sequence(arguments).and(NonZeroU64::new(word)).map(NonZeroU64::get)
}

pub fn pid(probe: Probe, arguments @ [_, _, third, .., sixth]: Arguments) -> Option<u32> {
    match probe.call() {
        Some(Call::Alloc | Call::Free) => of_ours(arguments, third)?.try_into().ok(),
        Some(Call::Realloc) => None,
        None => of_ours(arguments, sixth)?.try_into().ok(),
    }
}

pub fn build_id(call: Call, arguments @ [_, _, _, fourth, ..]: Arguments) -> Option<u64> {
    of_ours(arguments, fourth).filter(|_| call != Call::Realloc)
}

pub fn stack_id([.., stack]: Arguments) -> Option<u64> {
    NonZeroU64::new(stack).map(NonZeroU64::get)
}

pub fn description(probe: Probe, [kind, first, second, third, ..]: Arguments) -> Option<Description> {
    Description::decode(kind.try_into().ok().filter(|_| probe.call().is_none())?, [first, second, third])
}

pub fn release(call: Call, [pointer, size, old, old_size, ..]: Arguments) -> Option<Release> {
    match call {
        Call::Alloc => None,
        Call::Free => Block::at(pointer, size).map(|block| Release { block, new_size: 0, is_rounded: false }),
        Call::Realloc => Block::at(old, old_size).filter(|_| pointer != 0).map(|block| Release {
            block,
            new_size: size,
            is_rounded: false,
        }),
    }
}

pub fn operation(call: Call, stack: RawStack, [pointer, size, old, old_size, ..]: Arguments) -> Op {
    let block = Block::at(pointer, size);
    match call {
        Call::Alloc => Op::Alloc { stack, block },
        Call::Free => Op::Free { stack, address: Address::new(pointer) },
        Call::Realloc => {
            Op::Realloc { stack, block, old: Address::new(old), old_size: NonZeroU64::new(old_size) }
        }
    }
}
