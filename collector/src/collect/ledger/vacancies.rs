//! Which indexes of a list are unused.
//!
//! They are given out in ascending order, sweep after sweep, so that consecutive allocations get
//! neighbouring entries. A free list would soon scatter them, and each call would wait for memory.

const WORD_BITS: u32 = u64::BITS;

#[derive(Default)]
pub struct Vacancies {
    /// A bit is set for each unused index.
    words: Vec<u64>,
    /// The word that this sweep has reached.
    cursor: usize,
    /// How many indexes there are.
    count: u32,
    returned_in_sweep: u64,
}

impl Vacancies {
    /// `None` at the end of a sweep.
    #[inline(always)]
    pub fn take(&mut self) -> Option<u32> {
        loop {
            let word = self.words.get_mut(self.cursor)?;
            if *word != 0 {
                let index = self.cursor as u32 * WORD_BITS + word.trailing_zeros();
                *word &= *word - 1;
                return Some(index);
            }
            self.cursor += 1;
        }
    }

    /// The first of the indexes that [`Self::take`] will give in this sweep. It looks only a short way ahead.
    pub fn upcoming(&self) -> impl Iterator<Item = u32> {
        const MOST_WORDS: usize = 64;
        let words = (self.cursor as u32..).zip(self.words.iter().skip(self.cursor)).take(MOST_WORDS);
        words.flat_map(|(at, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| at * WORD_BITS + rest.trailing_zeros())
        })
    }

    #[inline(always)]
    pub fn give_back(&mut self, index: u32) {
        self.mark(index);
        self.returned_in_sweep += 1;
    }

    #[inline(always)]
    fn mark(&mut self, index: u32) {
        if let Some(word) = self.words.get_mut((index / WORD_BITS) as usize) {
            *word |= 1 << (index % WORD_BITS);
        }
    }

    /// Starts another sweep if enough was given back to pay for it. Otherwise fewer than an eighth
    /// of the indexes are unused, and it is time to [`Self::extend_to`] more.
    pub fn restart(&mut self) -> bool {
        let is_worthwhile = self.returned_in_sweep > u64::from(self.count / 8);
        if is_worthwhile {
            (self.cursor, self.returned_in_sweep) = (0, 0);
        }
        is_worthwhile
    }

    /// The sweep goes on with the new indexes.
    pub fn extend_to(&mut self, count: u32) {
        self.cursor = (self.count / WORD_BITS) as usize;
        self.words.resize(count.div_ceil(WORD_BITS) as usize, 0);
        (std::mem::replace(&mut self.count, count)..count).for_each(|index| self.mark(index));
    }
}
