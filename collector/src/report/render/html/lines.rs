//! A test's call sites as the page's data.

use std::collections::BTreeMap;

use super::data::{self, Place, optional_text, text};
use super::figures::{figure, margins, metrics_where};
use super::tables::Tables;
use crate::profile::{Metric, Scope, Site, Test};
use crate::report::select::{self, Line, View, growth, remarks};

pub struct Lines<'a> {
    pub view: &'a View<'a>,
    pub metrics: &'a [Metric],
    pub test: &'a Test,
    pub is_base: bool,
}

impl Lines<'_> {
    fn place(&self, tables: &mut Tables, line: &Line) -> u32 {
        let location = line.location.as_deref();
        let numbered = location.and_then(|location| {
            location.rsplit_once(':').and_then(|(file, number)| Some((file, number.parse::<u32>().ok()?)))
        });
        let file = numbered.map(|(file, _)| file).or(location);
        let place = Place {
            function: text(&line.function),
            file: file.map(text),
            line: numbered.map(|(_, number)| number),
            call: optional_text(line.call.as_ref()),
            region: optional_text(line.region.as_ref()),
            in_base: self.is_base,
            edited: false,
        };
        tables.place(place, file, self.view.profile)
    }

    fn types(&self, line: &Line) -> Vec<data::TypeShare> {
        let mut sums: BTreeMap<_, Site> = BTreeMap::new();
        for site in line.sites.iter().map(|&at| &self.test.sites[at]) {
            sums.entry(site.type_.as_ref()).or_default().absorb(site);
        }
        let is_alone = sums.len() == 1;
        let figures = |site| self.metrics.iter().filter(|_| !is_alone).map(|&it| figure(it, site)).collect();
        let known = sums.iter().filter(|(type_, _)| type_.is_some() || !is_alone);
        known.map(|(&type_, site)| (optional_text(type_), figures(site))).collect()
    }

    fn remarks(&self, line: &Line) -> Vec<data::Remark> {
        let site = &line.figures;
        let leak = remarks::fate(site, self.test.coverage).filter(|_| site.leaked_blocks > 0);
        let usual = [remarks::chain(site), leak, remarks::outliving(line)].into_iter().flatten();
        let over_time = site.series.as_deref().zip(self.test.history.as_ref());
        let over_time = over_time.map(|(series, history)| growth::remarks(series, history).join(" · "));
        let under = |is_timed| metrics_where(self.metrics, |metric| metric.needs_history() == is_timed);
        usual.map(|it| (text(&it), under(false))).chain(over_time.map(|it| (it, under(true)))).collect()
    }

    fn advice(&self, site: &Site) -> Vec<data::Remark> {
        let mut sentences: BTreeMap<String, u32> = BTreeMap::new();
        for (index, &metric) in self.metrics.iter().enumerate().filter(|_| site.inspected.is_some()) {
            for sentence in select::advice(&site.inspected(), self.test.coverage, metric) {
                *sentences.entry(sentence).or_default() |= 1 << index;
            }
        }
        sentences.into_iter().collect()
    }

    fn line(&self, place: u32, line: &Line, scope: Option<Scope>) -> data::Line {
        let (site, coverage) = (&line.figures, self.test.coverage);
        let fates = (site.lifetimes, site.leaked_blocks, remarks::passed_on(site));
        data::Line {
            place,
            scope,
            figures: self.metrics.iter().map(|&it| it.is_known(coverage).then(|| figure(it, site))).collect(),
            estimated: metrics_where(self.metrics, |metric| metric.is_estimated(site)),
            margins: margins(self.metrics, |metric| metric.margin(site)),
            types: self.types(line),
            sizes: site.sizes.filter(|_| coverage.sizes),
            fates: (Metric::Leaked.is_known(coverage) && site.sampled.is_none()).then_some(fates),
            remarks: self.remarks(line),
            advice: self.advice(site),
        }
    }

    /// With `has_scopes`, a line that is only in part the library's comes once for each scope.
    pub fn all(&self, tables: &mut Tables, has_scopes: bool) -> Vec<data::Line> {
        let mut shown = Vec::new();
        for mut line in select::lines(self.view, self.test, Metric::Calls) {
            let place = self.place(tables, &line);
            let is_library = |&at: &usize| self.test.knows_library && self.test.sites[at].library;
            let is_shared = !has_scopes || line.sites.iter().all(is_library);
            shown.push(self.line(place, &line, (!is_shared).then_some(Scope::All)));
            line.sites.retain(is_library);
            if !is_shared && !line.sites.is_empty() {
                line.figures = Site::default();
                line.sites.iter().for_each(|&at| line.figures.absorb(&self.test.sites[at]));
                shown.push(self.line(place, &line, Some(Scope::Library)));
            }
        }
        shown
    }
}
