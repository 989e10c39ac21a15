use super::*;
use crate::profile::sample::{self, SampleSite};
use crate::profile::{ErrorKind, HeapError, Layout, Profile, Site, Status};
use crate::report::budget::Budgets;
use crate::report::diff::Edits;
use crate::report::select::SelectedProfile;

const PUSH: &str = "alloc::vec::Vec<T>::push";

fn shown(base: &Profile, head: &Profile, format: Format) -> String {
    let [base, head] = [base, head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    String::from_utf8(DiffReport { diff: &diff, verdict: None }.render(format, None).unwrap()).unwrap()
}

/// `count` tests that each allocate on a line of their own, or all on one.
fn suite(count: usize, calls: u64, is_shared: bool) -> Profile {
    let names: Vec<_> = (0..count).map(|n| format!("tests::größe_{n}")).collect();
    let frames: Vec<_> =
        (0..count).map(|n| format!("demo::f@a.rs:{}", if is_shared { 7 } else { n + 1 })).collect();
    let stacks: Vec<_> = frames.iter().map(|frame| [frame.as_str(), PUSH]).collect();
    let sites: Vec<[SampleSite; 1]> = stacks.iter().map(|stack| [(&stack[..], calls, 8 * calls)]).collect();
    sample::profile(
        &names.iter().zip(&sites).map(|(name, sites)| (name.as_str(), &sites[..])).collect::<Vec<_>>(),
    )
}

#[test]
fn a_cause_in_two_hundred_tests_is_told_once() {
    for format in [Format::Text, Format::Markdown] {
        let text = shown(&suite(200, 1, true), &suite(200, 7, true), format);
        assert_eq!(text.matches("a.rs:7").count(), 1);
        assert!(text.contains("200 tests: +1,200 calls, +9,600 bytes at "), "{text}");
    }
}

#[test]
fn markdown_fits_and_keeps_what_matters() {
    let (base, mut head) = (suite(3000, 1, false), suite(3000, 2, false));
    head.tests[2000].sites[0].allocations = 999;
    head.tests[2999].status = Some(Status::Failed);
    let text = shown(&base, &head, Format::Markdown);
    assert!((9_000..10_000).contains(&text.len()));
    assert!(
        text.contains("+998 calls") && text.contains("failed in the head") && text.contains("are left out")
    );
    assert_eq!(text.matches("<details>").count(), text.matches("</details>").count());
    assert!(!shown(&suite(3, 1, false), &suite(3, 2, false), Format::Markdown).contains("are left out"));
}

#[test]
fn annotations_stop_at_ten_and_say_so() {
    let (base, head) = (suite(30, 1, false), suite(30, 2, false));
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let text = annotations::commands(DiffReport { diff: &diff, verdict: None }, |file, line| {
        Some((format!("a,b:/{file}"), line))
    });
    assert_eq!(text.lines().count(), 10);
    assert!(
        text.starts_with("::warning file=a%2Cb%3A/a.rs,line=1,title=") && text.contains("21 more lines"),
        "{text}"
    );
}

#[test]
fn names_stay_text() {
    let name = "`a`|<b>@c;\n```\n::error::%0A";
    let [base, head] =
        [1, 2].map(|calls| sample::profile(&[(name, &[(&["demo::f<[u8; 2]>\n```@a.rs:1"], calls, 1)])]));
    let markdown = shown(&base, &head, Format::Markdown);
    assert!(markdown.contains(r"| ```` `a`\|<b>@c;\n```\n::error::%0A ```` | 1 → 2 (+1) |"), "{markdown}");
    assert_eq!(
        markdown.lines().filter(|line| line.starts_with("```") && !line.starts_with("````")).count(),
        2
    );
    assert!(!shown(&base, &head, Format::Text).contains("\n::error"));
    frames_of(&shown(&base, &head, Format::Svg))
        .iter()
        .find(|(title, _)| title.contains("f<[u8; 2]>"))
        .unwrap();
}

/// Each frame's tooltip and colour.
fn frames_of(svg: &str) -> Vec<(String, String)> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let frame = |title: roxmltree::Node| {
        Some((title.text()?.to_owned(), title.next_sibling_element()?.attribute("fill")?.to_owned()))
    };
    document.descendants().filter(|node| node.has_tag_name("title")).filter_map(frame).collect()
}

#[test]
fn a_graph_of_many_tests_has_those_that_changed_most_and_the_change_of_all() {
    let names = Vec::from_iter((1..=30).map(|number| format!("t{number}")));
    let profile = |growth: u64| {
        let sites = Vec::from_iter((1..=30).map(|at| [(&["demo::t", PUSH][..], 1 + growth * at, 8)]));
        sample::profile(&Vec::from_iter(names.iter().zip(&sites).map(|(name, sites)| (&**name, &sites[..]))))
    };
    let svg = shown(&profile(0), &profile(1), Format::Svg);
    let tests =
        frames_of(&svg).into_iter().filter_map(|(title, _)| title.strip_prefix('t')?[..2].parse().ok());
    let mut tests: Vec<u32> = tests.collect();
    tests.sort_unstable();
    assert_eq!(tests, [26, 27, 28, 29, 30]);
    assert!(svg.contains("+465 calls") && svg.contains("only the 5 that changed most"));
}

#[test]
fn the_graph_shows_removed_stacks_and_a_parent_its_childrens_change() {
    let kept: SampleSite = (&["demo::t", "demo::kept", PUSH], 10, 10);
    let base = sample::profile(&[("t", &[kept, (&["demo::t", "demo::gone", PUSH], 30, 30)])]);
    let head = sample::profile(&[("t", &[kept, (&["demo::t", "demo::new", PUSH], 5, 5)])]);
    let frames = frames_of(&shown(&base, &head, Format::Svg));
    let fill = |start: &str| &frames.iter().find(|(title, _)| title.starts_with(start)).expect(start).1;
    assert!(fill("demo::gone: 30 → 0, -30 (30 wide").ends_with(",255)"));
    assert!(fill("demo::t: 40 → 15, -25 (45 wide").ends_with(",255)"));
    assert!(fill("demo::new: 0 → 5, +5").starts_with("rgb(255,"));
    assert_eq!(fill("demo::kept: 10 "), "rgb(222,222,222)");
}

#[test]
fn a_call_tree_shortens_long_runs_and_leaves_out_what_stayed() {
    let names: Vec<String> = (1..=9).map(|n| format!("demo::f{n}")).collect();
    let deep: Vec<&str> = names.iter().map(String::as_str).collect();
    let same: SampleSite = (&["demo::f1", "demo::same"], 500, 500);
    let [base, head] = [1, 13].map(|calls| sample::profile(&[("t", &[same, (&deep, calls, 1)])]));
    let expected = "```diff\n+12  demo::f1\n+12    demo::f2\n+12      (4 frames)\n+12        demo::f7\n\
                    +12          demo::f8\n+12            demo::f9\n```";
    let markdown = shown(&base, &head, Format::Markdown);
    assert!(markdown.contains(expected), "{markdown}");
}

#[test]
fn a_heap_error_is_annotated_at_its_line_and_its_type_stays_text() {
    let (base, mut head) = (suite(2, 1, true), suite(2, 1, true));
    for test in &mut head.tests {
        test.is_guarded = true;
        test.errors.push(HeapError {
            kind: ErrorKind::Overrun,
            count: 2,
            block: Some(Layout { size: 10, align: None }),
            freed_as: None,
            offsets: Some((10, 13)),
            allocated: Some(Site { type_: Some("Vec<u8>\n::error".into()), ..test.sites[0].clone() }),
            freed: None,
            culprit: None,
            protect: None,
        });
    }
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let text = annotations::commands(DiffReport { diff: &diff, verdict: None }, |file, line| {
        Some((file.into(), line))
    });
    assert!(text.starts_with("::error file=a.rs,line=7,title=Heap error::overrun: the Vec<u8>"), "{text}");
    assert!(
        text.contains("4 bytes written past its end (offsets 10 to 13); 4 times")
            && text.lines().count() == 1
    );
    let markdown = shown(base.stored, head.stored, Format::Markdown);
    assert!(
        markdown.contains(", 1 heap error.") && markdown.contains("- overrun: the `Vec<u8>"),
        "{markdown}"
    );
}

#[test]
fn the_text_fits_a_screen_and_ends_with_the_verdict() {
    let (base, mut head) = (suite(3000, 1, false), suite(3010, 2, false));
    head.tests[2000].sites[0].allocations = 999;
    head.tests[2999].status = Some(Status::Failed);
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let budgets = Budgets::parse("b.toml".as_ref(), "default.growth.calls = 0").unwrap();
    let report = DiffReport { diff: &diff, verdict: Some(&budgets.review(&diff)) };
    let text = String::from_utf8(report.text(None, Some("Or accept it."))).unwrap();
    let lines = Vec::from_iter(text.lines());
    assert!((35..=43).contains(&lines.len()) && text.contains("failed in the head"), "{text}");
    let [.., verdict, cause, next] = lines[..] else { panic!("{text}") };
    assert!(
        verdict.starts_with("Verdict: 2,999 tests over budget") && cause.contains("+998 calls"),
        "{text}"
    );
    assert_eq!(next, "Next: allocate less there. Or accept it.");
    assert!(report.text(Some(100), None).len() > 10 * text.len());
    assert!(
        String::from_utf8(report.render(Format::Markdown, None).unwrap())
            .unwrap()
            .contains("`alloc-flame accept`")
    );
}

#[test]
fn only_a_test_that_one_side_ignores_is_listed() {
    let mut sides = [(); 2].map(|()| sample::profile(&[("always", &[]), ("newly", &[]), ("ran", &[])]));
    sides.iter_mut().for_each(|side| side.tests[0].status = Some(Status::Ignored));
    sides[1].tests[1].status = Some(Status::Ignored);
    for format in [Format::Text, Format::Markdown] {
        let text = shown(&sides[0], &sides[1], format);
        assert!(text.contains("newly") && !text.contains("always"), "{text}");
    }
}

#[test]
fn the_headline_gives_shares_of_the_whole_suite() {
    let side = |calls, bytes| {
        sample::profile(&[
            ("big", &[(&["demo::g@a.rs:1"], 990, 9000)]),
            ("small", &[(&["demo::f@a.rs:7"], calls, bytes)]),
        ])
    };
    let text = shown(&side(10, 1000), &side(20, 500), Format::Text);
    assert!(
        text.starts_with(
            "10 more calls (+1.0%), 500 fewer bytes (−5.0%), as many bytes at peak, in 1 test.\n"
        ),
        "{text}"
    );
}

#[test]
fn each_caller_of_a_dependency_is_charged_its_own_growth() {
    let side = |first, second| {
        let [grow, push] = ["dep::grow@dep-1.0.0/src/lib.rs:5", "dep::push@dep-1.0.0/src/lib.rs:9"];
        let sites: [SampleSite; 3] = [
            (&["demo::a@a.rs:1", grow], first, 8 * first),
            (&["demo::a@a.rs:1", push], first, 8 * first),
            (&["demo::b@b.rs:2", grow], second, 8 * second),
        ];
        sample::profile(&[("t", &sites)])
    };
    let text = shown(&side(1, 1), &side(6, 4), Format::Text);
    assert!(text.contains("t: +10 calls, +80 bytes at a.rs:1\n      on 2 lines of dependencies"), "{text}");
    assert!(text.contains("t: +3 calls, +24 bytes at dep-1.0.0/src/lib.rs:5 via b.rs:2"), "{text}");
}

#[test]
fn a_large_saving_comes_before_a_small_cost() {
    let side = |calls, bytes| {
        sample::profile(&[("t", &[(&["demo::a@a.rs:1"], calls, 8000), (&["demo::b@b.rs:2"], 1, bytes)])])
    };
    let text = shown(&side(1000, 1 << 20), &side(1010, 8), Format::Text);
    assert!(text.find("b.rs:2").unwrap() < text.find("a.rs:1").unwrap(), "{text}");
}

#[test]
fn one_time_work_is_counted_once() {
    let side = |calls| {
        let sites: &[SampleSite] = &[
            (&["demo::t@a.rs:1"], 100, 100),
            (&["std::sync::lazy_lock::LazyLock<T,F>::force", "demo::table@a.rs:9"], calls, calls),
        ];
        let mut profile = sample::profile(&[("a", sites), ("b", sites), ("c", sites)]);
        profile.mark_one_time_work();
        profile
    };
    let text = shown(&side(100), &side(140), Format::Text);
    assert!(text.starts_with("40 more calls (+10.0%), 40 more bytes (+10.0%)"), "{text}");
    assert!(text.contains("One-time work: +40 calls, +40 bytes at a.rs:9"), "{text}");
}
