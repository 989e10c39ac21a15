//! The rules of recently met frames, by their place on the stack.
//!
//! In a walk, each lookup of a rule needs a return address, whose place comes from the rule before, so the
//! loads form one long chain. But most frames lie where they did in the last walk. Looking their rules up by
//! the stack pointer breaks the chain, as the return address is then only compared.

use super::rules::{Rule, Stop};
use crate::recorder::arch::Registers;
use crate::recorder::table::Table;

const ENTRIES: usize = 512;
const STACK_ALIGNMENT: usize = 16;

/// Return addresses with their rules. All zeros is empty.
pub struct RecentRules([(u64, Rule); ENTRIES]);

impl RecentRules {
    /// The rule that `rules` has for `now.ip`. The address 0 may give a rule of all zeros.
    #[inline(always)]
    pub fn get(&mut self, now: Registers, rules: &Table<Rule>) -> Option<Rule> {
        let entry = &mut self.0[now.sp as usize / STACK_ALIGNMENT % ENTRIES];
        if entry.0 != now.ip {
            *entry = (now.ip, rules.get(now.ip)?);
        }
        Some(entry.1)
    }

    pub fn clear(&mut self) {
        self.0.fill((0, Rule::stop(Stop::NoTable)));
    }
}
