//! A process's memory: its mappings, its bytes, and which of its pages were touched.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Pid;
use super::paths::entry;

/// One entry of `/proc/PID/smaps`. One of `/proc/PID/maps` has only the fields up to the name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The permissions, such as `rw-p`.
    pub access: String,
    pub file_offset: u64,
    pub inode: u64,
    /// A path, a name such as `[heap]`, or nothing.
    pub name: String,
    /// At least one of its pages is resident or in swap.
    pub has_pages: bool,
    /// At least one of its pages was accessed since [`Touches::clear`].
    pub was_touched: bool,
    /// The resident bytes that no file backs.
    pub anonymous_bytes: u64,
    /// The `VmFlags` field, such as `rd wr nr`.
    flags: String,
}

impl Mapping {
    fn from_heading(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            access: fields.next()?.to_owned(),
            file_offset: hex(fields.next()?)?,
            inode: fields.nth(1).and_then(|it| it.parse().ok()).unwrap_or(0),
            name: fields.next().unwrap_or_default().trim().to_owned(),
            ..Self::default()
        })
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.split_whitespace().any(|it| it == flag)
    }
}

/// Parses the mappings that start below `end`. Stopping there spares the kernel a walk over the others'
/// pages.
fn read_mappings(smaps: impl Read, end: u64) -> io::Result<Vec<Mapping>> {
    let (mut reader, mut bytes) = (BufReader::with_capacity(4096, smaps), Vec::new());
    let mut mappings: Vec<Mapping> = Vec::new();
    loop {
        bytes.clear();
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            return Ok(mappings);
        }
        let value = |name: &[u8]| bytes.strip_prefix(name).map(<[u8]>::trim_ascii);
        let is_some = |name| value(name).is_some_and(|amount| !amount.starts_with(b"0"));
        match mappings.last_mut() {
            Some(last) if bytes[0].is_ascii_uppercase() => {
                last.has_pages |= is_some(b"Rss:") || is_some(b"Swap:");
                last.was_touched |= is_some(b"Referenced:");
                let kib = value(b"Anonymous:")
                    .and_then(|it| str::from_utf8(it.strip_suffix(b" kB")?).ok()?.parse().ok());
                last.anonymous_bytes = kib.map_or(last.anonymous_bytes, |kib: u64| kib.saturating_mul(1024));
                last.flags.extend(value(b"VmFlags:").map(String::from_utf8_lossy));
            }
            _ => match Mapping::from_heading(&String::from_utf8_lossy(&bytes)) {
                Some(mapping) if mapping.addresses.start >= end => return Ok(mappings),
                mapping => mappings.extend(mapping),
            },
        }
    }
}

/// The process's mappings, without the figures that take a walk over its pages.
pub fn maps(process: Pid) -> io::Result<Vec<Mapping>> {
    read_mappings(File::open(entry(process, "maps"))?, u64::MAX)
}

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// Open handles to a process's memory. After an `exec` they still refer to the old program's address space.
pub struct AddressSpace {
    bytes: File,
    /// gVisor has no `pagemap`.
    pages: Option<File>,
    smaps: File,
}

impl AddressSpace {
    pub fn open(process: Pid) -> io::Result<Self> {
        let open = |name| File::open(entry(process, name));
        Ok(Self { bytes: open("mem")?, pages: open("pagemap").ok(), smaps: open("smaps")? })
    }

    /// Returns how many bytes could be read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.bytes.read_at(buffer, address).unwrap_or(0)
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        (self.read(address, &mut word) == word.len()).then(|| u64::from_ne_bytes(word))
    }

    pub fn has_page_map(&self) -> bool {
        self.pages.is_some()
    }

    /// The entries of `/proc/PID/pagemap` for `count` pages, starting at page number `first`.
    pub fn page_words(&self, first: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut words = vec![[0; 8]; count];
        self.pages
            .as_ref()
            .ok_or(io::ErrorKind::Unsupported)?
            .read_exact_at(words.as_flattened_mut(), first * 8)?;
        Ok(words.into_iter().map(u64::from_ne_bytes).collect())
    }

    /// Calls `found` with the address of each resident page that lies wholly within `range`. Returns `None`
    /// if those cannot be read, or if the range is so long that it must be mostly reserved address space.
    pub fn for_each_resident(&self, range: Range<u64>, mut found: impl FnMut(u64)) -> Option<()> {
        const IS_PRESENT: u64 = 1 << 63;
        const MOST_PAGES: u64 = 1 << 24;
        const PAGES_PER_READ: u64 = 1 << 16;
        let page = page_bytes();
        let (first, end) = (range.start.div_ceil(page), range.end / page);
        (end.saturating_sub(first) <= MOST_PAGES).then_some(())?;
        for from in (first..end).step_by(PAGES_PER_READ as usize) {
            let words = self.page_words(from, PAGES_PER_READ.min(end - from) as usize).ok()?;
            (from..)
                .zip(words)
                .filter(|(_, word)| word & IS_PRESENT != 0)
                .for_each(|(at, _)| found(at * page));
        }
        Some(())
    }

    /// The size of the pages that [`Self::for_each_resident`] finds.
    pub fn resident_bytes(&self, range: Range<u64>) -> Option<u64> {
        let mut pages = 0;
        self.for_each_resident(range, |_| pages += 1)?;
        Some(pages * page_bytes())
    }

    /// The mappings that start below `end`, in order of address.
    pub fn mappings(&self, end: u64) -> io::Result<Vec<Mapping>> {
        (&self.smaps).rewind()?;
        read_mappings(&self.smaps, end)
    }
}

/// Whether the kernel has `/proc/PID/clear_refs`. gVisor does not.
pub fn marks_touched_pages() -> bool {
    entry(std::process::id(), "clear_refs").exists()
}

/// A handle to `/proc/PID/clear_refs`, which resets the kernel's record of which pages were accessed.
pub struct Touches(File);

impl Touches {
    pub fn open(process: Pid) -> io::Result<Self> {
        File::options().write(true).open(entry(process, "clear_refs")).map(Self)
    }

    pub fn clear(&self) -> io::Result<()> {
        const ANONYMOUS_PAGES: &[u8] = b"2";
        (&self.0).write_all(ANONYMOUS_PAGES)
    }

    /// Only this request flushes the TLB. Where the kernel tracks soft-dirty pages, it also write-protects them all.
    pub fn clear_soft_dirty(&self) -> io::Result<()> {
        (&self.0).write_all(b"4")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::read_mappings;

    #[test]
    fn mappings_are_read_up_to_an_address() {
        let text = "1000-3000 rw-p 00000000 00:00 0 \nRss: 4 kB\nReferenced: 0 kB\nVmFlags: rd wr nr \n\
                    a000-b000 r--p 00002000 fe:00 12     /a b/c\nRss: 0 kB\nReferenced: 8 kB\n\
                    f000-f100 ---p 00000000 00:00 0 \n";
        let [first, second] = &read_mappings(text.as_bytes(), 0xf000).unwrap()[..] else { panic!() };
        assert_eq!((&first.addresses, first.has_pages, first.was_touched), (&(0x1000..0x3000), true, false));
        assert!(first.has_flag("nr") && !first.has_flag("nh") && first.name.is_empty());
        assert_eq!((&*second.name, second.file_offset, second.was_touched), ("/a b/c", 0x2000, true));
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn any_text_gives_at_most_a_mapping_a_line(text in "([0-9a-fR:\\- é]{0,30}\n){0,9}") {
            prop_assert!(read_mappings(text.as_bytes(), u64::MAX).unwrap().len() <= text.lines().count());
        }
    }
}
