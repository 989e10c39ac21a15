//! The HTML report. What happens in the browser is in `web-checks/browser`.

pub mod profiles;
mod views;
mod workday;

use std::fs;
use std::process::Command;

use crate::support::{Run, alloc_flame, has_program, repository, skip};
use profiles::AWKWARD;

#[test]
#[ignore = "slow"]
fn the_reports_work_in_chromium_and_firefox() {
    let checks = repository().join("collector/web-checks");
    let has_packages =
        || checks.join("node_modules").is_dir() || skip("needs `npm ci` in collector/web-checks");
    if !(has_program("node") && has_program("chromium") && has_program("firefox-esr") && has_packages()) {
        return;
    }
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let (base, head) = (profiles::base(folder), profiles::head(folder));
    let others = [
        profiles::deep,
        profiles::wide,
        views::uneven,
        views::inspected,
        views::growing,
        views::sampled,
        views::mixed,
        views::sampled_growth,
        workday::suite,
        workday::plateau,
        workday::partly_once,
        workday::two_statics,
    ]
    .map(|write| write(folder));
    for profile in others.iter().chain([&head]) {
        alloc_flame(["render", "-o"]).arg(profile.with_extension("html")).arg(profile).run().exits(0);
    }
    let _ = [false, true].map(|is_head| workday::crowded(folder, is_head));
    for command in [
        "render mixed.json --regions-only -o regions.html",
        "render suite.json --top 3 -o top.html",
        "render suite.json --scope all -o all.html",
        "diff calm.json crowded.json -o crowded.html",
    ] {
        alloc_flame(command.split(' ')).current_dir(folder).run().exits(0);
    }
    let sides = [false, true].map(|is_head| views::reviewed(folder, is_head));
    for (name, growth, code) in [("broken", "calls = 10", 1), ("kept", "calls = 600", 0)] {
        let tests = if code == 0 { "[[test]]\nname = \"grows\"" } else { "[default]" };
        fs::write(folder.join("budgets.toml"), format!("{tests}\ngrowth = {{ {growth} }}\n")).unwrap();
        let mut diff = alloc_flame(["diff", "--config", "budgets.toml", "-o", &format!("{name}.html")]);
        diff.args(&sides).current_dir(folder).run().exits(code);
    }
    alloc_flame(["diff", "--format", "html", "-o", "diff.html"])
        .args([base, head])
        .current_dir(folder)
        .run()
        .exits(0);

    for (browser, scenarios) in [("chromium", "report.test.js"), ("firefox-esr", "browser/main-path.js")] {
        let path = Command::new("sh").args(["-c", &format!("command -v {browser}")]).run().exits(0).stdout;
        let mut node = Command::new("node");
        node.arg(checks.join(scenarios)).env("BROWSER", path.trim());
        node.env("ALLOC_FLAME", env!("CARGO_BIN_EXE_alloc-flame"));
        let ran = node.env("REPORTS", folder).env("AWKWARD", AWKWARD).run();
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn a_site_that_does_not_grow_is_named_by_the_types_that_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let ran =
        alloc_flame(["sites", "--metric", "growth"]).arg(workday::plateau(folder.path())).run().exits(0);
    ran.prints("demo::cache; Page 96%, Key 3%\n");
}

#[test]
fn text_does_not_speak_for_steps_or_blocks_of_other_lines() {
    let folder = tempfile::tempdir().unwrap();
    let mut render = alloc_flame(["render", "--format", "text", "--test", "remarks"]);
    let ran = render.arg(views::uneven(folder.path())).run().exits(0);
    ran.prints("demo::grow > Vec::push; grew to 512 bytes in 7 steps over several lines\n")
        .prints("demo::make > Vec::push\n")
        .prints("; 9 of 10 never freed; 30 bytes per repeat outlive");
}

#[test]
fn no_name_can_end_a_script_and_the_output_is_reproducible() {
    let folder = tempfile::tempdir().unwrap();
    let render = || {
        alloc_flame(["render", "--format", "html"]).arg(profiles::head(folder.path())).run().exits(0).stdout
    };
    let page = render();
    assert_eq!((page.matches("</script").count(), page.matches("<!--").count()), (2, 0));
    assert!(page == render());
}

#[test]
fn a_report_of_one_test_holds_nothing_of_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut render = alloc_flame(["render", "--format", "html", "--test", "parse_small"]);
    let page = render.arg(profiles::head(folder.path())).run().exits(0).stdout;
    assert!(page.contains("demo::parse"));
    assert!(["parse_large", "demo::index", "all.push(key)"].iter().all(|other| !page.contains(other)));
}

#[test]
fn awkward_names_stay_text_in_svg_and_markdown() {
    let folder = tempfile::tempdir().unwrap();
    let (base, head) = (profiles::base(folder.path()), profiles::head(folder.path()));
    let diff = |format| alloc_flame(["diff", "--format", format]).args([&base, &head]).run().exits(0).stdout;
    for svg in [alloc_flame(["render"]).arg(&head).run().exits(0).stdout, diff("svg")] {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = roxmltree::Document::parse_with_options(&svg, options).unwrap();
        let titles =
            document.descendants().filter(|node| node.has_tag_name("title")).filter_map(|node| node.text());
        assert_eq!(titles.filter(|title| title.starts_with(AWKWARD)).count(), 2, "the test and its function");
    }
    // A code span needs a longer fence than the backticks that it holds.
    assert!(diff("markdown").contains(&format!("`` {AWKWARD} ``")), "{}", diff("markdown"));
}

#[test]
fn files_per_test_stay_in_their_folder() {
    let (input, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let nested = output.path().join("a/b/c");
    for format in ["html", "svg", "pprof"] {
        let mut render = alloc_flame(["render", "--format", format, "--out-dir"]);
        render.arg(&nested).arg(profiles::head(input.path())).run().exits(0);
    }
    let counts = nested.ancestors().take(4).map(|folder| fs::read_dir(folder).unwrap().count());
    assert_eq!(counts.collect::<Vec<_>>(), [3 * 7, 1, 1, 1]);
}
