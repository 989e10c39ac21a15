//! No report lets an estimate pass for a count.

use std::io::Read;

use super::record;
use crate::kernel::Subject;
use crate::support::{Run, alloc_flame, totals};

#[test]
#[ignore = "slow"]
fn every_output_marks_its_estimates() {
    let subject = Subject::new("sampling-plain");
    let profile = record(&subject, "sampled.json", &["--sample=2KiB"], &["tiny"]);
    let report = totals(&profile);
    let test = &report["tests"][0];
    assert_eq!((&report["sample_bytes"], &test["estimated"]), (&2048.into(), &true.into()));
    assert!(test["temporary"].is_null() && test["margins"]["temporary"].is_null(), "{test:#}");
    let grouped = |value: &serde_json::Value| {
        let value = value.as_u64().unwrap();
        format!("{},{:03}", value / 1000, value % 1000)
    };
    let bytes = format!("~{} ± {}", grouped(&test["bytes"]), grouped(&test["margins"]["bytes"]));

    let output =
        |arguments: &[&str]| alloc_flame(arguments).arg(&profile).arg("--metric=bytes").output().unwrap();
    for format in ["--format=text", "--format=svg"] {
        let text = String::from_utf8(output(&["render", format]).stdout).unwrap();
        assert!(text.contains(&bytes) && text.contains("95%"), "no `{bytes}` in:\n{text:.3000}");
    }
    for command in [&["sites"][..], &["render", "--format=text"]] {
        let text = String::from_utf8(output(command).stdout).unwrap();
        let row = text.lines().find(|line| line.contains("workload::tiny")).unwrap();
        assert!(row.trim_start().starts_with('~') && row.contains(" ± ") && !row.contains("freed"), "{text}");
    }
    let mut pprof = Vec::new();
    flate2::read::GzDecoder::new(&output(&["render", "--format=pprof"]).stdout[..])
        .read_to_end(&mut pprof)
        .unwrap();
    assert!(String::from_utf8_lossy(&pprof).contains(&bytes));
    // The format has no room for a remark.
    assert!(String::from_utf8_lossy(&output(&["render", "--format=folded"]).stderr).contains("estimate"));
    alloc_flame(["render", "--metric=temporary"]).arg(&profile).run().exits(2).says("--sample");
}

#[test]
#[ignore = "slow"]
fn estimates_get_no_verdict() {
    let subject = Subject::new("sampling-plain");
    let sampled = record(&subject, "sampled.json", &["--sample=2KiB"], &["tiny"]);
    let exact = record(&subject, "exact.json", &[], &["tiny"]);
    let budgets = subject.file("alloc-flame.toml");
    for limit in ["1 B", "1 GiB"] {
        std::fs::write(&budgets, format!("[default]\nmax = {{ bytes = \"{limit}\" }}\n")).unwrap();
        let ran = alloc_flame(["check", "--config"]).arg(&budgets).arg(&sampled).run().exits(2);
        assert!(ran.stdout.contains("no verdict") && ran.stdout.contains("estimates"), "{}", ran.stdout);
    }
    for [base, head] in [[&sampled, &sampled], [&exact, &sampled], [&sampled, &exact]] {
        let diff = |format| alloc_flame(["diff", "--format", format]).args([base, head]).run();
        assert_eq!(diff("json").json()["tests"][0]["change"], "incomplete");
        for text in ["text", "markdown"].map(|format| diff(format).stdout) {
            assert!(text.contains("estimates") && !text.contains("No change"), "{text}");
        }
    }
    // An entry that one side lacks may only have had no sample.
    let with_children = record(&subject, "children.json", &["--sample=2KiB"], &["all"]);
    for sides in [[&exact, &with_children], [&with_children, &exact]] {
        let report = alloc_flame(["diff", "--format=json"]).args(sides).run().json();
        let tests = report["tests"].as_array().unwrap();
        assert!(tests.len() > 1 && tests.iter().all(|test| test["change"] == "incomplete"), "{report:#}");
    }
    std::fs::write(&budgets, "[[test]]\nname = \"unsampled\"\nmax = { bytes = 1 }\n").unwrap();
    alloc_flame(["check", "--config"]).arg(&budgets).arg(&sampled).run().exits(2);

    let mut merge = alloc_flame(["merge", "-o"]);
    merge.arg(subject.file("merged.json")).args([&sampled, &exact]).run().exits(2).says("--sample");
}
