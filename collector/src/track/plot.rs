//! The series as an SVG image. Resident and virtual memory each get a panel, since one is often a
//! thousand times the other.

use std::fmt::Write;

use super::report::{MemoryReport, peak_phrase, size};
use crate::support::procfs::Memory;
use crate::support::text::escape_xml;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 96.0;
const RIGHT: f64 = WIDTH - 32.0;
const PANEL_HEIGHT: f64 = 180.0;
/// The distance from the top of one panel to the top of the next.
const PANEL_PITCH: f64 = 250.0;
const FIRST_TOP: f64 = 92.0;
const TITLE_CHARACTERS: usize = 90;

const STYLE: &str = "\
svg{background:#fff;font:13px system-ui,sans-serif}text{fill:#1f2328}line{stroke:#d8dce1}\
@media(prefers-color-scheme:dark){svg{background:#14171c}text{fill:#e4e7eb}line{stroke:#343a43}}";

struct Panel {
    name: &'static str,
    colour: &'static str,
    peak: Option<u64>,
    sampled: bool,
    figure: fn(Memory) -> u64,
}

/// A round step that divides `seconds` into at most ten parts.
fn time_step(seconds: f64) -> f64 {
    let decade = 10_f64.powf((seconds / 10.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * decade)
        .into_iter()
        .find(|step| seconds / step <= 10.0)
        .unwrap_or(decade * 10.0)
}

fn draw(svg: &mut String, report: &MemoryReport, panel: &Panel, top: f64) -> std::fmt::Result {
    let Panel { name, colour, .. } = panel;
    let phrase = peak_phrase(panel.peak, panel.sampled);
    writeln!(svg, r#"<text x="{LEFT}" y="{}" font-weight="600">{name}, peak {phrase}</text>"#, top - 12.0)?;
    let Some(peak) = panel.peak else { return Ok(()) };

    let (bottom, seconds) = (top + PANEL_HEIGHT, report.seconds.max(1e-3));
    let byte_step = (peak / 5).max(1).next_power_of_two();
    let steps = peak / byte_step + 1;
    let x = |time: f64| LEFT + (RIGHT - LEFT) * time / seconds;
    let y = |bytes: u64| bottom - PANEL_HEIGHT * bytes as f64 / (steps as f64 * byte_step as f64);
    for bytes in (0..=steps).map(|step| step.saturating_mul(byte_step)) {
        let (y, label) = (y(bytes), size(bytes));
        writeln!(svg, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 8.0, y + 4.0)?;
    }
    let step = time_step(seconds);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    for time in (0..=10).map(|tick| f64::from(tick) * step).filter(|&time| time <= seconds) {
        let (x, y) = (x(time), bottom + 18.0);
        writeln!(svg, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{time:.decimals$} s</text>"#)?;
    }

    let points = &report.series.points;
    if let Some((first, last)) = points.first().zip(points.last()) {
        let mut line = String::new();
        for point in points {
            write!(line, "{:.1},{:.1} ", x(point.seconds), y((panel.figure)(point.memory)))?;
        }
        let base = format!("{:.1},{bottom} {:.1},{bottom}", x(last.seconds), x(first.seconds));
        writeln!(svg, r#"<polygon points="{line}{base}" fill="{colour}" opacity="0.2"/>"#)?;
        writeln!(svg, r#"<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>"#)?;
    }
    writeln!(svg, r#"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="{colour}" stroke-dasharray="6 4"/>"#, y(peak))
}

pub fn plot(report: &MemoryReport) -> Vec<u8> {
    let panels = [
        Panel {
            name: "Resident",
            colour: "#e0661b",
            peak: report.peak_resident_bytes,
            sampled: report.peak_resident_sampled,
            figure: |memory| memory.resident_bytes,
        },
        Panel {
            name: "Virtual",
            colour: "#3b82d6",
            peak: report.peak_virtual_bytes,
            sampled: report.peak_virtual_sampled,
            figure: |memory| memory.virtual_bytes,
        },
    ];
    let mut title = report.command_line();
    if let Some((cut, _)) = title.char_indices().nth(TITLE_CHARACTERS) {
        title.replace_range(cut.., "…");
    }
    let (title, duration) = (escape_xml(&title), report.duration_phrase());
    let scope = if report.includes_children { "with" } else { "without" };
    let height = FIRST_TOP + PANEL_PITCH + PANEL_HEIGHT + 40.0;
    let mut svg = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>{STYLE}</style>
<text x="{LEFT}" y="28" font-size="15" font-family="monospace">{title}</text>
<text x="{LEFT}" y="48">{duration}, {scope} child processes. Solid: samples. Dashed: the peak.</text>
"#
    );
    for (panel, top) in panels.iter().zip([FIRST_TOP, FIRST_TOP + PANEL_PITCH]) {
        let _ = draw(&mut svg, report, panel, top);
    }
    svg.push_str("</svg>\n");
    svg.into_bytes()
}
