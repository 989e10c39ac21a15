//! Flamegraphs, drawn by inferno.

use std::fmt::Write;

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
/// Put at both ends of a name, because inferno trims spaces, skips lines that start with `#`, strips suffixes
/// such as `_[k]`, and takes trailing digits for a count.
const GUARD: char = '\u{f8ff}';

/// A graph with more frames than this loses its narrowest. No single stack is this deep.
const MAX_FRAMES: usize = 100_000;

/// inferno takes each stack as a line of text, so a recursion that allocates at every level costs the square of
/// its depth. A graph whose lines take more than this loses its deepest frames.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Frames of one origin differ in shade, so that neighbours can be told apart.
const SHADES: u32 = 28;

/// A name in the form that passes through inferno unharmed. [`draw`] undoes it.
fn protect(name: &str) -> String {
    let mut name = printable(name);
    if !name.is_ascii() || name.contains(';') {
        name = name.replace([SEMICOLON, GUARD], "\u{fffd}").replace(';', &SEMICOLON.to_string()).into();
    }
    format!("{GUARD}{name}{GUARD}")
}

/// Leaves out what is too much to draw, and returns phrases that say what that was.
pub(super) fn fit(folded: &mut Folded, max_frames: usize, unit: &str) -> Vec<String> {
    let (total, least) = (folded.total(), folded.prune(max_frames));
    // inferno leaves out frames below its own limit in any case, as they would be less than a pixel wide.
    let narrow = (f64::from(least) / total as f64 * 100.0 > flamegraph::defaults::MIN_WIDTH)
        .then(|| format!("frames of under {} {unit} are not drawn", grouped(least.ceil() as u64)));
    let deep = folded.limit_depth(MAX_TEXT_BYTES);
    let deep = deep.map(|depth| format!("frames more than {} deep are not drawn", grouped(depth as u64)));
    narrow.into_iter().chain(deep).collect()
}

/// The words around a flamegraph.
#[derive(Hash)]
pub(super) struct Captions {
    pub title: String,
    pub subtitle: String,
    pub unit: String,
}

/// `colours` has one for each of the names, and the first that a name gets stays. `root` is the colour of the
/// frame that holds all the others. A name that is too long for its frame loses the side that `cut` says.
pub(super) fn draw(
    folded: &Folded,
    colours: impl IntoIterator<Item = Color>,
    root: Color,
    cut: TextTruncateDirection,
    Captions { title, subtitle, unit }: Captions,
) -> Result<Vec<u8>> {
    let texts = Vec::from_iter(folded.names.iter().map(|(name, _)| protect(name)));
    let (mut palette, mut lines) = (PaletteMap::default(), String::new());
    palette.insert("", root);
    for (text, colour) in texts.iter().zip(colours) {
        if palette.get(text).is_none() {
            palette.insert(text, colour);
        }
    }
    folded.for_each(&texts, |frames, width| _ = writeln!(lines, "{frames} {width}"));

    let mut options = Options::default();
    options.title = protect(&title);
    options.subtitle = (!subtitle.is_empty()).then(|| protect(&subtitle));
    options.count_name = unit;
    options.text_truncate_direction = cut;
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.lines(), &mut svg).context("cannot draw the flamegraph")?;
    Ok(unprotect(&svg))
}

/// Undoes [`protect`] throughout an image.
fn unprotect(svg: &[u8]) -> Vec<u8> {
    let [guard, semicolon] = [GUARD, SEMICOLON].map(|mark| mark.to_string().into_bytes());
    let (mut plain, mut copied) = (Vec::with_capacity(svg.len()), 0);
    // Both marks start with the same byte.
    for at in memchr::memchr_iter(guard[0], svg) {
        let is_semicolon = svg[at..].starts_with(&semicolon);
        if is_semicolon || svg[at..].starts_with(&guard) {
            plain.extend_from_slice(&svg[copied..at]);
            plain.extend(is_semicolon.then_some(b';'));
            copied = at + guard.len();
        }
    }
    plain.extend_from_slice(&svg[copied..]);
    plain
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

/// Orange for the user's code, yellow for dependencies, and blue for std and the rest of the runtime.
fn colour(name: &str, origin: Origin) -> Color {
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

/// All that decides what a flamegraph looks like. It takes much less time to make than to draw.
#[derive(Hash)]
pub(super) enum Drawing {
    Notice(Vec<u8>),
    Graph(Box<Folded>, Captions),
}

impl Drawing {
    pub fn draw(self) -> Result<Vec<u8>> {
        match self {
            Self::Notice(svg) => Ok(svg),
            Self::Graph(folded, captions) => {
                let colours = folded.names.iter().map(|(name, origin)| colour(name, *origin));
                draw(&folded, colours, colour("", Origin::Marker), TextTruncateDirection::Left, captions)
            }
        }
    }
}

pub(super) fn flamegraph(request: &Request) -> Result<Drawing> {
    let (metric, unit) = (request.metric, short_unit(request.metric, 0));
    let values = || request.tests.iter().map(|test| test.width(metric));
    let total = values().flatten().fold(0, u64::saturating_add);
    let unknown = values().filter(Option::is_none).count();
    let (subject, mut caveats) = if let [only] = &request.tests[..] {
        let caveats = request.profile.caveats_of_every_test();
        (only.label.to_string(), Caveat::phrases(&[caveats, only.caveats()].concat()))
    } else {
        let mut caveats = Caveat::phrases(&request.profile.caveats());
        caveats.extend((unknown > 0).then(|| format!("{} without figures", counted(unknown as u64, "test"))));
        (counted(request.tests.len() as u64, "test"), caveats)
    };
    caveats.extend(request.estimate().into_iter().chain(request.graph_time()));
    let sites = request.tests.iter().flat_map(|test| &test.sites).filter_map(|site| metric.uncertainty(site));
    let unsampled = request.tests.iter().filter_map(|test| test.unsampled(metric));
    let margin = sites.chain(unsampled).reduce(Uncertainty::and).map(Uncertainty::margin);
    let figure = format!("{} {unit}", with_margin(grouped(total), margin, Metric::Bytes));
    if total == 0 {
        let message = match metric {
            _ if unknown > 0 && unknown == request.tests.len() => {
                format!("Not measured: {} unknown", metric.name())
            }
            _ if margin.is_some() => figure,
            Metric::Calls if request.tests.iter().any(|test| test.maps_memory()) => {
                "No allocator calls; --metric bytes shows the memory that is mapped".to_owned()
            }
            Metric::Calls | Metric::Bytes => "No allocations".to_owned(),
            Metric::Growth => "No growth".to_owned(),
            _ => format!("No {unit}"),
        };
        return Ok(Drawing::Notice(notice(&subject, &caveats.join("; "), &message)));
    }
    anyhow::ensure!(
        total < u64::MAX,
        "the profile's {} add up to more than can be drawn; record it again",
        metric.name()
    );

    let mut folded = Box::new(Folded::new(request));
    caveats.extend(fit(&mut folded, MAX_FRAMES, &unit));
    let (title, subtitle) = (format!("{subject}: {figure}"), caveats.join("; "));
    Ok(Drawing::Graph(folded, Captions { title, subtitle, unit }))
}
