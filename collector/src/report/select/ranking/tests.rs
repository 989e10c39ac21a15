use super::*;
use crate::profile::sample::{self, SampleSite};
use crate::profile::{Coverage, History, Point, Profile, Sampled};
use crate::report::select::{Detail, Grouping, SelectedProfile, View};

const PUSH: &str = "alloc::vec::Vec<T>::push";
const CLONE: &str = "<alloc::string::String as core::clone::Clone>::clone";

/// Ranks the profile's call sites, and describes each row with `describe`.
fn rows<T>(
    profile: &Profile,
    (grouping, callers_of): (Grouping, Option<(&str, u32)>),
    metric: Metric,
    describe: impl Fn(&Ranked) -> T,
) -> Vec<T> {
    let (view, selected) = (View::new(profile, Detail::Trimmed), SelectedProfile::whole(profile));
    let tests = || selected.tests.iter();
    let mut grouper = Grouper::new(&view, grouping);
    grouper.callers_of = callers_of;
    let ranked = grouper.rank(tests(), metric);
    let from_all_stacks = rank(tests().map(|test| grouper.group(test)), metric);
    assert!(ranked.iter().map(summary).eq(from_all_stacks.iter().map(summary)));
    ranked.iter().map(describe).collect()
}

const BY_LINE: (Grouping, Option<(&str, u32)>) = (Grouping::Line, None);

/// The figure, followed by the parts of the key that are known.
fn summary(row: &Ranked) -> String {
    let key = &row.site.key;
    let name = row.site.function.as_ref().or(row.site.krate.as_ref()).filter(|_| key.line.is_none());
    let words = [Some(row.figure().to_string()), key.location()].into_iter().flatten();
    Vec::from_iter(words.chain(name.into_iter().chain(&key.call).map(|it| it.to_string()))).join(" ")
}

/// The test's site that has this many allocations.
fn site_with(profile: &mut Profile, test: usize, allocations: u64) -> &mut Site {
    profile.tests[test].sites.iter_mut().find(|site| site.allocations == allocations).unwrap()
}

fn suite() -> Profile {
    let first: &[SampleSite] = &[
        (&["demo::a@t.rs:1", "demo::parse::<u8>@p.rs:7", PUSH], 1, 0),
        (&["demo::a@t.rs:2", "demo::parse::<u16>@p.rs:7", PUSH], 2, 0),
        (&["demo::a@t.rs:2", "demo::parse::<u16>@p.rs:7", CLONE], 4, 0),
        (&["demo::a@t.rs:3", "dep::run@dep-1.0.0/src/lib.rs:9", PUSH], 8, 0),
    ];
    let second: &[SampleSite] =
        &[(&["demo::b@t.rs:9", "demo::parse::<u8>@p.rs:7", PUSH], 16, 0), (&[], 32, 0)];
    sample::profile(&[("a", first), ("b", second)])
}

#[test]
fn a_call_site_is_a_line_and_its_call_whatever_the_instance_caller_or_test() {
    let expected = ["32 (no stack)", "19 p.rs:7 Vec::push", "8 t.rs:3 dep::run", "4 p.rs:7 String::clone"];
    assert_eq!(rows(&suite(), BY_LINE, Metric::Calls, summary), expected);
    let tests = rows(&suite(), BY_LINE, Metric::Calls, |row| format!("{:?}", row.tests));
    assert_eq!(tests[1], r#"[("b", 16), ("a", 3)]"#);
    assert!(rows(&suite(), BY_LINE, Metric::Bytes, summary).is_empty());
}

#[test]
fn other_groupings_split_the_same_calls() {
    let mut profile = suite();
    site_with(&mut profile, 0, 4).type_ = Some("String".into());
    let by = |grouping| rows(&profile, (grouping, None), Metric::Calls, summary);
    let functions =
        ["32 (no stack)", "17 p.rs demo::parse::<u8>", "8 t.rs demo::a", "6 p.rs demo::parse::<u16>"];
    assert_eq!(by(Grouping::Function), functions);
    assert_eq!(by(Grouping::Crate), ["32 (no stack)", "23 demo", "8 dep"]);
    assert_eq!(by(Grouping::Type), ["59", "4"]);
}

#[test]
fn callers_are_ranked_by_what_they_allocate_through_the_line() {
    let callers = |place| rows(&suite(), (Grouping::Line, Some(place)), Metric::Calls, summary);
    let expected =
        ["16 t.rs:9 demo::parse::<u8>", "6 t.rs:2 demo::parse::<u16>", "1 t.rs:1 demo::parse::<u8>"];
    assert_eq!(callers(("p.rs", 7)), expected);
    assert_eq!(callers(("t.rs", 3)), ["8 (no caller)"]);
}

#[test]
fn peaks_add_up_within_a_test_and_not_across_tests() {
    let mut profile = suite();
    for (test, allocations, peak, type_) in [(0, 1, 30, "A"), (0, 2, 40, "A"), (1, 16, 60, "B")] {
        let site = site_with(&mut profile, test, allocations);
        (site.peak, site.type_) = (peak, Some(type_.into()));
    }
    let describe = |row: &Ranked| (row.value, row.types.phrase().unwrap(), row.tests.len());
    assert_eq!(rows(&profile, BY_LINE, Metric::Peak, describe), [(70, "A".to_owned(), 2)]);
    profile.tests[0].coverage.frees = false;
    assert_eq!(rows(&profile, BY_LINE, Metric::Peak, describe), [(60, "B".to_owned(), 1)]);
}

#[test]
fn a_line_in_several_regions_is_one_row_with_a_share_for_each() {
    let line = "demo::f@a.rs:1";
    let sites: &[SampleSite] = &[
        (&["region get", line, PUSH], 1, 0),
        (&["region get", "region put", line, PUSH], 2, 0),
        (&[line, "region get", PUSH], 4, 0),
        (&[line, PUSH], 8, 0),
    ];
    let describe = |row: &Ranked| format!("{} {:?}", summary(row), row.regions());
    // Trimming keeps a call into std only straight after the code that makes it, so the third has no call.
    let expected =
        [r#"11 a.rs:1 Vec::push [("region put", 2), ("region get", 1)]"#, r#"4 a.rs:1 [("region get", 4)]"#];
    assert_eq!(rows(&sample::profile(&[("t", sites)]), BY_LINE, Metric::Calls, describe), expected);
}

/// A run of two seconds. Each stack has a line, and its live bytes after one second and after two.
fn growing(sample_bytes: Option<u64>, stacks: &[(u32, [u64; 2])]) -> Profile {
    let names =
        Vec::from_iter(stacks.iter().enumerate().map(|(at, (line, _))| format!("demo::f{at}@a.rs:{line}")));
    let frames = Vec::from_iter(names.iter().map(|name| [name.as_str()]));
    let sites = Vec::from_iter(frames.iter().zip(1..).map(|(frames, number)| (&frames[..], number, 0)));
    let mut profile = sample::profile(&[("t", &sites)]);
    for ((_, live), number) in stacks.iter().zip(1..) {
        // All of its blocks are replaced in each second.
        let points = [(1000, live[0], live[0]), (2000, live[1], live[0] + live[1])];
        let points =
            points.map(|(time, live, bytes)| (time, Point { live, bytes, ..Point::default() })).into();
        let site = site_with(&mut profile, 0, number);
        site.series = Some(Box::new(Series { points, sample_bytes, ..Series::default() }));
        site.sampled = sample_bytes.map(|interval| Box::new(Sampled { interval, ..Sampled::default() }));
    }
    let test = &mut profile.tests[0];
    test.coverage = Coverage { history: true, sample_bytes, ..test.coverage };
    test.history =
        Some(History { times: vec![0, 1000, 2000], resident: vec![None; 3], ..History::default() });
    test.look_at(None, None);
    profile
}

#[test]
fn growth_is_net_and_sites_that_stand_still_or_shrink_come_last() {
    let stacks = [(1, [500, 100]), (2, [70, 70]), (3, [0, 900]), (3, [800, 0]), (4, [0, 300]), (5, [0, 0])];
    let expected = ["300 a.rs:4", "100 a.rs:3", "0 a.rs:2", "-400 a.rs:1"];
    assert_eq!(rows(&growing(None, &stacks), BY_LINE, Metric::Growth, summary), expected);
}

#[test]
fn sampled_growth_ranks_a_sure_leak_above_a_cache_that_may_not_have_grown() {
    // Sampled once in 100 bytes, the 2 MB that the cache turns over have a deviation of 14 kB, and the
    // leak's 10 kB one of 1 kB.
    let stacks = [(1, [1_000_000, 1_020_000]), (2, [0, 10_000])];
    let by_growth = |sample_bytes| rows(&growing(sample_bytes, &stacks), BY_LINE, Metric::Growth, summary);
    assert_eq!(by_growth(None), ["20000 a.rs:1", "10000 a.rs:2"]);
    assert_eq!(by_growth(Some(100)), ["10000 a.rs:2", "20000 a.rs:1"]);
}

#[test]
fn by_call_a_stack_counts_once_for_each_of_its_lines() {
    let sites: &[SampleSite] = &[
        (&["demo::t@t.rs:1", "demo::walk@p.rs:2", "demo::walk@p.rs:2", "demo::walk@p.rs:3", PUSH], 1, 0),
        (&["demo::t@t.rs:1", "demo::walk@p.rs:2", "demo::walk::{{closure}}@p.rs:2", CLONE], 2, 0),
        (&["demo::t@t.rs:1", "demo::walk@p.rs:4", "dep::run@dep-1.0.0/src/lib.rs:9", PUSH], 4, 0),
        (&[], 8, 0),
    ];
    let profile = sample::profile(&[("t", sites)]);
    let expected = ["8 (no stack)", "7 t.rs:1", "4 p.rs:4", "3 p.rs:2", "1 p.rs:3"];
    assert_eq!(rows(&profile, (Grouping::Call, None), Metric::Calls, summary), expected);
    assert_eq!(with_shares(&profile, Grouping::Call, |it| it.total.map(|it| it.value)), Some(15));
}

fn with_shares<T>(profile: &Profile, grouping: Grouping, read: impl FnOnce(Ranking) -> T) -> T {
    let (view, selected) = (View::new(profile, Detail::Trimmed), SelectedProfile::whole(profile));
    read(Ranking::new(&Grouper::new(&view, grouping), &Vec::from_iter(&selected.tests), Metric::Calls))
}

#[test]
fn each_static_counts_once_even_where_they_share_a_line() {
    const FORCE: &str = "std::sync::lazy_lock::LazyLock<T,F>::force";
    let names = |test| [test, FORCE, "demo::NAMES::{{closure}}@p.rs:1", "demo::table@p.rs:9", PUSH];
    let (in_a, in_b) = (names("demo::a@t.rs:1"), names("demo::b@t.rs:2"));
    let words = ["demo::b@t.rs:3", FORCE, "demo::WORDS::{{closure}}@p.rs:2", "demo::table@p.rs:9", PUSH];
    let each: SampleSite = (&["demo::work@p.rs:5", PUSH], 70, 0);
    let mut profile =
        sample::profile(&[("a", &[(&in_a, 100, 0), each]), ("b", &[(&in_b, 101, 0), (&words, 20, 0), each])]);
    profile.mark_one_time_work();
    assert_eq!(
        rows(&profile, BY_LINE, Metric::Calls, summary),
        ["140 p.rs:5 Vec::push", "121 p.rs:9 Vec::push"]
    );
    assert_eq!(with_shares(&profile, Grouping::Line, |it| it.total.map(|it| it.value)), Some(261));
}

#[test]
fn a_stress_test_is_named_and_can_be_outweighed() {
    let usual: &[SampleSite] = &[(&["demo::f@p.rs:1", PUSH], 9, 0), (&["demo::f@p.rs:2", PUSH], 1, 0)];
    let stress: &[SampleSite] = &[(&["demo::f@p.rs:2", PUSH], 970, 0)];
    let profile = sample::profile(&[("a", usual), ("b", usual), ("c", usual), ("stress", stress)]);
    with_shares(&profile, Grouping::Line, |mut ranking| {
        assert_eq!(ranking.dominant_tests(), Some((vec!["stress"], 0.97)));
        assert_eq!(ranking.share(&ranking.rows[0]), Some(0.973));
        ranking.weigh_tests_equally();
        let mean = |row| (summary(row), (ranking.mean_share(row).unwrap() * 1000.0).round());
        let expected =
            [("27 p.rs:1 Vec::push".to_owned(), 675.0), ("973 p.rs:2 Vec::push".to_owned(), 325.0)];
        assert_eq!(Vec::from_iter(ranking.rows.iter().map(mean)), expected);
    });
    let even = sample::profile(&[("a", usual), ("b", usual), ("c", usual)]);
    assert!(with_shares(&even, Grouping::Line, |ranking| ranking.dominant_tests().is_none()));
}
