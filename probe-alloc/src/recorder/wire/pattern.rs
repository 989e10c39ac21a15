//! The pattern that `--inspect` fills a new block with, and the count of what is left of it.
//!
//! Data can equal the pattern by chance, so a byte counts as never written only in a run of three,
//! in a run that ends the block, or where shorter runs are too many to be chance.

pub const PERIOD: usize = 64;

/// No two of these bytes are the same, none is ASCII or 0xff, and no eight of them make an address. Data that
/// counts up or down never matches two in a row.
pub const PATTERN: [u8; PERIOD] = {
    let (mut pattern, mut at) = ([0; PERIOD], 0);
    while at < PERIOD {
        pattern[at] = 0x81 + ((at * 47 + 26) % 126) as u8;
        at += 1;
    }
    pattern
};

/// For a zeroed block of this size that is a mapping of its own, the kernel is asked which pages were written.
pub const MIN_PAGED_BYTES: usize = 16 << 10;

const MIN_RUN: u64 = 3;
/// Shorter runs count once they add up to `MIN_SCATTERED` bytes, and to one in `SCATTERED_SHARE` of the bytes
/// that are not already known to be unused.
const MIN_SCATTERED: u64 = 8;
const SCATTERED_SHARE: u64 = 16;
/// The shortest run of zeros that counts as unused. A single word of zeros is more likely a value.
const MIN_ZERO_RUN: u64 = 16;

/// What the kernel knows about a page of a private mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Untouched,
    /// The page is present but shared or swapped, so it may only have been read.
    Shared,
    Written,
}

impl Page {
    /// Decodes the page's word in `/proc/PID/pagemap`.
    pub fn decode(word: u64) -> Self {
        let [is_present, is_swapped, is_exclusive] = [63, 62, 56].map(|bit| word >> bit & 1 != 0);
        match (is_present, is_swapped, is_exclusive) {
            (false, false, _) => Self::Untouched,
            (true, _, true) => Self::Written,
            _ => Self::Shared,
        }
    }
}

/// Counts the bytes of one block that were never written. It takes them in order, in pieces of
/// which all but the last are multiples of [`PERIOD`].
#[derive(Default)]
pub struct Unused {
    is_zeroed: bool,
    seen: u64,
    certain: u64,
    scattered: u64,
    run: u64,
    zero_run: u64,
}

impl Unused {
    pub fn new(is_zeroed: bool) -> Self {
        Self { is_zeroed, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, bytes: &[u8]) {
        const ONES: u64 = u64::MAX / 0xff;
        self.seen += bytes.len() as u64;
        let ((words, rest), pattern) = (bytes.as_chunks::<8>(), PATTERN.as_chunks::<8>().0);
        for (index, word) in words.iter().enumerate() {
            let expected = &pattern[index % pattern.len()];
            let difference = u64::from_ne_bytes(*word) ^ u64::from_ne_bytes(*expected);
            if difference == 0 {
                self.run += 8;
            } else if difference.wrapping_sub(ONES) & !difference & ONES << 7 == 0 {
                self.end_run();
            } else {
                self.add_bytes(word, expected);
            }
            if self.is_zeroed {
                self.add_zeros(word);
            }
        }
        self.add_bytes(rest, &pattern[words.len() % pattern.len()]);
        if self.is_zeroed {
            self.add_zeros(rest);
        }
    }

    /// Takes one page of a zeroed block that is a mapping of its own. `read` gives its bytes.
    pub fn add_page<'a>(&mut self, page: Page, length: usize, read: impl FnOnce() -> &'a [u8]) {
        if page == Page::Untouched {
            self.end_run();
            (self.seen, self.zero_run) = (self.seen + length as u64, self.zero_run + length as u64);
            return;
        }
        let bytes = read();
        if page == Page::Written && bytes.iter().all(|&byte| byte == 0) {
            self.end_run();
            self.end_zero_run();
            self.seen += length as u64;
        } else {
            self.add(bytes);
        }
    }

    #[inline]
    fn add_bytes(&mut self, bytes: &[u8], expected: &[u8]) {
        for (byte, expected) in bytes.iter().zip(expected) {
            if byte == expected { self.run += 1 } else { self.end_run() }
        }
    }

    #[inline(always)]
    fn add_zeros(&mut self, bytes: &[u8]) {
        if bytes.iter().all(|&byte| byte == 0) {
            self.zero_run += bytes.len() as u64;
        } else {
            self.end_zero_run();
        }
    }

    #[inline(always)]
    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        if run >= MIN_RUN { self.certain += run } else { self.scattered += run }
    }

    fn end_zero_run(&mut self) {
        let run = std::mem::take(&mut self.zero_run);
        self.certain += if run >= MIN_ZERO_RUN { run } else { 0 };
    }

    pub fn finish(self) -> u64 {
        let certain = self.certain + self.run + self.zero_run;
        let are_many =
            self.scattered >= MIN_SCATTERED && self.scattered * SCATTERED_SHARE >= self.seen - certain;
        certain + if are_many { self.scattered } else { 0 }
    }
}
