//! The tree of stacks as LEB128 numbers.
//!
//! Each stack from 1 on is `2 * frame` if its caller is the stack before it. Otherwise it is
//! `2 * frame + 1`, and then how many stacks lie between its caller and it.

use std::io::{self, BufRead, Write};

use anyhow::{Context, Result, ensure};

use crate::support::tree::Tree;

const DIGIT_BITS: u32 = 7;
const MORE: u8 = 1 << DIGIT_BITS;
/// Enough for twice a `u32`.
const MAX_DIGITS: u32 = 5;

pub fn write(tree: &Tree<1>, out: &mut impl Write) -> io::Result<()> {
    for (previous, (caller, frame)) in (0..).zip(tree.edges()) {
        let between = previous - caller;
        write_number(u64::from(frame) * 2 + u64::from(between > 0), out)?;
        if between > 0 {
            write_number(between.into(), out)?;
        }
    }
    Ok(())
}

pub fn read(reader: impl BufRead) -> Result<Tree<1>> {
    let (mut tree, mut bytes) = (Tree::default(), reader.bytes());
    while let Some(number) = read_number(&mut bytes)? {
        let stack = tree.count() as u64;
        let between = match number % 2 {
            0 => 0,
            _ => read_number(&mut bytes)?.context("the last stack has no caller")?,
        };
        let caller =
            (stack - 1).checked_sub(between).with_context(|| format!("stack {stack} has no caller"))?;
        let frame = u32::try_from(number / 2).with_context(|| format!("no frame {}", number / 2))?;
        ensure!(u64::from(tree.child(caller as u32, frame)) == stack, "stack {stack} is there twice");
    }
    Ok(tree)
}

#[inline]
fn write_number(mut number: u64, out: &mut impl Write) -> io::Result<()> {
    while number >= MORE.into() {
        out.write_all(&[number as u8 | MORE])?;
        number >>= DIGIT_BITS;
    }
    out.write_all(&[number as u8])
}

/// `None` at the end of the bytes.
#[inline]
fn read_number(bytes: &mut impl Iterator<Item = io::Result<u8>>) -> Result<Option<u64>> {
    let mut number = 0;
    for digit in 0..MAX_DIGITS {
        let Some(byte) = bytes.next().transpose()? else {
            ensure!(digit == 0, "the stacks end within a number");
            return Ok(None);
        };
        number |= u64::from(byte & !MORE) << (digit * DIGIT_BITS);
        if byte < MORE {
            return Ok(Some(number));
        }
    }
    anyhow::bail!("a number in the stacks is too large")
}
