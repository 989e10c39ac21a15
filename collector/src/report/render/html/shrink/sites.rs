//! Fewer rows for the lists of call sites.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{share, totals};
use crate::profile::Scope;
use crate::report::render::html::data::{Figures, Line, PageData, Place};
use crate::report::render::html::tables::CONTEXT_LINES;

pub const JOINED_SITES: &str = "(smaller call sites)";

fn add_known(sums: &mut Figures, more: &Figures) {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum = sum.zip(*more).map(|(sum, more)| sum.saturating_add(more));
    }
}

fn joined_line(light: &[Line], place: u32, scope: Option<Scope>) -> Option<Line> {
    let mut lines = light.iter().filter(|line| line.scope.is_none() || line.scope == scope);
    let (first, types) = (lines.next()?, vec![(Some(JOINED_SITES.to_owned()), Vec::new())]);
    let (figures, estimated) = (first.figures.clone(), first.estimated);
    let mut sum = Line { place, scope, figures, estimated, types, ..Line::default() };
    for line in lines {
        add_known(&mut sum.figures, &line.figures);
        sum.estimated |= line.estimated;
    }
    Some(sum)
}

/// Which places keep their rows. The first page sums a place over all tests, so each is kept in all or in none.
/// The causes of a change are always kept.
fn heaviest_places(report: &PageData, max_places: usize, joined: Option<u32>) -> Vec<bool> {
    // The first page also sums the instances of a generic function.
    let row = |place: u32| {
        let Place { function, file, line, call, region, in_base, .. } = &report.places[place as usize];
        (file.as_ref().unwrap_or(function), line, call, region, in_base)
    };
    let mut weights = BTreeMap::new();
    for test in &report.tests {
        let totals = totals(test);
        for line in test.lines.iter().filter(|line| Some(line.place) != joined) {
            let figures = line.figures.iter().map(|figure| figure.unwrap_or(0).unsigned_abs() as u64);
            *weights.entry(row(line.place)).or_insert(0.0) += share(figures, &totals);
        }
    }
    let mut ranked: Vec<_> = weights.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let causes = report.tests.iter().flat_map(|test| &test.comparison).flat_map(|it| &it.causes);
    let caused = causes.flat_map(|cause| cause.via.into_iter().chain([cause.place])).map(row);
    let kept: FxHashSet<_> = ranked.into_iter().take(max_places).map(|(row, _)| row).chain(caused).collect();
    (0..report.places.len() as u32).map(|place| kept.contains(&row(place))).collect()
}

/// Sums each test's lightest call sites in one row. `joined` is that row's place, before and after.
pub fn join_sites(report: &mut PageData, max_places: usize, joined: Option<u32>) -> u32 {
    let is_kept = heaviest_places(report, max_places, joined);
    let mut new_places = Vec::new();
    for (place, is_kept) in std::mem::take(&mut report.places).into_iter().zip(is_kept) {
        new_places.push(is_kept.then_some(report.places.len() as u32));
        report.places.extend(is_kept.then_some(place));
    }
    let joined = report.places.len() as u32;
    report.places.push(Place { function: JOINED_SITES.to_owned(), ..Place::default() });

    let new_place = |place: u32| new_places[place as usize].unwrap_or(joined);
    for test in &mut report.tests {
        test.lines.iter_mut().for_each(|line| line.place = new_place(line.place));
        let light: Vec<Line> = test.lines.extract_if(.., |line| line.place == joined).collect();
        let scopes =
            if test.library.is_some() { &[Some(Scope::All), Some(Scope::Library)][..] } else { &[None] };
        test.lines.extend(scopes.iter().filter_map(|&scope| joined_line(&light, joined, scope)));
        for cause in test.comparison.iter_mut().flat_map(|comparison| &mut comparison.causes) {
            (cause.place, cause.via) = (new_place(cause.place), cause.via.map(new_place));
        }
    }
    drop_unused_sources(report);
    joined
}

fn drop_unused_sources(report: &mut PageData) {
    let mut shown = FxHashSet::default();
    for place in &report.places {
        let Some((file, line)) = place.file.as_deref().zip(place.line) else { continue };
        let around = line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
        shown.extend(around.map(|number| (place.in_base, file, number)));
    }
    for (in_base, sources) in [(false, &mut report.sources), (true, &mut report.base_sources)] {
        sources.retain(|file, lines| {
            lines.retain(|&number, _| shown.contains(&(in_base, file.as_str(), number)));
            !lines.is_empty()
        });
    }
}
