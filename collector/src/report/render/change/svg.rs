//! Differential flamegraphs. inferno's own mode for these drops removed stacks and colours a frame only by
//! its own change, so widths, labels and colours are worked out here.

use anyhow::{Result, ensure};
use inferno::flamegraph::color::Color;

use super::headline::counts;
use super::phrases::{self, signed};
use super::tree::{self, Node};
use crate::profile::{Metric, Origin};
use crate::report::diff::{Change, Diff, MatchedFrame, TestDiff};
use crate::report::render::svg::{Graph, notice};
use crate::support::text::grouped;

const LEGEND: &str = "red grew, blue shrank; a stack is as wide as its larger side";

/// Red for growth and blue for a saving. The larger the share of the frame that changed, the stronger the
/// colour.
fn colour(base: u64, head: u64) -> Color {
    let share = base.abs_diff(head) as f64 / base.max(head).max(1) as f64;
    let pale = (205.0 - 95.0 * share) as u8;
    match head.cmp(&base) {
        std::cmp::Ordering::Greater => Color { r: 255, g: pale, b: pale },
        std::cmp::Ordering::Less => Color { r: pale, g: pale + 30, b: 255 },
        std::cmp::Ordering::Equal => Color { r: 222, g: 222, b: 222 },
    }
}

fn label(node: &Node) -> String {
    let (name, base, head) = (&node.frame.name, grouped(node.base), grouped(node.head));
    match node.change() {
        0 => format!("{name}: {head}"),
        by => format!("{name}: {base} → {head}, {}", signed(by)),
    }
}

/// Whether every side that the test has can be drawn.
fn is_drawable(test: &TestDiff, metric: Metric) -> bool {
    test.reason.is_none() && test.base.iter().chain(&test.head).all(|side| metric.is_known(side.coverage))
}

/// Draws the test `only`, or else all the tests that changed. The metric defaults to the first that changed.
pub fn graph(diff: &Diff, only: Option<&TestDiff>, metric: Option<Metric>) -> Result<Vec<u8>> {
    let mut tests = only.map_or_else(|| diff.ranked(), |test| vec![test]);
    let first_moved =
        || tests.iter().filter_map(|test| test.delta().moved().next()).map(|moved| moved.0).min();
    let metric = metric.or_else(first_moved).unwrap_or_default();
    let chosen = tests.len();
    tests.retain(|test| is_drawable(test, metric));

    let mut caveats = diff.warnings.clone();
    caveats.extend(diff.selection());
    let subject = if let Some(test) = only {
        caveats.extend(test.reason.as_ref().map(ToString::to_string).or_else(|| phrases::instability(test)));
        caveats.extend(
            matches!(test.change, Change::Added | Change::Removed).then(|| test.change.name().to_owned()),
        );
        test.label.clone()
    } else {
        counts(super::DiffReport { diff, verdict: None })
    };
    if tests.len() < chosen {
        caveats.push(format!(
            "{} cannot be compared for {}",
            metric.name(),
            phrases::tests(chosen - tests.len())
        ));
    }

    let (mut graph, mut change) = (Graph::default(), 0);
    for test in &tests {
        let root = MatchedFrame { name: test.label.as_str().into(), origin: Origin::Marker };
        let stacks = diff.stacks(test);
        let nodes = tree::nodes(&root, &stacks, metric);
        let texts =
            Vec::from_iter(nodes.iter().map(|node| graph.frame(&label(node), colour(node.base, node.head))));
        for (at, node) in nodes.iter().enumerate().filter(|(_, node)| node.own_width > 0) {
            let outwards = std::iter::successors(Some(at), |&at| nodes[at].parent);
            let mut path = Vec::from_iter(outwards.map(|at| texts[at].as_str()));
            path.reverse();
            graph.add(&path.join(";"), node.own_width);
        }
        change += nodes[0].change();
    }
    if graph.width() == 0 {
        return Ok(notice(&subject, &caveats.join("; "), "Nothing to draw"));
    }
    let name = metric.name();
    ensure!(
        graph.width() < u64::MAX,
        "the profiles' {name} add up to more than can be drawn; record them again"
    );
    caveats.push(LEGEND.to_owned());
    graph.draw(
        &format!("{subject}: {}", phrases::amount(metric, change)),
        &caveats.join("; "),
        "wide",
        colour(0, 0),
    )
}
