//! The one definition of a call site, and a test's stacks grouped by it.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::trim::crate_of;
use super::{Detail, SelectedTest, View, blame};
use crate::profile::{Frame, FrameId, Origin, Site, StackId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// The innermost line of your own code, and the call that it makes
    #[default]
    Line,
    /// Each line of your own code, with all that is allocated under it
    Call,
    /// The innermost function of your own code
    Function,
    /// What is allocated, such as `Vec<Token>`, wherever that happens
    Type,
    /// The innermost crate other than std, yours or a dependency
    Crate,
}

/// What tells one call site from another. A part that the grouping ignores is `None`.
///
/// Regions are no part of it. Nor is the function of a known line, since the instances of a generic
/// function have different names and share their lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteKey {
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// The function that the line calls on the way to the allocator.
    pub call: Option<Arc<str>>,
    function: Option<Arc<str>>,
    krate: Option<Arc<str>>,
    type_: Option<Arc<str>>,
}

impl SiteKey {
    /// The key that grouping by line gives a known line.
    pub fn of_line(file: Arc<str>, line: u32, call: Option<Arc<str>>) -> Self {
        Self { file: Some(file), line: Some(line), call, ..Self::default() }
    }

    /// `file:line`, or as much of it as is known.
    pub fn location(&self) -> Option<String> {
        let file = self.file.as_deref()?;
        Some(self.line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}")))
    }
}

/// A call site, with the names that one of its stacks gives it.
#[derive(Debug, Default)]
pub struct CallSite {
    /// Equal keys from one [`Grouper`] are one allocation, so they can be told apart by their addresses.
    pub key: Rc<SiteKey>,
    pub function: Option<Arc<str>>,
    pub krate: Option<Arc<str>>,
}

impl CallSite {
    fn new(mut key: SiteKey, function: Option<Arc<str>>, krate: Option<Arc<str>>) -> Self {
        if key.line.is_none() {
            (key.function, key.krate) = (function.clone(), krate.clone());
        }
        Self { key: Rc::new(key), function, krate }
    }

    /// The line of a frame, whatever it calls.
    pub fn at(frame: &Frame) -> Self {
        let key = SiteKey { file: frame.file.clone(), line: frame.line, ..SiteKey::default() };
        Self::new(key, Some(Arc::clone(&frame.function)), crate_of(frame).map(Arc::from))
    }

    /// A row that has a name and no place in the source, such as `(no stack)`.
    pub fn named(name: &str) -> Self {
        Self::new(SiteKey::default(), Some(name.into()), None)
    }
}

/// One stack's part of a call site.
pub struct Part<'t> {
    pub figures: &'t Site,
    pub site: Rc<CallSite>,
    /// The type of `figures`. Equal types from one [`Grouper`] are one allocation too.
    pub type_: Option<&'t Arc<str>>,
    /// The innermost region around the stack.
    pub region: Option<&'t Arc<str>>,
}

impl Part<'_> {
    pub fn sum<'p>(parts: impl IntoIterator<Item = &'p Part<'p>>) -> Site {
        let mut sum = Site::default();
        parts.into_iter().for_each(|part| sum.absorb(part.figures));
        sum
    }
}

/// One test's stacks by call site. It can be ranked by any metric without trimming the stacks again.
pub struct TestSites<'t> {
    pub test: &'t SelectedTest<'t>,
    /// Sorted by the keys of their call sites.
    parts: Vec<Part<'t>>,
    /// Under `--regions-only`, each call site is a region itself.
    pub are_regions: bool,
    /// For each stack that is one-time work: a number that the same work has in every test.
    one_time: FxHashMap<*const Site, usize>,
}

impl<'t> TestSites<'t> {
    /// The stacks of each call site, in the order of the sites' keys. No slice is empty.
    pub fn sites(&self) -> impl Iterator<Item = &[Part<'t>]> {
        self.parts.chunk_by(|a, b| Rc::ptr_eq(&a.site.key, &b.site.key))
    }

    pub(super) fn one_time_number(&self, site: &Site) -> Option<usize> {
        site.once.then(|| self.one_time.get(&std::ptr::from_ref(site)).copied())?
    }

    /// The stacks of one call site.
    pub fn parts(&self, key: &SiteKey) -> &[Part<'t>] {
        let rest = &self.parts[self.parts.partition_point(|part| *part.site.key < *key)..];
        &rest[..rest.partition_point(|part| *part.site.key == *key)]
    }

    /// Moves the stacks of every call site that `is_wanted` picks to the call site `into`.
    pub fn join(&mut self, is_wanted: impl Fn(&Rc<SiteKey>) -> bool, into: &Rc<CallSite>) {
        self.parts
            .iter_mut()
            .filter(|part| is_wanted(&part.site.key))
            .for_each(|part| part.site = Rc::clone(into));
        sort(&mut self.parts);
    }
}

fn sort(parts: &mut [Part]) {
    parts.sort_by(
        |Part { site: a, .. }, Part { site: b, .. }| {
            if Rc::ptr_eq(&a.key, &b.key) { Ordering::Equal } else { a.key.cmp(&b.key) }
        },
    );
}

/// Assigns the stacks of one profile to call sites.
pub struct Grouper<'a> {
    view: &'a View<'a>,
    grouping: Grouping,
    /// Take only the stacks through this file and line, and assign each to the code that leads there.
    pub callers_of: Option<(&'a str, u32)>,
    has_regions: bool,
    known: RefCell<Known<'a>>,
}

/// What a grouper has met so far, in any test.
#[derive(Default)]
struct Known<'a> {
    /// The call sites by their frames and type.
    sites: FxHashMap<(Blamed, Option<*const str>), Rc<CallSite>>,
    keys: FxHashSet<Rc<SiteKey>>,
    types: FxHashSet<&'a Arc<str>>,
    /// A number for each piece of one-time work, by its frames and type.
    one_time: FxHashMap<(Vec<FrameId>, Option<&'a Arc<str>>), usize>,
}

/// The frame that is blamed for a stack, and the frame that it calls.
type Blamed = (Option<FrameId>, Option<FrameId>);

impl<'a> Grouper<'a> {
    pub fn new(view: &'a View<'a>, grouping: Grouping) -> Self {
        let has_regions = view.profile.stacks.frames().iter().any(|frame| frame.origin == Origin::Region);
        Self { view, grouping, callers_of: None, has_regions, known: RefCell::default() }
    }

    pub fn group(&self, test: &'a SelectedTest) -> TestSites<'a> {
        self.group_some(test, |_| true, false)
    }

    /// Groups only the stacks that `is_wanted` picks, which saves trimming the others. With `is_one_site`,
    /// they all go to one call site, whatever the grouping.
    pub(super) fn group_some(
        &self,
        test: &'a SelectedTest,
        is_wanted: impl Fn(&Site) -> bool,
        is_one_site: bool,
    ) -> TestSites<'a> {
        let (known, mut parts, mut frames) = (&mut *self.known.borrow_mut(), Vec::new(), Vec::new());
        let (mut one_time, mut blamed) = (FxHashMap::default(), Vec::new());
        for figures in test.sites.iter().filter(|site| is_wanted(site)) {
            if is_one_site || self.grouping == Grouping::Type && self.callers_of.is_none() {
                blamed.push((None, None));
            } else {
                self.blame(figures.stack, &mut frames, &mut blamed);
            }
            let type_ = figures.type_.as_ref().map(|type_| {
                known.types.get(type_).copied().unwrap_or_else(|| {
                    known.types.insert(type_);
                    type_
                })
            });
            if figures.once {
                let (work, next) =
                    (self.view.profile.frames_in_initialiser(figures.stack), known.one_time.len());
                one_time.insert(
                    std::ptr::from_ref(figures),
                    *known.one_time.entry((work, type_)).or_insert(next),
                );
            }
            let grouped_type = type_.filter(|_| self.grouping == Grouping::Type && !is_one_site);
            let region = self.has_regions.then(|| self.view.region(figures.stack)).flatten();
            let first = parts.len();
            for blamed in blamed.drain(..) {
                let site = known.sites.entry((blamed, grouped_type.map(Arc::as_ptr))).or_insert_with(|| {
                    let site = self.call_site(blamed, grouped_type);
                    let key = known.keys.get(&site.key).unwrap_or(&site.key).clone();
                    known.keys.insert(Rc::clone(&key));
                    Rc::new(CallSite { key, ..site })
                });
                // A closure is another frame on the line of its caller, and a stack counts once for a line.
                if !parts[first..].iter().any(|part: &Part| Rc::ptr_eq(&part.site.key, &site.key)) {
                    parts.push(Part { figures, site: Rc::clone(site), type_, region });
                }
            }
        }
        parts.shrink_to_fit();
        sort(&mut parts);
        TestSites { test, parts, are_regions: self.view.detail() == Detail::Regions, one_time }
    }

    /// Adds the frames that a stack counts for to `blamed`. There are none if it does not pass through
    /// `callers_of`, and several only by call. `frames` is only working memory.
    fn blame(&self, stack: StackId, frames: &mut Vec<FrameId>, blamed: &mut Vec<Blamed>) -> Option<()> {
        let view = self.view;
        match self.callers_of {
            None if self.grouping != Grouping::Call => view.inner_frames(stack, frames),
            _ => *frames = view.frame_ids(stack),
        }
        let end = match self.callers_of {
            None => frames.len(),
            // The outermost match is taken, so that neither recursion nor a closure on that line is its own
            // caller.
            Some((file, line)) => (frames.iter().map(|&id| view.frame(id)))
                .position(|frame| (frame.file.as_deref(), frame.line) == (Some(file), Some(line)))?,
        };
        if self.grouping == Grouping::Call {
            let mut seen = FxHashSet::default();
            let own =
                frames[..end].iter().filter(|&&id| view.frame(id).origin == Origin::User && seen.insert(id));
            blamed.extend(own.map(|&id| (Some(id), None)));
        }
        if blamed.is_empty() {
            let pick =
                if self.grouping == Grouping::Crate { blame::innermost_code } else { blame::user_code };
            let called = |at: usize| {
                frames[at + 1..].iter().copied().find(|&id| view.frame(id).origin != Origin::Region)
            };
            blamed.push(pick(view, &frames[..end]).map_or((None, None), |at| (Some(frames[at]), called(at))));
        }
        Some(())
    }

    fn call_site(&self, (blamed, call): Blamed, type_: Option<&Arc<str>>) -> CallSite {
        let (view, blank) = (self.view, SiteKey::default());
        let id = match blamed {
            _ if self.grouping == Grouping::Type => {
                return CallSite::new(SiteKey { type_: type_.cloned(), ..blank }, None, None);
            }
            None if self.callers_of.is_some() => return CallSite::named("(no caller)"),
            None => return CallSite::named(view.empty_stack_name()),
            Some(id) => id,
        };
        let frame = view.frame(id);
        let krate = crate_of(frame).filter(|_| frame.origin != Origin::Region).map(Arc::from);
        let (file, function) = (frame.file.clone(), Some(view.name(id)));
        match self.grouping {
            Grouping::Line => {
                let call = call.map(|id| view.name(id));
                CallSite::new(SiteKey { file, line: frame.line, call, ..blank }, function, krate)
            }
            Grouping::Call => CallSite::new(SiteKey { file, line: frame.line, ..blank }, function, krate),
            Grouping::Function => CallSite::new(SiteKey { file, ..blank }, function, krate),
            Grouping::Crate | Grouping::Type => CallSite::new(blank, None, krate),
        }
    }
}
