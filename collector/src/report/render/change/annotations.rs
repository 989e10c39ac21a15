//! GitHub's workflow commands, which put a message on a line of a pull request.

use rustc_hash::FxHashSet;

use super::DiffReport;
use super::phrases::{self, clipped};
use crate::report::diff::Place;
use crate::report::render::errors::in_tests;
use crate::report::select::wording::plain;

/// GitHub shows this many of each kind for a step, and drops the rest in silence.
const MOST_OF_A_KIND: usize = 10;
const TESTS_NAMED: usize = 5;
const MAX_MESSAGE_CHARS: usize = 4000;

/// A path from the repository's root, and a line.
pub type Anchor = (String, u32);

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// One command, with its newline. `kind` is `error`, `warning` or `notice`.
fn command(kind: &str, anchor: Option<&Anchor>, title: &str, message: &str) -> String {
    let property = |text: &str| escape(text).replace(':', "%3A").replace(',', "%2C");
    let place =
        anchor.map(|(file, line)| format!("file={},line={line},", property(file))).unwrap_or_default();
    format!("::{kind} {place}title={}::{}\n", property(title), escape(&clipped(message, MAX_MESSAGE_CHARS)))
}

/// Joins the commands of one kind. If there are too many, the last one that GitHub shows counts the rest.
fn within_limit(kind: &str, mut commands: Vec<String>) -> String {
    if commands.len() > MOST_OF_A_KIND {
        let dropped = commands.split_off(MOST_OF_A_KIND - 1).len();
        let message = format!(
            "{dropped} more lines have no annotation, as GitHub shows {MOST_OF_A_KIND} of a kind. See the job summary."
        );
        commands.push(command(kind, None, "alloc-flame", &message));
    }
    commands.concat()
}

/// Returns errors for heap errors and broken budgets, warnings for other growth, and notices for savings.
/// `locate` finds a file and line of the head in the pull request.
pub fn commands(report: DiffReport, locate: impl Fn(&str, u32) -> Option<Anchor>) -> String {
    let anchor = |place: Option<&Place>, via: Option<&Place>| {
        let mut places = via.into_iter().chain(place).filter(|place| !place.in_base);
        places.find_map(|place| locate(place.file.as_deref()?, place.line?))
    };
    let (mut errors, mut warnings, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    let mut marked = FxHashSet::default();
    for (error, tests) in report.diff.errors() {
        let mut places = error.stacks().filter_map(|stack| stack.place);
        let anchor = places.find_map(|frame| locate(frame.file.as_deref()?, frame.line?));
        let (list, kind) = if report.diff.head.stored.fails_guard() {
            (&mut errors, "error")
        } else {
            (&mut warnings, "warning")
        };
        let message = format!("{}\n{}", error.sentence(plain), in_tests(&tests, plain));
        list.push(command(kind, anchor.as_ref(), "Heap error", &message));
    }
    for offence in report.verdict.map(phrases::offences).unwrap_or_default() {
        let anchor = anchor(offence.place, offence.via);
        let message = format!("{}\n{}", offence.heading(plain), offence.lines(TESTS_NAMED, plain).join("\n"));
        errors.push(command("error", anchor.as_ref(), "Allocation budget broken", &message));
        marked.extend(anchor);
    }
    for shared in
        report.diff.shared_causes().into_iter().filter(|it| it.cause.is_edited() || !it.only_inputs())
    {
        let Some(anchor) = anchor(Some(shared.route().0), shared.route().1).filter(|at| !marked.contains(at))
        else {
            continue;
        };
        let message = [phrases::sentence(&shared, plain)].into_iter().chain(phrases::details(&shared, plain));
        let (list, kind, title) = if shared.total.is_growth() {
            (&mut warnings, "warning", "Allocates more")
        } else {
            (&mut notices, "notice", "Allocates less")
        };
        list.push(command(kind, Some(&anchor), title, &message.collect::<Vec<_>>().join("\n")));
    }
    within_limit("error", errors) + &within_limit("warning", warnings) + &within_limit("notice", notices)
}
