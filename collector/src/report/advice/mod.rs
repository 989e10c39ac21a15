//! Why an allocation is avoidable, what to do about it, and how much that saves. Every output that gives
//! advice asks this module.
//!
//! `search` gathers the `blocks` of each call site, whose stacks each have a `route` to the allocator. It tries
//! each of the `rules` on them, and keeps the advice whose `saving` is worth a change. A rule returns typed
//! evidence, which becomes words only when it is shown.

mod blocks;
mod enums;
mod idle;
mod kind;
mod route;
mod rules;
mod saving;
mod search;

use std::rc::Rc;
use std::sync::Arc;

pub use idle::{idle_bytes, idle_remarks};
pub use kind::Kind;
pub use rules::Words;
pub use saving::Saving;
pub use search::Advisor;

use super::select::wording::first_few;
use super::select::{CallSite, SiteKey};
use crate::support::text::{counted, grouped};

/// One way to do without some of a call site's blocks.
pub struct Advice<'t> {
    pub kind: Kind,
    /// The type that makes the most of the calls.
    pub type_: Option<Arc<str>>,
    evidence: Box<dyn rules::Evidence>,
    /// How many blocks the evidence was seen in, of those that the advice speaks of.
    pub seen: u64,
    pub blocks: u64,
    /// If it holds only for some callers of the site's function: their lines, heaviest first.
    pub callers: Vec<String>,
    pub saves: Saving,
    /// How many of the calls that it saves are those of clones of the blocks, at any line.
    clones: u64,
    /// The labels of the tests in which it saves something, heaviest first.
    pub tests: Vec<&'t str>,
}

impl Advice<'_> {
    fn noun(&self) -> &str {
        self.type_.as_deref().unwrap_or("block")
    }

    pub fn words(&self) -> Words {
        let mut words = self.evidence.words(self.noun());
        if self.clones > 0 {
            words
                .notes
                .push(format!("the saving includes {} of these blocks", counted(self.clones, "clone")));
        }
        words
    }

    /// `seen in 1,200 of 1,200 blocks, in 41 tests`.
    pub fn extent(&self) -> String {
        let (blocks, tests) = (counted(self.blocks, "block"), counted(self.tests.len() as u64, "test"));
        format!("seen in {} of {blocks}, in {tests}", grouped(self.seen))
    }

    /// `only where it is called from src/a.rs:3`, unless it holds for all callers.
    pub fn condition(&self) -> Option<String> {
        condition(&self.callers, str::to_owned)
    }

    fn hint(&self, noun: &str) -> Hint {
        let Words { message, fix, .. } = self.evidence.words(noun);
        Hint { kind: self.kind, message, fix, callers: self.callers.clone() }
    }

    /// All of it in one line, for a list of call sites.
    pub fn sentence(&self) -> String {
        let hint = self.hint(self.noun()).sentence(str::to_owned);
        format!("{hint}, to save {}", self.saves.phrase(None))
    }
}

fn condition(callers: &[String], quote: impl Fn(&str) -> String) -> Option<String> {
    (!callers.is_empty())
        .then(|| format!("only where it is called from {}", first_few(callers, |it| quote(it))))
}

/// A finding and its fix, without figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hint {
    kind: Kind,
    message: String,
    fix: String,
    callers: Vec<String>,
}

impl Hint {
    /// `quote` marks up a location.
    pub fn sentence(&self, quote: impl Fn(&str) -> String) -> String {
        let Self { kind, message, fix, callers } = self;
        let condition = condition(callers, quote).map(|it| format!(" ({it})")).unwrap_or_default();
        format!("advice[{}]: {message}{condition}; {fix}", kind.name())
    }
}

/// All the advice for one call site.
pub struct SiteAdvice<'t> {
    /// The line to change.
    pub site: Rc<CallSite>,
    /// The call site that allocates the blocks, which is nearly always the same.
    pub made_at: Rc<SiteKey>,
    /// The simplest fix comes first. It is never empty.
    pub advice: Vec<Advice<'t>>,
    /// The most that any of it saves. The fixes remove the same blocks, so their savings do not add up.
    pub saves: Saving,
}

impl<'t> SiteAdvice<'t> {
    /// Sorts the advice about one call site's blocks by the lines to change.
    fn by_line(site: Rc<CallSite>, mut advice: Vec<Advice<'t>>) -> Vec<Self> {
        let elsewhere = advice.extract_if(.., |it| it.evidence.line().is_some()).filter_map(|it| {
            let (made_at, site) = (Rc::clone(&site.key), Rc::new(CallSite::at(it.evidence.line()?)));
            Some(Self { site, made_at, saves: it.saves, advice: vec![it] })
        });
        let mut all = Vec::from_iter(elsewhere);
        let saves = advice.iter().map(|it| it.saves).fold(Saving::default(), Saving::or);
        all.extend((!advice.is_empty()).then(|| Self { made_at: Rc::clone(&site.key), site, advice, saves }));
        all
    }
}

/// The advice for some tests.
#[derive(Default)]
pub struct Advised<'t> {
    /// The largest saving comes first.
    pub sites: Vec<SiteAdvice<'t>>,
    /// What following all of it saves.
    pub saves: Saving,
    /// The tests' own figures, of which the savings are shares. One-time work is in them once.
    pub whole: Saving,
}

impl<'t> Advised<'t> {
    /// The advice about a call site's blocks. If it is for several lines, this is the part that saves most.
    pub fn at(&self, key: &SiteKey) -> &[Advice<'t>] {
        self.sites.iter().find(|it| *it.made_at == *key).map_or(&[], |it| &it.advice)
    }
}
