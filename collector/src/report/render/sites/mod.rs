//! Ranked call sites, as text or as `json`.

mod json;

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::Request;
use crate::profile::{History, Metric};
use crate::report::advice::{Advised, Kind, idle_bytes};
use crate::report::select::estimates::column_width;
use crate::report::select::growth;
use crate::report::select::wording::{first_few, plain, unit};
use crate::report::select::{CallSite, Detail, Details, Grouper, Grouping, Ranked, Ranking, UNKNOWN_TYPE};
use crate::support::text::{counted, grouped, printable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// Each site with every test that reaches it
    Json,
}

/// The history that the metric is read from. `None` for a metric that needs none.
fn history<'a>(request: &Request<'a>) -> Option<&'a History> {
    request.history().filter(|_| request.metric.needs_history())
}

/// Advice speaks of one line's blocks, so other groupings have none.
fn advice(ranked: &Ranked, advised: Option<&Advised>, metric: Metric) -> Vec<String> {
    let Some(advised) = advised else { return Vec::new() };
    let fixes = advised.at(&ranked.site.key).iter().map(|advice| plain(&advice.sentence()));
    idle_bytes(&ranked.inspected(), metric).into_iter().chain(fixes).collect()
}

/// `a (3), b (2), c (2) and 5 more`, for some parts of a site's figure.
fn heaviest(ranked: &Ranked, parts: &[(&str, u64)]) -> String {
    let about = if ranked.margin().is_some() { "~" } else { "" };
    first_few(parts, |&(name, value)| format!("{} ({about}{})", plain(name), grouped(value)))
}

/// `in regions a (3), b (2)`. `None` for a site that is in no region.
pub(super) fn in_regions(ranked: &Ranked) -> Option<String> {
    match &ranked.regions()[..] {
        [] => None,
        one @ [_] => Some(format!("in region {}", heaviest(ranked, one))),
        several => Some(format!("in regions {}", heaviest(ranked, several))),
    }
}

/// `src/lib.rs:2  demo::boxes > Box::new`.
pub(super) fn name(CallSite { key, function, krate }: &CallSite) -> String {
    let location = key.location().map(|location| location + "  ");
    let name = function.as_deref().or(krate.as_deref()).unwrap_or("(no crate)");
    let call = key.call.as_ref().map(|call| format!(" > {call}"));
    [location, Some(name.to_owned()), call].into_iter().flatten().collect()
}

/// A share from 0 to 1. Only the whole is shown as `100%`.
fn percent(share: f64) -> String {
    match (share * 100.0).round() as u64 {
        0 => "under 1%".to_owned(),
        100 if share < 1.0 => "over 99%".to_owned(),
        percent => format!("{percent}%"),
    }
}

/// `blocks of 4 to 23 bytes, 11 on average`.
fn sizes(details: &Details) -> Option<String> {
    let ((least, most), noun) = (details.sizes?, if details.blocks == 1 { "a block" } else { "blocks" });
    let mean = details.mean_bytes().map(|mean| format!(", {} on average", grouped(mean))).unwrap_or_default();
    Some(match counted(most, "byte") {
        most_bytes if least == most => format!("{noun} of {most_bytes}"),
        most_bytes => format!("{noun} of {} to {most_bytes}{mean}", grouped(least)),
    })
}

/// The row's share, and what its blocks are like.
fn facts(ranked: &Ranked, ranking: &Ranking, options: &Options) -> Option<String> {
    let share = ranking.share(ranked).map(|share| format!("{} of the total", percent(share)));
    let mean = ranking.mean_share(ranked).filter(|_| options.weighs_tests_equally);
    let mean = mean.map(|share| format!("{} of an average test", percent(share)));
    let once = (!ranked.recurs).then(|| "one-time work, counted once".to_owned());
    let facts = Vec::from_iter([mean, share, ranked.details().and_then(sizes), once].into_iter().flatten());
    (!facts.is_empty()).then(|| facts.join("; "))
}

fn row(
    ranked: &Ranked,
    ranking: &Ranking,
    options: &Options,
    advised: Option<&Advised>,
    request: &Request,
) -> String {
    let title = match ranked.types.phrase() {
        _ if options.grouping == Grouping::Type => ranked.types.largest().unwrap_or(UNKNOWN_TYPE).to_owned(),
        Some(types) => format!("{}; {types}", name(&ranked.site)),
        None => name(&ranked.site),
    };
    let over_time = history(request).map(|history| growth::remarks(&ranked.series, history).join("; "));
    let tests = format!("in {}", heaviest(ranked, &ranked.tests));
    let tests = Some(tests).filter(|_| over_time.is_none() || request.tests.len() > 1);
    let facts = facts(ranked, ranking, options).filter(|_| over_time.is_none());
    let below = over_time
        .into_iter()
        .chain(facts)
        .chain(advice(ranked, advised, request.metric))
        .chain(in_regions(ranked))
        .chain(tests);
    let width = column_width(ranked.margin().is_some());
    let below: String = below.map(|line| format!("{:width$}    {line}\n", "")).collect();
    format!("{:>width$}  {}\n{below}", ranked.text(), printable(&title))
}

/// `unused` counts only bytes that were never written. This names the lines with spare room that it misses.
fn other_spare_room(advised: &Advised, shown: &[Ranked], top: Option<usize>) -> String {
    let missed = advised.sites.iter().filter(|it| !shown.iter().any(|row| row.site.key == it.made_at));
    let lines = missed.filter_map(|it| {
        let advice = it.advice.iter().find(|advice| advice.kind == Kind::Shrink)?;
        Some(format!("  {}\n", printable(&format!("{}  {}", it.site.key.location()?, advice.sentence()))))
    });
    match String::from_iter(lines.take(top.unwrap_or(usize::MAX))) {
        lines if lines.is_empty() => lines,
        lines => format!(
            "These lines also keep spare room, which is not `unused` if it was once written:\n{lines}"
        ),
    }
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub grouping: Grouping,
    pub callers_of: Option<(&'a str, u32)>,
    pub weighs_tests_equally: bool,
    pub format: Format,
}

pub fn report(request: &Request, options: Options) -> Result<Vec<u8>> {
    let Options { grouping, callers_of, weighs_tests_equally, format } = options;
    let (view, metric) = (&request.view, request.metric);
    let ran = request.ran();
    let mut grouper = Grouper::new(view, grouping);
    grouper.callers_of = callers_of;
    let mut ranking = Ranking::new(&grouper, &ran, metric);
    if weighs_tests_equally {
        ensure!(
            metric != Metric::Growth,
            "growth has no shares to weigh, since some sites shrink; leave out --weigh-equally"
        );
        ranking.weigh_tests_equally();
    }
    let sites = &ranking.rows;
    if let Some((file, line)) = callers_of {
        ensure!(
            !sites.is_empty(),
            "no stack with any {} passes through {file}:{line}; give a line as `alloc-flame sites` prints it",
            metric.name()
        );
    }
    let shown = &sites[..request.top.map_or(sites.len(), |top| top.min(sites.len()))];
    let unknown_tests: Vec<&str> =
        ran.iter().filter(|it| !metric.is_known(it.coverage)).map(|it| &*it.label).collect();
    let advised = (grouping == Grouping::Line && callers_of.is_none())
        .then(|| super::advice::find(view, ran.iter().copied(), None));
    if format == Format::Json {
        return json::document(request, &ranking, shown, advised.as_ref(), unknown_tests);
    }

    let noun = match grouping {
        _ if view.detail() == Detail::Regions => "region",
        Grouping::Line => "call site",
        Grouping::Call => "line",
        Grouping::Function => "function",
        Grouping::Type => "type",
        Grouping::Crate => "crate",
    };
    let calling = callers_of.map(|(file, line)| format!(" calling {}:{line}", printable(file)));
    let mut text = format!(
        "{}{} in {}, ranked by {}{}\n",
        counted(sites.len() as u64, noun),
        calling.unwrap_or_default(),
        counted(ran.iter().filter(|it| it.parent.is_none()).count() as u64, "test"),
        request.ranked_by(),
        match metric {
            _ if weighs_tests_equally => ", with every test weighed equally",
            Metric::Peak => " in any one test",
            _ => "",
        }
    );
    if let Some(total) = ranking.total.as_ref().filter(|_| !metric.needs_history()) {
        let _ = writeln!(text, "total: {} {}", total.text(), unit(metric, total.value));
    }
    let nested = (grouping == Grouping::Call)
        .then(|| "each line has all that is allocated under it, so the shares overlap".to_owned());
    let dominant = ranking.dominant_tests().filter(|_| !weighs_tests_equally).map(|(tests, share)| {
        let (names, make) =
            (first_few(&tests, |it| (*it).to_owned()), if tests.len() == 1 { "makes" } else { "make" });
        let (tests, share) = (counted(tests.len() as u64, "test"), percent(share));
        format!(
            "{tests} {make} {share} of the total ({names}); --weigh-equally gives every test the same weight"
        )
    });
    let unknown = Some(unknown_tests.len() as u64).filter(|&count| count > 0);
    let unknown =
        unknown.map(|count| format!("{} left out: {} unknown", counted(count, "test"), metric.name()));
    for note in request
        .profile
        .notes()
        .iter()
        .chain(&unknown)
        .chain(&request.estimate())
        .chain(&nested)
        .chain(&dominant)
    {
        let _ = writeln!(text, "note: {}", printable(note));
    }
    text.extend(
        request.overviews().iter().filter(|_| metric.needs_history()).map(|line| format!("{line}\n")),
    );
    text.extend(shown.iter().map(|ranked| row(ranked, &ranking, &options, advised.as_ref(), request)));
    if sites.len() > shown.len() {
        let _ = writeln!(text, "and {} more", grouped((sites.len() - shown.len()) as u64));
    }
    text.extend(
        advised.filter(|_| metric == Metric::Unused).map(|it| other_spare_room(&it, shown, request.top)),
    );
    Ok(text.into_bytes())
}
