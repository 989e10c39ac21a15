//! Globs of crates, functions and files, as `--focus` and `--ignore` take them.

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::View;
use super::trim::crate_of;
use crate::profile::FrameId;
use crate::support::runtimes::{ASYNC_BLOCK, ASYNC_FN};
use crate::support::text::symbol;

/// `demo::Lexer::next` for `<demo::Lexer<T> as Iterator>::next::{{closure}}`.
fn plain_path(function: &str) -> String {
    let mut parts = Vec::new();
    for (index, segment) in symbol::segments(function).into_iter().enumerate() {
        match symbol::impl_parts(segment) {
            Some((type_, _)) if index == 0 || segment.starts_with("<impl ") => parts = vec![type_],
            None if !symbol::is_generated(segment) => parts.push(segment),
            _ => {}
        }
    }
    parts.into_iter().filter_map(|part| part.split('<').next()).collect::<Vec<_>>().join("::")
}

fn names(view: &View, id: FrameId) -> Vec<String> {
    let frame = view.frame(id);
    let krate = crate_of(frame);
    let crates = [
        krate.as_ref().map(|it| it.replace('_', "-")),
        krate,
        symbol::first_crate(&frame.function).map(Into::into),
    ];
    let functions = [view.name(id).to_string(), frame.function.to_string(), plain_path(&frame.function)];
    // A glob may also name an async body as its symbol does, that is as a closure.
    let body = frame
        .function
        .rsplit_once("::")
        .filter(|it| it.1.starts_with(ASYNC_FN) || it.1.starts_with(ASYNC_BLOCK));
    let as_closure = body.map(|(outer, _)| format!("{outer}::{{{{closure}}}}"));
    let places = [frame.file.as_deref().map(Into::into), frame.location(), as_closure];
    functions.into_iter().chain(crates.into_iter().chain(places).flatten()).collect()
}

pub struct FrameGlobs {
    /// Each glob, and whether it has matched any frame so far.
    globs: Vec<(WildMatch, bool)>,
    answers: FxHashMap<FrameId, bool>,
}

impl FrameGlobs {
    pub fn new(globs: &[String]) -> Self {
        let globs = globs.iter().map(|glob| (WildMatch::new(glob), false)).collect();
        Self { globs, answers: FxHashMap::default() }
    }

    /// Whether a glob matches one of the frames.
    pub fn any(&mut self, view: &View, frames: &[FrameId]) -> bool {
        let mut found = false;
        for &id in frames {
            found |= *self.answers.entry(id).or_insert_with(|| {
                let (names, mut is_match) = (names(view, id), false);
                for (glob, has_matched) in &mut self.globs {
                    if names.iter().any(|name| glob.matches(name)) {
                        (is_match, *has_matched) = (true, true);
                    }
                }
                is_match
            });
        }
        found
    }

    /// The globs that have matched nothing.
    pub fn into_unmatched(self) -> impl Iterator<Item = String> {
        self.globs.into_iter().filter(|(_, has_matched)| !has_matched).map(|(glob, _)| glob.to_string())
    }
}
