//! Flamegraphs, drawn by inferno.

use anyhow::{Context, Result};
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::Request;
use super::folded::Folded;
use crate::profile::{Metric, Origin, Uncertainty};
use crate::report::select::Caveat;
use crate::report::select::estimates::with_margin;
use crate::report::select::wording::short_unit;
use crate::support::text::{counted, escape_xml, grouped, printable};

/// Stands in for `;`, which inferno takes for the end of a frame.
const SEMICOLON: char = '\u{f8fe}';
/// Guards both ends of a name: inferno trims spaces, skips lines that start with `#`, strips
/// suffixes such as `_[k]`, and takes trailing digits for a count.
const GUARD: char = '\u{f8ff}';

/// A graph with more frames loses its narrowest. It is above the depth of any one stack.
const MAX_FRAMES: usize = 100_000;

/// Frames of one origin differ in shade, so that neighbours can be told apart.
const SHADES: u32 = 28;

/// A name in the form that passes through inferno unharmed. [`draw`] undoes it.
pub fn protect(name: &str) -> String {
    let name = printable(name).replace([SEMICOLON, GUARD], "\u{fffd}").replace(';', &SEMICOLON.to_string());
    format!("{GUARD}{name}{GUARD}")
}

/// The options that all of our graphs share.
pub fn options<'a>(title: &str, subtitle: &str, metric: Metric) -> Options<'a> {
    let mut options = Options::default();
    options.title = protect(title);
    options.subtitle = (!subtitle.is_empty()).then(|| protect(subtitle));
    options.count_name = short_unit(metric, 0);
    options.text_truncate_direction = TextTruncateDirection::Left;
    options.deterministic = true;
    options
}

/// Draws folded lines whose names went through [`protect`].
pub fn draw(options: &mut Options, lines: &[String]) -> Result<Vec<u8>> {
    let mut svg = Vec::new();
    flamegraph::from_lines(options, lines.iter().map(String::as_str), &mut svg)
        .context("cannot draw the flamegraph")?;
    Ok(String::from_utf8(svg)?.replace(GUARD, "").replace(SEMICOLON, ";").into_bytes())
}

/// An image that only says why there is no graph. inferno refuses a total of zero.
pub fn notice(title: &str, subtitle: &str, message: &str) -> Vec<u8> {
    let [title, subtitle, message] = [title, subtitle, message].map(escape_xml);
    format!(
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="120" font-family="monospace" text-anchor="middle">
<rect width="100%" height="100%" fill="#f4f4ec"/>
<text x="50%" y="28" font-size="17">{title}</text>
<text x="50%" y="52" font-size="12">{subtitle}</text>
<text x="50%" y="92" font-size="15">{message}</text>
</svg>
"##
    )
    .into_bytes()
}

/// Warm for the user's code, yellow for dependencies, cool for the runtime.
pub fn colour(name: &str, origin: Origin) -> Color {
    let (r, g, b) = match origin {
        Origin::User => (250, 140, 70),
        Origin::Dependency => (235, 200, 80),
        Origin::Region => (130, 205, 130),
        Origin::Marker => (200, 185, 225),
        _ => (145, 185, 220),
    };
    let shade = (crc32fast::hash(name.as_bytes()) % SHADES) as u8;
    Color { r, g: g + shade, b: b + shade }
}

pub(super) fn flamegraph(request: &Request) -> Result<Vec<u8>> {
    let metric = request.metric;
    let values = || request.tests.iter().map(|entry| entry.test.width(metric));
    let total = values().flatten().fold(0, u64::saturating_add);
    let unknown = values().filter(Option::is_none).count();
    let mut caveats = request.profile.caveats();
    let (subject, mut caveats) = if let [only] = &request.tests[..] {
        caveats.retain(Caveat::holds_for_every_test);
        (only.label.clone(), Caveat::phrases(&[caveats, only.test.caveats()].concat()))
    } else {
        let mut caveats = Caveat::phrases(&caveats);
        caveats.extend((unknown > 0).then(|| format!("{} without figures", counted(unknown as u64, "test"))));
        (counted(request.tests.len() as u64, "test"), caveats)
    };
    caveats.extend(request.estimate().into_iter().chain(request.graph_time()));
    let sites =
        request.tests.iter().flat_map(|entry| &entry.test.sites).filter_map(|site| metric.uncertainty(site));
    let unsampled = request.tests.iter().filter_map(|entry| entry.test.unsampled(metric));
    let margin = sites.chain(unsampled).reduce(Uncertainty::and).map(Uncertainty::margin);
    let figure = format!("{} {}", with_margin(grouped(total), margin, Metric::Bytes), short_unit(metric, 0));
    if total == 0 {
        let message = match metric {
            _ if unknown > 0 && unknown == request.tests.len() => {
                format!("Not measured: {} unknown", metric.name())
            }
            _ if margin.is_some() => figure,
            Metric::Calls | Metric::Bytes => "No allocations".to_owned(),
            Metric::Growth => "No growth".to_owned(),
            _ => format!("No {}", short_unit(metric, 0)),
        };
        return Ok(notice(&subject, &caveats.join("; "), &message));
    }
    anyhow::ensure!(
        total < u64::MAX,
        "the profile's {} add up to more than can be drawn; record it again",
        metric.name()
    );

    let mut folded = Folded::new(request);
    let least = folded.prune(MAX_FRAMES);
    // inferno leaves out frames below its own limit in any case, as they would be less than a pixel wide.
    if f64::from(least) / total as f64 * 100.0 > flamegraph::defaults::MIN_WIDTH {
        caveats.push(format!(
            "frames of under {} {} are not drawn",
            grouped(least.ceil() as u64),
            short_unit(metric, 0)
        ));
    }
    let subtitle = caveats.join("; ");
    let protected: Vec<String> = folded.names.iter().map(|(name, _)| protect(name)).collect();
    let mut palette = PaletteMap::default();
    for ((name, origin), protected) in folded.names.iter().zip(&protected) {
        if palette.get(protected).is_none() {
            palette.insert(protected, colour(name, *origin));
        }
    }
    let mut lines = Vec::new();
    folded.for_each(&protected, |line, value| lines.push(format!("{line} {value}")));
    palette.insert("", colour("", Origin::Marker));
    let mut options = options(&format!("{subject}: {figure}"), &subtitle, metric);
    options.palette_map = Some(&mut palette);
    draw(&mut options, &lines)
}
