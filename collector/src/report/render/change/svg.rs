//! Differential flamegraphs. inferno's own mode for these drops removed stacks and colours a frame only by
//! its own change, so widths, labels and colours are worked out here.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use inferno::flamegraph::TextTruncateDirection;
use inferno::flamegraph::color::Color;
use inferno::flamegraph::defaults::MIN_WIDTH;

use super::headline::counts;
use super::phrases::{self, signed};
use crate::profile::Metric;
use crate::report::diff::{CallNode, Change, Diff, TestDiff};
use crate::report::render::folded::Folded;
use crate::report::render::svg::{Captions, draw, fit, notice};
use crate::report::select::SelectedTest;
use crate::report::select::wording::short_unit;
use crate::support::text::grouped;

/// A graph with more frames than this loses its narrowest. Its labels hold figures, so it has far more text than
/// a plain graph of as many frames.
const MAX_FRAMES: usize = 20_000;

/// With more tests side by side than this, no frame is wide enough to show its name, so only a few are drawn.
const MOST_TESTS: usize = 20;
const FEW_TESTS: usize = 5;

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

fn label(node: &CallNode) -> String {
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

/// Adds a test's call tree, and the colour of each frame. A frame narrower than `least` is left out, and its
/// width goes to its caller.
fn add_tree(folded: &mut Folded, colours: &mut Vec<Color>, nodes: &[CallNode], least: f64) {
    let mut own_widths = Vec::from_iter(nodes.iter().map(|node| node.own_width));
    let (mut widths, mut is_drawn) = (own_widths.clone(), vec![true; nodes.len()]);
    for (at, parent) in nodes.iter().enumerate().rev().filter_map(|(at, node)| Some((at, node.parent?))) {
        widths[parent] = widths[parent].saturating_add(widths[at]);
        if widths[at] == 0 || (widths[at] as f64) < least {
            (own_widths[parent], is_drawn[at]) = (own_widths[parent].saturating_add(widths[at]), false);
        }
    }
    let mut added = vec![0; nodes.len()];
    for (at, node) in nodes.iter().enumerate().filter(|&(at, _)| is_drawn[at]) {
        let caller = node.parent.map_or(0, |parent| added[parent]);
        added[at] = folded.push(caller, (label(node).into(), node.frame.origin));
        folded.add(added[at], own_widths[at]);
        colours.push(colour(node.base, node.head));
    }
}

/// Draws the test `only`, or else the tests that changed most. The metric defaults to the first that changed.
pub fn graph(diff: &Diff, only: Option<&TestDiff>, metric: Option<Metric>) -> Result<Vec<u8>> {
    let mut tests = only.map_or_else(|| diff.ranked(), |test| vec![test]);
    let first_moved =
        || tests.iter().filter_map(|test| test.delta().moved().next()).map(|moved| moved.0).min();
    let metric = metric.or_else(first_moved).unwrap_or_default();
    let chosen = tests.len();
    tests.retain(|test| is_drawable(test, metric));

    let mut caveats = diff.warnings.clone();
    caveats.extend(diff.selection().map(|sentence| sentence.trim_end_matches('.').to_owned()));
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

    let width_of = |side: Option<&SelectedTest>| side.and_then(|it| it.width(metric)).map_or(0, i128::from);
    let change = tests.iter().map(|test| width_of(test.head) - width_of(test.base)).sum();
    if tests.len() > MOST_TESTS {
        caveats.push(format!("only the {FEW_TESTS} that changed most are drawn"));
        tests.sort_by_key(|test| Reverse((width_of(test.head) - width_of(test.base)).abs()));
        tests.truncate(FEW_TESTS);
    }

    // The graph is at least as wide as either side, so inferno would not draw a frame narrower than this.
    let wider_side = |test: &&TestDiff| width_of(test.base).max(width_of(test.head)) as f64;
    let least = tests.iter().map(wider_side).sum::<f64>() * MIN_WIDTH / 100.0;
    let (mut folded, mut colours) = (Folded::default(), Vec::new());
    for test in &tests {
        add_tree(&mut folded, &mut colours, &diff.call_tree(test, metric), least);
    }
    let (width, name) = (folded.total(), metric.name());
    if width == 0 {
        return Ok(notice(&subject, &caveats.join("; "), "Nothing to draw"));
    }
    ensure!(width < u64::MAX, "the profiles' {name} add up to more than can be drawn; record them again");
    caveats.extend(fit(&mut folded, MAX_FRAMES, &short_unit(metric, 0)));
    caveats.push(LEGEND.to_owned());
    let title = format!("{subject}: {}", phrases::amount(metric, change));
    draw(
        &folded,
        colours,
        colour(0, 0),
        // The labels end with figures, and a narrow frame should show its name.
        TextTruncateDirection::Right,
        Captions { title, subtitle: caveats.join("; "), unit: "wide".into() },
    )
}
