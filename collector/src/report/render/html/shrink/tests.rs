use crate::profile::{Metric, Profile, sample};
use crate::report::diff::{Diff, Edits};
use crate::report::render::Request;
use crate::report::render::html::data::{PageData, Test};
use crate::report::render::html::rows::Listing;
use crate::report::render::html::{Review, comparison, profile};
use crate::report::select::{Detail, SelectedProfile};

const LIGHT: u64 = 5000;
const ROOM: usize = 200_000;

/// `many` has [`LIGHT`] sites of `calls` calls each, one with many calls, and one with many bytes.
fn suite(calls: u64) -> Profile {
    let names: Vec<String> = (1..=LIGHT).map(|n| format!("light_{n}@src/lib.rs:{n}")).collect();
    let stacks: Vec<[&str; 2]> = names.iter().map(|name| ["outer@src/a.rs:1", name]).collect();
    let mut sites: Vec<sample::SampleSite> = stacks.iter().map(|stack| (&stack[..], calls, 8)).collect();
    sites.push((&["outer@src/a.rs:2", "busy@src/a.rs:3"], 900, 900));
    sites.push((&["large@src/a.rs:4"], 1, 70_000));
    sample::profile(&[("many", &sites), ("tiny", &[(&["only@src/b.rs:1"], 1, 1)])])
}

/// A stack's names, innermost first.
fn names(report: &PageData, stack: u32) -> String {
    let frames = report.graphs.stacks.labels_upwards(stack);
    frames.map(|frame| &*report.graphs.frames[frame as usize].0).collect::<Vec<_>>().join(" ")
}

fn calls_by_stack(report: &PageData, test: &Test) -> Vec<(String, u64)> {
    let mut calls: Vec<_> =
        test.selected.stacks.iter().map(|(stack, figures)| (names(report, *stack), figures[0])).collect();
    calls.sort();
    calls
}

/// The function and the calls of each row in a list of call sites or causes.
fn calls_by_site(report: &PageData, listing: &Listing) -> Vec<(String, u64)> {
    let (rows, places) = (report.rows.rows.values(), report.rows.places.values());
    let list = report.rows.lists.values()[listing.sites[0] as usize].iter().map(|&row| rows[row as usize]);
    list.map(|row| (places[row.place as usize].function.clone(), row.figure.unwrap() as u64)).collect()
}

#[test]
fn light_stacks_and_sites_are_joined_and_every_call_is_still_there() {
    let profile = suite(1);
    let profile = SelectedProfile::whole(&profile);
    let request = Request::new(&profile, Metric::Calls, Detail::Trimmed);
    let report = profile::page(&request, usize::MAX);
    assert!(!report.graphs.lacks_frame_lines && report.joined_sites.is_none());
    let report = profile::page(&request, ROOM);
    assert!(serde_json::to_vec(&report).unwrap().len() < 2 * ROOM);

    let [many, tiny] = &report.graphs.tests[..] else { panic!("two tests") };
    let expected = [("(smaller stacks) outer", LIGHT), ("busy outer", 900), ("large", 1)];
    assert_eq!(calls_by_stack(&report, many), expected.map(|(names, calls)| (names.to_owned(), calls)));
    assert_eq!(calls_by_stack(&report, tiny), [("only".to_owned(), 1)]);
    assert!(report.graphs.lacks_frame_lines && many.has_joined_stacks && !tiny.has_joined_stacks);

    let calls_at = |start: &str| -> u64 {
        let [own, of_suite] = [&many.selected.listing, &report.suite[0]].map(|listing| {
            calls_by_site(&report, listing)
                .iter()
                .filter(|row| row.0.starts_with(start))
                .map(|row| row.1)
                .sum()
        });
        assert_eq!(own, of_suite);
        own
    };
    let joined = calls_at("(smaller call sites)");
    assert_eq!([calls_at("busy"), calls_at("large"), calls_at("light") + joined], [900, 1, LIGHT]);
    let count = crate::support::text::grouped(joined);
    assert!(
        joined > 0 && report.joined_sites.as_ref().unwrap().contains(&format!(" {count} call sites")),
        "{:?}",
        report.joined_sites
    );
}

#[test]
fn both_sides_of_a_diff_keep_their_sums() {
    let (base, head) = (suite(1), suite(3));
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let [whole, report] = [usize::MAX, ROOM].map(|room| comparison::page(&diff, Review::default(), room));
    let causes = calls_by_site(&report, &report.suite[0]);
    assert_eq!((causes.len(), causes), (LIGHT as usize, calls_by_site(&whole, &whole.suite[0])));
    let many = report.graphs.tests.iter().find(|test| test.label == "many").unwrap();
    let stacks = &many.comparison.as_ref().unwrap().stacks;
    let joined =
        stacks.iter().find(|(stack, ..)| names(&report, *stack) == "(smaller stacks) outer").unwrap();
    assert_eq!((joined.1[0], joined.1[report.metrics.len()]), (3 * LIGHT, LIGHT));
}

#[test]
fn each_scope_keeps_its_sums() {
    let mut profile = suite(1);
    let many = &mut profile.tests[0];
    many.knows_library = true;
    many.sites.iter_mut().step_by(3).for_each(|site| site.library = true);
    let expected =
        [&*many, &many.part(crate::profile::Part::Library, false)].map(|it| it.value(Metric::Calls).unwrap());
    let profile = SelectedProfile::whole(&profile);
    let request = Request::new(&profile, Metric::Calls, Detail::Trimmed);
    let report = profile::page(&request, ROOM);

    let many = &report.graphs.tests[0];
    assert!(many.has_joined_stacks && many.selected.listing.details.len() < LIGHT as usize);
    let of_lines = [&many.selected.listing, &many.library.as_ref().unwrap().listing]
        .map(|listing| calls_by_site(&report, listing).iter().map(|row| row.1).sum::<u64>());
    let [others, library] = [&many.selected.stacks, &many.library.as_ref().unwrap().stacks]
        .map(|stacks| stacks.iter().map(|(_, figures)| figures[0]).sum::<u64>());
    assert_eq!((of_lines, [others + library, library]), (expected, expected));
}

#[test]
fn a_light_stack_that_changed_is_not_joined() {
    let (base, mut head) = (suite(2), suite(2));
    let changed = &mut head.tests[0].sites[LIGHT as usize / 2];
    (changed.allocations, changed.frees) = (1, 1);
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let report = comparison::page(&diff, Review::default(), ROOM);
    let many = report.graphs.tests.iter().find(|test| test.label == "many").unwrap();
    let stacks = &many.comparison.as_ref().unwrap().stacks;
    let moved =
        Vec::from_iter(stacks.iter().filter(|(_, figures)| figures[0] != figures[report.metrics.len()]));
    assert!(many.has_joined_stacks && moved.len() == 1);
    assert!(names(&report, moved[0].0).starts_with("light_"));
}

#[test]
fn the_library_has_a_share_of_the_peak_only_if_it_has_none_of_its_own() {
    for has_own in [true, false] {
        let mut profile = sample::profile(&[("t", &[(&["only@src/b.rs:1"], 1, 1)])]);
        (profile.tests[0].knows_library, profile.tests[0].coverage.own_peaks) = (true, has_own);
        let profile = SelectedProfile::whole(&profile);
        let request = Request::new(&profile, Metric::Calls, Detail::Trimmed);
        assert_eq!(profile::page(&request, ROOM).shares_peak, [false, !has_own]);
    }
}
