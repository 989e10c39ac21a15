//! The owners that an event can belong to, and their accounts in the ledger.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::collect::event::{ProcessId, ThreadId};
use crate::collect::ledger::AccountId;

/// The account of [`Owner::Nobody`].
pub const NOBODY: AccountId = AccountId::NOBODY;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// The owner of libtest's own work, and of all else that no entry shows.
    Nobody,
    /// A test's thread. It has a name only where one thread runs several tests, or seems to.
    Test(ThreadId, Option<Arc<str>>),
    /// A thread whose stacks cannot be read, so that it may or may not be a test.
    Thread(ThreadId),
    /// A process that is no test binary.
    Program(ProcessId),
    Unattributed(ProcessId),
}

pub struct Accounts {
    /// Indexed by account.
    owners: Vec<Owner>,
    ids: FxHashMap<Owner, AccountId>,
}

impl Default for Accounts {
    fn default() -> Self {
        Self { owners: vec![Owner::Nobody], ids: FxHashMap::from_iter([(Owner::Nobody, NOBODY)]) }
    }
}

impl Accounts {
    /// The owner's account, which is made if there is none.
    pub fn open(&mut self, owner: Owner) -> AccountId {
        *self.ids.entry(owner).or_insert_with_key(|owner| {
            self.owners.push(owner.clone());
            AccountId(self.owners.len() as u32 - 1)
        })
    }

    pub fn get(&self, owner: &Owner) -> Option<AccountId> {
        self.ids.get(owner).copied()
    }

    /// In the order in which they were opened.
    pub fn iter(&self) -> impl Iterator<Item = (AccountId, &Owner)> {
        (0..).map(AccountId).zip(&self.owners)
    }
}
