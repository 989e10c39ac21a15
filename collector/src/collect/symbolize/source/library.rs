//! Marks the sites whose stack passes through the workspace's own code other than its tests.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Compiled, Files, Outline, Paths};
use crate::collect::symbolize::origin::GENERATED;
use crate::profile::{ByStack, Frame, Origin, Profile, StackId, Stacks, TestKey};
use crate::support::harnesses::doctest;
use crate::support::text::symbol;

/// Whose code a frame is. The variants are ordered so that a stack's owner is the maximum over its frames.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Others,
    Unknown,
    Library,
}

#[derive(Clone)]
enum File {
    /// Every line of the file has this owner.
    Whole(Owner),
    /// The file is the library's, except for the test code in its outline.
    Mixed(Arc<Outline>),
}

/// Says whose code a frame is, from the sources.
#[derive(Default)]
pub struct Judge {
    files: Files,
    compiled: Arc<Compiled>,
    /// The names of the workspace's packages.
    packages: FxHashSet<String>,
    /// The paths of the test functions that share a crate with the library. A macro may have
    /// written them, and then the source does not show them to be tests.
    unit_tests: FxHashSet<String>,
    by_file: FxHashMap<Arc<str>, File>,
}

/// The path that a test function's symbol has.
fn function_of(key: &TestKey) -> Option<String> {
    Some(format!("{}::{}", key.binary.as_ref()?.replace('-', "_"), key.name.replace("r#", "")))
}

/// The function that encloses a closure.
fn outside_closures(function: &str) -> &str {
    function.split("::{").next().unwrap_or(function)
}

/// Whether a frame's file lies under the workspace's root.
fn is_in_workspace(name: &str) -> bool {
    Path::new(name).is_relative() && !name.starts_with("../")
}

impl Judge {
    /// `keys` are those of the tests whose stacks will be judged. A file that was modified after `built` is
    /// not read.
    pub fn new<'a>(
        keys: impl Iterator<Item = &'a TestKey> + Clone,
        compiled: Arc<Compiled>,
        built: Option<SystemTime>,
    ) -> Self {
        let unit_tests = keys.clone().filter(|key| matches!(key.kind.as_deref(), Some("lib" | "bin")));
        Self {
            files: Files::unchanged_since(built),
            packages: keys
                .filter_map(|key| key.package.clone())
                .chain(compiled.packages.iter().cloned())
                .collect(),
            compiled,
            unit_tests: unit_tests.filter_map(function_of).collect(),
            by_file: FxHashMap::default(),
        }
    }

    pub(super) fn files(&mut self) -> &mut Files {
        &mut self.files
    }

    pub fn is_library(&mut self, frame: &Frame, paths: &Paths) -> bool {
        self.read_frame(frame, paths) == Owner::Library
    }

    /// Decides for a file that rustc did not list: one in another language, or one of a program that we did
    /// not build.
    fn is_in_library_package(&mut self, name: &str, path: Option<&Path>) -> Option<bool> {
        match name.split_once(GENERATED) {
            _ if !is_in_workspace(name) => Some(false),
            Some((package, _)) => Some(self.packages.contains(package)),
            None => Some(!self.files.package(path?)?.is_test_file(path?)),
        }
    }

    fn read_file(&mut self, name: &str, paths: &Paths) -> Option<File> {
        let path = paths.get(name).and_then(|path| path.canonicalize().ok());
        let is_library = match &path {
            Some(path) if self.compiled.library_files.contains(path) => true,
            Some(path) if self.compiled.files.contains(path) => false,
            _ => self.is_in_library_package(name, path.as_deref())?,
        };
        if !is_library {
            return Some(File::Whole(Owner::Others));
        }
        let path = path?;
        if path.extension().is_none_or(|extension| extension != "rs") {
            return Some(File::Whole(Owner::Library));
        }
        self.files.outline(&path).map(File::Mixed)
    }

    fn read_frame(&mut self, frame: &Frame, paths: &Paths) -> Owner {
        match frame.origin {
            // A marker stands for missing frames, which could be anyone's.
            Origin::Marker => return Owner::Unknown,
            Origin::User if doctest::owns(&frame.function) => return Owner::Others,
            Origin::User if !self.unit_tests.contains(outside_closures(&frame.function)) => {}
            _ => return Owner::Others,
        }
        let Some(name) = &frame.file else {
            return if &*frame.function == "main" { Owner::Others } else { Owner::Unknown };
        };
        let file = self.by_file.get(name).cloned().unwrap_or_else(|| {
            let file = self.read_file(name, paths).unwrap_or(File::Whole(Owner::Unknown));
            self.by_file.entry(Arc::clone(name)).or_insert(file).clone()
        });
        // The optimiser leaves some calls without a line, and then the module's name decides.
        let is_in_test_module =
            || symbol::segments(&frame.function).iter().skip(1).any(|it| ["test", "tests"].contains(it));
        match file {
            File::Whole(owner) => owner,
            File::Mixed(outline)
                if frame.line.map_or_else(is_in_test_module, |it| outline.is_test_code(it)) =>
            {
                Owner::Others
            }
            File::Mixed(_) => Owner::Library,
        }
    }

    /// For every stack: its owner, unless it is empty, and whether it ends inside an allocator.
    fn stacks(&mut self, stacks: &Stacks, paths: &Paths) -> ByStack<(Option<Owner>, bool)> {
        let mut by_frame = FxHashMap::default();
        stacks.fold((None, false), |(owner, is_in_allocator), id| {
            let frame = stacks.frame(id);
            // Frames inside the allocator do not count, since a workspace's own allocator is on every stack.
            if is_in_allocator || frame.origin == Origin::Allocator {
                return (owner.max(Some(Owner::Others)), true);
            }
            (owner.max(Some(*by_frame.entry(id).or_insert_with(|| self.read_frame(frame, paths)))), false)
        })
    }

    /// The checksum of the body of the test function `function`, if it is on the stack.
    fn body(&mut self, stacks: &Stacks, paths: &Paths, stack: StackId, function: &str) -> Option<u32> {
        let frames = stacks.outwards(stack).map(|id| stacks.frame(id));
        let frame = frames.filter(|frame| outside_closures(&frame.function) == function).last()?;
        let path = paths.get(frame.file.as_ref()?)?.canonicalize().ok()?;
        self.files.outline(&path)?.test_body(frame.line?)
    }
}

pub fn mark(profile: &mut Profile, paths: &Paths, judge: &mut Judge) {
    let own_files: FxHashSet<&str> = (profile.stacks.frames().iter())
        .filter(|frame| frame.origin == Origin::User)
        .filter_map(|frame| frame.file.as_deref())
        .filter(|name| is_in_workspace(name) && !name.contains(GENERATED))
        .collect();
    // Where cargo has named the packages, the answers must stay those that were given while the tests ran.
    let own_files = own_files.into_iter().filter(|_| judge.compiled.packages.is_empty());
    for path in own_files.filter_map(|name| paths.get(name)?.canonicalize().ok()) {
        judge.packages.extend(judge.files.package(&path).and_then(|package| package.name.clone()));
    }
    if judge.packages.is_empty() {
        return;
    }
    let judged = judge.stacks(&profile.stacks, paths);
    for test in profile.tests.iter_mut().filter(|test| test.coverage.calls) {
        test.knows_library = true;
        for site in test.sites.iter_mut() {
            let owner = judged[site.stack].0.unwrap_or(Owner::Unknown);
            // The ledger has found the own peaks by what the sources said while the test ran.
            test.coverage.own_peaks &= site.library == (owner == Owner::Library);
            site.library = owner == Owner::Library;
            test.knows_library &= owner != Owner::Unknown;
        }
        let function = function_of(&test.key).filter(|_| test.key.package.is_some());
        let found = function.and_then(|it| {
            test.sites.iter().find_map(|site| judge.body(&profile.stacks, paths, site.stack, &it))
        });
        test.body = test.body.or(found);
    }
}
