//! Finds a binary's USDT probes in its `.note.stapsdt` section, whose format SystemTap defined.

use std::num::NonZeroU64;

use object::{Object, ObjectSection};

use super::Elf;
use crate::support::arch::instructions::{NOP_WINDOW_BYTES, starts_with_nop};

const NT_STAPSDT: u32 = 3;

/// A probe's note, with addresses as the linker wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    address: u64,
    /// Where the linker put `.stapsdt.base`.
    base: Option<NonZeroU64>,
    semaphore: Option<NonZeroU64>,
    provider: String,
    name: String,
    arguments: String,
}

/// One place where a probe fires.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeSite {
    pub provider: String,
    pub name: String,
    pub file_offset: u64,
    pub address: u64,
    /// The file offset of the probe's semaphore. A tracer must give it to the kernel, or the probe never
    /// fires.
    pub semaphore_offset: Option<u64>,
    /// The size and location of each argument, such as `8@%rdi`.
    pub arguments: Vec<String>,
}

/// Parses the notes of a section, and stops at the first damaged one.
pub fn parse(mut section: &[u8]) -> Vec<Note> {
    let mut notes = Vec::new();
    while let Some((kind, owner, contents)) = next_note(&mut section) {
        notes.extend(parse_contents(contents).filter(|_| kind == NT_STAPSDT && owner == b"stapsdt\0"));
    }
    notes
}

fn next_note<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8], &'a [u8])> {
    let mut word = || rest.split_off(..4)?.try_into().ok().map(u32::from_le_bytes);
    let (owner_length, contents_length, kind) = (word()? as usize, word()? as usize, word()?);
    let owner = rest.split_off(..owner_length.next_multiple_of(4))?.get(..owner_length)?;
    let contents = rest.split_off(..contents_length.next_multiple_of(4))?.get(..contents_length)?;
    Some((kind, owner, contents))
}

fn parse_contents(mut contents: &[u8]) -> Option<Note> {
    let mut word = || contents.split_off(..8)?.try_into().ok().map(u64::from_le_bytes);
    let (address, base, semaphore) = (word()?, word()?, word()?);
    let mut texts = contents.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
    Some(Note {
        address,
        base: NonZeroU64::new(base),
        semaphore: NonZeroU64::new(semaphore),
        provider: texts.next()?,
        name: texts.next()?,
        arguments: texts.next()?,
    })
}

impl Elf {
    /// Every probe site, sorted. Offsets come from the segment that holds each address: going by
    /// `.stapsdt.base`, as `perf probe` does, is a page off in most binaries that lld links.
    pub fn probe_sites(&self) -> Vec<ProbeSite> {
        let base = self.object().and_then(|file| Some(file.section_by_name(".stapsdt.base")?.address()));
        let site = |note: Note| {
            // Prelinking moves the sections and leaves the notes as they were.
            let shift = base.zip(note.base).map_or(0, |(now, linked)| now.wrapping_sub(linked.get()));
            let address = note.address.wrapping_add(shift);
            // If the linker dropped a probe's code, its note stays behind and points at something else.
            let is_nop = self.read(address, NOP_WINDOW_BYTES).is_some_and(starts_with_nop);
            (self.is_code(address) && is_nop).then_some(())?;
            Some(ProbeSite {
                provider: note.provider,
                name: note.name,
                file_offset: self.file_offset(address)?,
                address,
                semaphore_offset: note
                    .semaphore
                    .and_then(|at| self.file_offset(at.get().wrapping_add(shift))),
                arguments: note.arguments.split_whitespace().map(str::to_owned).collect(),
            })
        };
        let mut sites: Vec<_> =
            parse(self.section(".note.stapsdt").unwrap_or_default()).into_iter().filter_map(site).collect();
        sites.sort();
        sites.dedup();
        sites
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encode(note: &Note) -> Vec<u8> {
        let [base, semaphore] = [note.base, note.semaphore].map(|address| address.map_or(0, NonZeroU64::get));
        let mut contents = [note.address, base, semaphore].map(u64::to_le_bytes).concat();
        contents.extend(format!("{}\0{}\0{}\0", note.provider, note.name, note.arguments).bytes());
        let mut bytes = [8, contents.len() as u32, NT_STAPSDT].map(u32::to_le_bytes).concat();
        bytes.extend(b"stapsdt\0".iter().chain(&contents));
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn a_section_cut_anywhere_gives_the_notes_before_the_cut(
            fields in proptest::collection::vec((any::<[u64; 3]>(), "[a-zA-Z]{1,9}", "[a-z_]{1,9}", "(8@%rdi ){0,3}"), 1..5),
            cut in any::<proptest::sample::Index>(),
        ) {
            let notes: Vec<Note> = fields
                .into_iter()
                .map(|([address, base, semaphore], provider, name, arguments)| {
                    let [base, semaphore] = [base, semaphore].map(NonZeroU64::new);
                    Note { address, base, semaphore, provider, name, arguments }
                })
                .collect();
            let section: Vec<u8> = notes.iter().flat_map(encode).collect();
            let cut = cut.index(section.len() + 1);
            let whole = (0..=notes.len()).rfind(|&count| notes[..count].iter().flat_map(encode).count() <= cut).unwrap();
            prop_assert_eq!(&parse(&section[..cut])[..], &notes[..whole]);
        }
    }
}
