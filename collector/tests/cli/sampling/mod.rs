//! `collect --sample`, on `fixtures/sampling`.

mod attach;
mod estimates;
mod reports;
mod stalls;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Command;

use crate::kernel::Subject;
use crate::support::{Run, alloc_flame};

pub use estimates::assert_estimates_hold;

const INTERVAL: u64 = 2048;
/// How many intervals of bytes each function of the workload asks for.
const SAMPLES: u64 = 400;
/// The margin is two standard errors, so this allows five.
const NEVER_EXCEEDED: f64 = 2.5;

fn workload(program: &Path, steps: &[&str]) -> Vec<String> {
    let words = [program.display().to_string(), INTERVAL.to_string(), SAMPLES.to_string()];
    words.into_iter().chain(steps.iter().map(|&step| step.to_owned())).collect()
}

/// `collect FLAGS -o PROFILE`, which picks the same calls each time, as far as the backend allows.
fn collect(flags: &[&str], profile: &Path) -> Command {
    let mut command = alloc_flame(["collect"]);
    command.args(flags).arg("-o").arg(profile).env("__ALLOC_FLAME_SAMPLE_SEED", "1");
    command
}

/// Records the workload into the subject's folder.
fn record(subject: &Subject, name: &str, flags: &[&str], steps: &[&str]) -> std::path::PathBuf {
    let profile = subject.file(name);
    collect(flags, &profile).arg("--").args(workload(&subject.path, steps)).run().exits(0);
    profile
}

/// The figure and margin of each of the workload's functions.
fn by_function(profile: &Path, metric: &str) -> BTreeMap<String, (u64, Option<u64>)> {
    let mut command = alloc_flame(["sites", "--by=function", "--format=json", "--metric", metric]);
    let report = command.arg(profile).run().exits(0).json();
    let sites = report["sites"].as_array().unwrap().iter().filter_map(|site| {
        let name = site["function"].as_str()?.split_once("workload::")?.1.to_owned();
        assert_eq!(site["estimated"], site["margin"].is_u64(), "{site}");
        Some((name, (site["value"].as_u64()?, site["margin"].as_u64())))
    });
    sites.collect()
}

#[track_caller]
fn assert_close(what: &str, (estimate, margin): (u64, Option<u64>), exact: u64) {
    let margin = margin.unwrap();
    let is_close = estimate.abs_diff(exact) as f64 <= NEVER_EXCEEDED * margin as f64;
    assert!(is_close, "{what}: {estimate} ± {margin}, and not {exact}");
}

fn read_until(output: &mut BufReader<impl Read>, text: &str) {
    assert!(output.lines().any(|line| line.unwrap().contains(text)), "it never said `{text}`");
}
