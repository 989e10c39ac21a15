//! Estimates against the figures that can be read off the workload. `scripts/against-exact.py` does many runs.

use std::path::Path;

use super::{INTERVAL, SAMPLES, assert_close, by_function, collect, record, workload};
use crate::kernel::{Subject, turn};
use crate::support::{Run, alloc_flame, totals};

const BYTES: u64 = INTERVAL * SAMPLES;

const EXACT: [(&str, &str, u64); 19] = [
    ("bytes", "tiny", BYTES),
    ("bytes", "huge", BYTES),
    ("bytes", "alternating", 2 * BYTES),
    ("bytes", "doubled", 2 * BYTES),
    ("bytes", "jumped", BYTES),
    ("bytes", "shrunk", 2 * BYTES),
    ("bytes", "half_kept", 2 * BYTES),
    ("bytes", "forks", BYTES / 8),
    ("bytes", "threads::{{closure}}", BYTES),
    ("calls", "tiny", BYTES / 8),
    ("calls", "huge", SAMPLES / 8),
    ("calls", "alternating", 4 * SAMPLES),
    ("reallocs", "doubled", BYTES / 16),
    ("reallocs", "jumped", 2 * SAMPLES),
    ("reallocs", "shrunk", 4 * SAMPLES),
    ("frees", "doubled", BYTES / 64),
    ("frees", "half_kept", 16 * SAMPLES),
    ("leaked", "half_kept", BYTES),
    ("peak", "half_kept", BYTES),
];

pub fn assert_estimates_hold(program: &Path, backend: &str) {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("profile.json");
    let mut command = collect(&["--sample=2KiB", "--backend", backend], &profile);
    command.arg("--").args(workload(program, &["all"])).run().exits(0).says("every figure is an estimate");
    for rows in EXACT.chunk_by(|a, b| a.0 == b.0) {
        let found = by_function(&profile, rows[0].0);
        for &(metric, function, exact) in rows {
            let figure = *found.get(function).unwrap_or_else(|| panic!("{function}: {found:?}"));
            assert_close(&format!("{metric} of {function}"), figure, exact);
            let is_vague = figure.1.unwrap() > exact / if function == "forks" { 1 } else { 3 };
            assert!(!is_vague, "{metric} of {function}: {figure:?}");
        }
    }
    // A margin this wide shows that no more calls were picked than were asked for.
    assert!(by_function(&profile, "bytes")["tiny"].1.unwrap() > BYTES / 20);
    let leaking = by_function(&profile, "leaked").into_keys();
    // libc keeps a small block of an ended thread's for the next one, and chance may pick that.
    assert_eq!(Vec::from_iter(leaking.filter(|name| name != "main" && name != "threads")), ["half_kept"]);
    assert_eq!(totals(&profile)["complete"], true);
}

#[test]
#[ignore = "slow"]
fn the_shims_estimates_hold() {
    assert_estimates_hold(&Subject::new("sampling-plain").path, "builtin");
}

#[test]
#[ignore = "slow"]
fn a_locked_allocators_estimates_hold() {
    assert_estimates_hold(&Subject::new("sampling-locked").path, "builtin");
}

#[test]
#[ignore = "slow"]
fn estimates_through_ebpf_hold() {
    let Some(_turn) = turn(&[]) else { return };
    for program in ["sampling-plain", "sampling-locked"] {
        assert_estimates_hold(&Subject::new(program).path, "ebpf");
    }
}

#[test]
#[ignore = "slow"]
fn a_program_without_a_sample_has_no_sure_zero() {
    let backends = [Some("builtin"), crate::support::is_root().then_some("ebpf")];
    for (program, backend) in
        ["sampling-plain", "sampling-locked"].into_iter().flat_map(|it| backends.map(|b| (it, b)))
    {
        let Some(backend) = backend else { continue };
        let subject = Subject::new(program);
        let profile = record(&subject, "none.json", &["--sample=1GiB", "--backend", backend], &[]);
        let report = totals(&profile);
        let [test] = &report["tests"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!((&test["bytes"], &test["estimated"]), (&0.into(), &true.into()), "{test:#}");
        assert!(test["margins"]["bytes"].as_u64().unwrap() > 3 << 30, "{test:#}");
        for format in ["text", "svg"] {
            let text = alloc_flame(["render", "--format", format]).arg(&profile).run().exits(0).stdout;
            assert!(text.contains("~0 ± ") && !text.to_lowercase().contains("no allocations"), "{text}");
        }
    }
}

#[test]
fn what_cannot_sample_is_refused_by_name() {
    let refusal = |flags: &[&str]| alloc_flame(["collect"]).args(flags).args(["--", "true"]).run().exits(2);
    refusal(&["--sample=4KiB", "--backend=perf"]).says("the perf backend cannot sample");
    refusal(&["--sample=4KiB", "--inspect"]).says("--inspect");
    refusal(&["--sample=4KiB", "--guard"]).says("--guard");
    for size in ["0", "2GiB", "5%", "unlimited", "lots"] {
        refusal(&["--sample", size]).says("from 1 B to 1 GiB");
    }
    alloc_flame(["collect", "--sample=4KiB", "perf.data"]).run().exits(2).says("--sample");
}
