//! Each return address's rule, worked out once.

use super::cfi::{self, Rule, Step};
use crate::trace::mappings::{self, LineBuffer};
use crate::trace::sys;
use crate::trace::table::Table;
use crate::trace::thread::Thread;

/// All zeros is empty.
pub struct Rules {
    known: Table<Rule>,
    /// The code ranges of this file and of libc, which outlive any call into this code.
    lasting: [(u64, u64); 2],
}

impl Rules {
    #[inline(always)]
    pub fn get(&mut self, return_address: u64, thread: &Thread, line: &mut LineBuffer) -> Rule {
        match self.known.get(return_address) {
            Some(rule) => rule,
            None => self.learn(return_address, thread, line),
        }
    }

    pub fn clear(&mut self) {
        self.known.clear();
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, return_address: u64, thread: &Thread, line: &mut LineBuffer) -> Rule {
        thread.quietly(|| {
            // Unless `dlclose` can be seen, other code might take the place of a library's.
            let rule = if crate::SEES_UNLOADS || self.is_lasting(return_address, line) {
                // The call is the instruction before; the one after may belong to another function.
                cfi::rule_at(return_address.wrapping_sub(1))
            } else {
                Rule::only(Step::Unusual)
            };
            self.known.insert(return_address, rule);
            rule
        })
    }

    /// Call it inside [`Thread::quietly`].
    pub fn is_lasting(&mut self, address: u64, line: &mut LineBuffer) -> bool {
        if self.lasting[0].1 == 0 {
            self.lasting = [cfi::rule_at as *const (), sys::getpid as *const ()]
                .map(|code| mappings::find(code as u64, line, |mapping| (mapping.start, mapping.end)))
                .map(|range| range.unwrap_or((1, 1)));
        }
        self.lasting.iter().any(|&(start, end)| (start..end).contains(&address))
    }
}
