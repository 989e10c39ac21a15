//! The rows of the page's lists of call sites, types and causes.
//!
//! Every list is ranked here, once for each metric and scope. Many tests have equal rows and equal lists, so
//! each is stored once, and the fields of type `u32` are indexes into [`RowTables`].

use std::collections::BTreeMap;
use std::ops::Not;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::profile::{LIFETIME_BUCKETS, Profile};
use crate::report::diff::CauseKey;
use crate::report::render::table::Table;
use crate::report::select::wording::plain;
use crate::report::select::{CallSite, Shares, SiteKey};

/// How many source lines are shown on each side of a place.
const CONTEXT_LINES: u32 = 3;

/// The lists of one test, or of the whole suite, in one scope.
#[derive(Default, Serialize)]
pub struct Listing {
    /// For each metric, the list of call sites or of causes.
    pub sites: Vec<u32>,
    /// For each metric, the list of types. It is empty if no test on the page has types.
    pub types: Vec<u32>,
    pub has_types: bool,
    /// What an opened call site shows. Only a test has these.
    pub details: Vec<u32>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// Rows for the same call site, type or cause have the same number in every test.
    pub identity: u32,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub call: Option<String>,
    pub in_base: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    Site { key: Rc<SiteKey>, in_base: bool },
    Cause(CauseKey),
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
pub struct Row {
    pub place: u32,
    /// It is `None` only for a cause whose change in this metric is unknown.
    pub figure: Option<i128>,
    #[serde(skip_serializing_if = "Not::not")]
    pub is_estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub margin: Option<u64>,
    /// Each type's name and share, largest first. It is empty if no type is known.
    #[serde(skip_serializing_if = "Shares::is_empty")]
    pub types: Shares<Option<u32>>,
    /// Each region's name and share, largest first.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub regions: Box<[(u32, u64)]>,
    /// The number, type and figure of each piece of one-time work. A sum over tests must count each piece once.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub once: Box<[(usize, Option<u32>, u64)]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<u32>,
}

/// What one test's blocks at one call site were like.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Details {
    pub place: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<(u64, u64)>,
    /// How many blocks had each lifetime, how many were never freed, and how many another line resized.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fates: Option<([u64; LIFETIME_BUCKETS], u64, u64)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// The remark that takes the place of `remarks` under a metric that needs a history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_time: Option<String>,
    /// For each metric, the sentences that name a fix. It is empty if no metric has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Vec<String>>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    /// The change in each metric.
    pub figures: Vec<Option<i128>>,
    pub is_growth: bool,
    pub is_edited: bool,
    pub is_once: bool,
    /// The place of the line that leads to the cause.
    pub via: Option<u32>,
    pub hint: Option<String>,
}

/// Source text by file, and then by line number.
type Sources = BTreeMap<String, BTreeMap<u32, String>>;

#[derive(Default, Serialize)]
pub struct RowTables {
    #[serde(skip)]
    pub identities: Table<Identity>,
    /// The place of each call site so far, by its address and side. This only saves making it again.
    #[serde(skip)]
    pub known_places: FxHashMap<(*const CallSite, bool), u32>,
    /// The index in `names` of each text so far, by its address. This only saves hashing it again.
    #[serde(skip)]
    known_names: FxHashMap<*const str, u32>,
    pub places: Table<Place>,
    /// The names of types and regions.
    names: Table<String>,
    pub rows: Table<Row>,
    pub lists: Table<Vec<u32>>,
    pub details: Table<Details>,
    pub causes: Table<Cause>,
    sources: Sources,
    base_sources: Sources,
}

impl RowTables {
    /// Adds the name of a type or a region. It must be a profile's, which outlives the tables.
    pub fn name(&mut self, name: &str) -> u32 {
        *self.known_names.entry(name).or_insert_with(|| self.names.insert(plain(name)))
    }

    pub fn list(&mut self, rows: Vec<Row>) -> u32 {
        let rows = rows.into_iter().map(|row| self.rows.insert(row)).collect();
        self.lists.insert(rows)
    }

    /// Adds a place, and the lines around it that `profile` has of `file`.
    pub fn place(&mut self, place: Place, file: Option<&str>, profile: &Profile) -> u32 {
        let (line, in_base, next) = (place.line, place.in_base, self.places.len());
        let index = self.places.insert(place);
        if index == next
            && let Some((file, line)) = file.zip(line)
            && let Some(excerpt) = profile.excerpts.get(file)
        {
            let sources = if in_base { &mut self.base_sources } else { &mut self.sources };
            let around =
                excerpt.range(line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES));
            let shown = |source: &str| Vec::from_iter(source.trim_end().split('\t').map(plain)).join("\t");
            sources
                .entry(plain(file))
                .or_default()
                .extend(around.map(|(&number, source)| (number, shown(source))));
        }
        index
    }
}
