//! The top sites of a running program, as one screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table, Wrap};

use super::Request;
use crate::profile::{History, Metric, Profile, Series};
use crate::report::select::growth::{self, Trend};
use crate::report::select::{Caveat, Detail, Grouper, Grouping, Ranked, SelectedProfile};
use crate::support::text::{printable, size, symbol};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_WIDTH: u16 = 12;
/// How many lines of the program's own output are shown.
const OUTPUT_LINES: usize = 5;
const MOST_HEADING_LINES: u16 = 7;

/// A small bar chart of the site's live bytes, from the start until now.
fn chart(series: &Series, history: &History) -> String {
    let live = (1..=u64::from(CHART_WIDTH))
        .map(|part| series.at(history.end() * part / u64::from(CHART_WIDTH)).live);
    let high = u128::from(live.clone().max().unwrap_or(0).max(1));
    live.map(|live| BARS[(u128::from(live) * (BARS.len() as u128 - 1)).div_ceil(high) as usize]).collect()
}

/// `server.rs:27 State::log_in; Vec<u8>`: the screen has no room for whole paths.
fn title(Ranked { site, types, .. }: &Ranked) -> String {
    let file = site.key.file.as_deref().and_then(|path| path.rsplit('/').next());
    let place = file.zip(site.key.line).map(|(file, line)| format!("{file}:{line} "));
    let path = symbol::segments(site.function.as_deref().unwrap_or_default());
    let function = path[path.len().saturating_sub(2)..].join("::");
    [place, Some(function), types.largest().map(|type_| format!("; {type_}"))].into_iter().flatten().collect()
}

fn row<'a>(ranked: &Ranked, history: &History) -> Row<'a> {
    let (series, about) = (&ranked.series, if ranked.is_estimated { "~" } else { "" });
    let trend = growth::trend(series, &history.times);
    let figure = |text: String| Cell::from(Text::from(format!("{about}{text}")).right_aligned());
    let margin = ranked.margin().map(|margin| format!(" ± {}/s", size(margin)));
    let row = Row::new([
        figure(growth::rate(series.rate()) + &margin.unwrap_or_default()),
        figure(size(series.live())),
        chart(series, history).into(),
        trend.map_or("", Trend::name).into(),
        printable(&title(ranked)).into_owned().into(),
    ]);
    if trend == Some(Trend::Growth) { row.bold() } else { row }
}

/// Draws the screen. Sites that grow steadily come first, fastest first, and the others follow by their live
/// bytes.
pub fn draw(frame: &mut Frame, profile: Option<&Profile>, output: &str) {
    let selected = profile.map(SelectedProfile::whole);
    let request = selected.as_ref().map(|profile| Request::new(profile, Metric::Growth, Detail::Trimmed));
    let mut heading = vec![String::from("Waiting for the first step; Ctrl-C ends the recording")];
    let mut rows = Vec::new();
    if let Some((request, history)) = request.as_ref().and_then(|it| Some((it, it.history()?))) {
        let when = growth::when(history, Metric::Growth).unwrap_or_default();
        heading = vec![format!("Growth {when}; Ctrl-C ends the recording")];
        let caveats = Caveat::phrases(&request.profile.caveats()).into_iter().chain(request.estimate());
        heading.extend(caveats.map(|caveat| format!("note: {caveat}")).chain(request.overviews()));
        let mut sites =
            Grouper::new(&request.view, Grouping::Line).rank(request.tests.iter().copied(), Metric::Growth);
        sites.sort_by_cached_key(|site| {
            let grows = growth::trend(&site.series, &history.times) == Some(Trend::Growth);
            std::cmp::Reverse((grows.then_some(site.value), site.series.live()))
        });
        rows.extend(sites.iter().take(frame.area().height.into()).map(|site| row(site, history)));
    }

    let width = usize::from(frame.area().width.max(1));
    let heading_lines: usize = heading.iter().map(|line| line.chars().count().div_ceil(width)).sum();
    let mut last: Vec<Line> =
        output.lines().rev().take(OUTPUT_LINES).map(|line| printable(line).into()).collect();
    last.reverse();
    let heights = [
        Constraint::Length((heading_lines as u16).min(MOST_HEADING_LINES) + 1),
        Constraint::Fill(1),
        Constraint::Length(if last.is_empty() { 0 } else { last.len() as u16 + 1 }),
    ];
    let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
    let heading = Text::from_iter(heading.iter().map(|line| printable(line)));
    frame.render_widget(Paragraph::new(heading).wrap(Wrap { trim: true }), top);
    let rate_width = if profile.is_some_and(|it| it.recording.sample_bytes.is_some()) { 25 } else { 12 };
    let widths = [rate_width, 9, CHART_WIDTH, 13].map(Constraint::Length);
    let widths = widths.into_iter().chain([Constraint::Fill(1)]);
    let growth = format!("{:>1$}", "growth", rate_width.into());
    let names = [&growth, "     live", "over time", "trend", "site"];
    frame.render_widget(Table::new(rows, widths).header(Row::new(names).reversed()), middle);
    frame.render_widget(
        Paragraph::new(last).block(Block::new().borders(Borders::TOP).title("Output ")),
        bottom,
    );
}
