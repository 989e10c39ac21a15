//! Finding the lines that caused a test's change.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::align::{self, Charge, Line, Pair};
use super::identity::{Side, Sides};
use super::spread::TIMED_MARGIN;
use super::{BASE, Cause, Change, Delta, Edits, HEAD, METRICS, Place, TestDiff, reserve, steady};
use crate::profile::{Frame, Metric, Origin, Site, Test};
use crate::report::advice::Advisor;
use crate::report::select::{self, SiteKey, remarks};

/// The search for the causes of one test's change.
struct Search<'a> {
    sides: &'a Sides<'a>,
    edits: &'a Edits,
    total: Delta,
    /// The test on both sides, if it varies and each line's figures are known for every run.
    runs: Option<[&'a Test; 2]>,
}

impl<'a> Search<'a> {
    fn side(&self, in_base: bool) -> &'a Side<'a> {
        if in_base { &self.sides[BASE] } else { &self.sides[HEAD] }
    }

    fn delta(&self, pair: &Pair) -> Delta {
        let figure =
            |side: usize, metric: Metric| pair[side].as_ref().map_or(0, |line| metric.of(&line.figures));
        Delta::from_fn(|metric| {
            self.total
                .get(metric)
                .map(|_| i128::from(figure(HEAD, metric)) - i128::from(figure(BASE, metric)))
        })
    }

    /// The part of the line's change that its own variation cannot explain. `None` unless `runs` is known.
    fn certain(&self, pair: &Pair) -> Option<Delta> {
        let runs = self.runs?;
        Some(Delta::from_fn(|it| self.total.get(it).map(|_| steady::line_shift(pair, it, runs).certain())))
    }

    fn is_edited(&self, frame: &Frame, in_base: bool) -> bool {
        let edited = if in_base { Edits::removed } else { Edits::wrote };
        align::location(frame).is_some_and(|(file, line)| edited(self.edits, file, line))
    }

    fn place(&self, line: &Line<'a>, in_base: bool) -> Place {
        let nowhere = Frame::named("(no stack)", Origin::Marker);
        let frame = line.frame.unwrap_or(&nowhere);
        let survivor = align::location(frame)
            .filter(|_| in_base && frame.origin == Origin::User)
            .and_then(|(file, line)| self.edits.follow(file, line));
        let id = line.charges.first().and_then(|charge| charge.frame);
        let id = id.filter(|_| frame.origin.is_blamable());
        Place {
            function: id.map_or_else(|| Arc::clone(&frame.function), |id| self.side(in_base).view.name(id)),
            file: survivor.map(|(file, _)| file.into()).or_else(|| frame.file.clone()),
            line: survivor.map(|(_, line)| line).or(frame.line),
            origin: frame.origin,
            in_base: in_base && survivor.is_none(),
            edited: self.is_edited(frame, in_base),
        }
    }

    /// The sites of a line, grouped by the caller that a reviewer knows: an edited line, or else the user's
    /// line that calls into a dependency.
    fn callers(&self, pair: &Pair<'a>, place: &Place) -> Vec<Pair<'a>> {
        if place.edited {
            return Vec::new();
        }
        let charges = [BASE, HEAD].map(|index| {
            let in_base = index == BASE;
            let to_caller = |charge: &Charge<'a>| {
                let all = self.side(in_base).view.frame_ids(charge.site.stack);
                let callers = &all[..all.len().saturating_sub(charge.inner_frames + 1)];
                let frames = callers.iter().map(|&id| self.side(in_base).view.frame(id));
                let edited = frames.clone().rposition(|frame| self.is_edited(frame, in_base));
                let user = || frames.clone().rposition(|frame| frame.origin == Origin::User);
                Charge::new(
                    charge.site,
                    &all,
                    edited.or_else(|| user().filter(|_| place.origin != Origin::User)),
                )
            };
            pair[index].iter().flat_map(|line| &line.charges).map(to_caller).collect()
        });
        self.join_moved(align::pairs(charges, self.sides, self.edits))
    }

    fn caller_place(&self, caller: &Pair<'a>) -> Option<Place> {
        let (line, in_base) = newer_side(caller)?;
        line.frame.map(|_| self.place(line, in_base))
    }

    /// Gives each caller of the cause's line its own part of the change. If the parts do not add up, as
    /// after a smaller reserve, the cause stays whole, and goes to the caller that moved most.
    fn split_by_caller(&self, pair: &Pair<'a>, cause: Cause) -> Vec<Cause> {
        let Some((metric, by)) = cause.delta.moved().next() else { return Vec::new() };
        let callers = self.callers(pair, &cause.place);
        let part =
            |caller: &Pair| self.within_total(self.certain(caller).unwrap_or_else(|| self.delta(caller)));
        let mut parts = Vec::from_iter(callers.iter().map(|caller| (caller, part(caller))));
        parts.retain(|(_, delta)| delta.moved().next().is_some());
        let adds_up = |metric| {
            parts.iter().map(|(_, delta)| delta.get(metric)).sum::<Option<i128>>() == cause.delta.get(metric)
        };
        if parts.len() > 1 && [metric, Metric::Calls, Metric::Bytes].into_iter().all(adds_up) {
            let part = |(caller, delta)| Cause { via: self.caller_place(caller), delta, ..cause.clone() };
            return parts.into_iter().map(part).collect();
        }
        let share = |caller: &&Pair| self.delta(caller).get(metric).unwrap_or(0) * by.signum();
        vec![Cause { via: callers.iter().max_by_key(share).and_then(|it| self.caller_place(it)), ..cause }]
    }

    /// A line answers only for the part of the test's change in peak that it can have made.
    fn within_total(&self, delta: Delta) -> Delta {
        let peak = self.total.get(Metric::Peak).unwrap_or(0);
        Delta::from_fn(|metric| match metric {
            Metric::Peak => delta.get(metric).map(|by| by.clamp(peak.min(0), peak.max(0))),
            _ => delta.get(metric),
        })
    }

    fn call(&self, line: &Line, in_base: bool) -> Option<Arc<str>> {
        line.charges.first()?.callee.map(|id| self.side(in_base).view.name(id))
    }

    fn cause(&self, pair: &Pair<'a>) -> Option<Cause> {
        let raw =
            self.certain(pair).filter(|it| it.moved().next().is_some()).unwrap_or_else(|| self.delta(pair));
        let delta = self.within_total(raw);
        let (line, in_base) = newer_side(pair)?;
        let place = self.place(line, in_base);
        let rose = |metric| delta.get(metric).is_some_and(|by| by > 0);
        let advice = || {
            let (file, number) =
                line.location().filter(|_| !in_base && (rose(Metric::Calls) || rose(Metric::Bytes)))?;
            let site = SiteKey::of_line(file.into(), number, self.call(line, in_base));
            Advisor::new(self.sides[HEAD].view.profile).hint(&site, line.charges.iter().map(|it| it.site))
        };
        Some(Cause {
            call: self.call(line, in_base),
            type_: moved_type(pair, delta),
            via: None,
            is_once: pair.iter().flatten().flat_map(|line| &line.charges).all(|charge| charge.site.once),
            growth: line.figures.growth.filter(|growth| growth.steps > 1 && rose(Metric::Reallocs)),
            shares_growth: remarks::shares_growth(&line.figures),
            grown_at: None,
            advice: advice(),
            place,
            delta,
        })
    }

    /// The cause for each pair. If a line reallocates more because another reserves less, that other line is
    /// blamed for both.
    fn causes(&self, pairs: &[&Pair<'a>]) -> Vec<Cause> {
        let mut causes: Vec<Option<Cause>> = pairs.iter().map(|pair| self.cause(pair)).collect();
        let follows_blocks = self.total.get(Metric::Leaked).is_some();
        for (grower, maker) in
            reserve::makers(pairs, &self.sides[HEAD].view).into_iter().enumerate().filter(|_| follows_blocks)
        {
            let Some(maker) = maker else { continue };
            let (Some(grower), Some(maker)) = (causes[grower].take(), &mut causes[maker]) else { continue };
            maker.delta = Delta::from_fn(|metric| Some(maker.delta.get(metric)? + grower.delta.get(metric)?));
            if grower.growth > maker.growth {
                (maker.growth, maker.grown_at) = (grower.growth, Some(grower.place));
                maker.shares_growth = grower.shares_growth;
            }
        }
        // A line is dropped if only its share of the peak moved, while the peak itself did not.
        let found = pairs.iter().zip(causes).filter_map(|(pair, cause)| Some((pair, cause?)));
        found.flat_map(|(pair, cause)| self.split_by_caller(pair, cause)).collect()
    }

    /// Pairs a line that vanished with one that appeared with the same figures: its code was
    /// renamed, or moved to another function.
    fn join_moved(&self, pairs: Vec<Pair<'a>>) -> Vec<Pair<'a>> {
        let (mut joined, mut rest) = (Vec::new(), [Vec::new(), Vec::new()]);
        for pair in pairs {
            match pair {
                [Some(old), None] => rest[BASE].push(old),
                [None, Some(new)] => rest[HEAD].push(new),
                both => joined.push(both),
            }
        }
        let key = |in_base| move |line: &Line| Some((line.fingerprint(), self.call(line, in_base)));
        joined.extend(align::take_equal(&mut rest, key(true), key(false)));
        let figures = |line: &Line| Some(line.fingerprint());
        joined.extend(align::take_equal(&mut rest, figures, figures));
        joined.extend(align::singles(rest));
        joined
    }
}

/// The type that contributes most to the line's change.
fn moved_type(pair: &Pair, delta: Delta) -> Option<Arc<str>> {
    let (metric, by) = delta.moved().next()?;
    let mut changes: BTreeMap<_, i128> = BTreeMap::new();
    for (line, sign) in [(&pair[BASE], -by.signum()), (&pair[HEAD], by.signum())] {
        for Charge { site, .. } in line.iter().flat_map(|line| &line.charges) {
            *changes.entry(&site.type_).or_default() += sign * i128::from(metric.of(site));
        }
    }
    // A profile of format 1 has no types, so against such a base every type of the head would seem new.
    let is_typed = |line: &Line| line.charges.iter().any(|charge| charge.site.type_.is_some());
    let is_comparable = pair.iter().flatten().all(is_typed);
    changes.into_iter().max_by_key(|&(_, change)| change).filter(|_| is_comparable)?.0.clone()
}

/// The head's line, or else the base's. The flag is true for the base's.
fn newer_side<'p, 'a>(pair: &'p Pair<'a>) -> Option<(&'p Line<'a>, bool)> {
    pair[HEAD].as_ref().map(|line| (line, false)).or(pair[BASE].as_ref().map(|line| (line, true)))
}

/// The pairs whose change is more than noise. At least one is kept for each metric that changed.
fn significant<'p, 'a>(pairs: &'p [Pair<'a>], search: &Search, test: &TestDiff) -> Vec<&'p Pair<'a>> {
    let deltas: Vec<Delta> = pairs.iter().map(|pair| search.delta(pair)).collect();
    let certain: Vec<Option<Delta>> = pairs.iter().map(|pair| search.certain(pair)).collect();
    let mut is_kept = vec![false; pairs.len()];
    for metric in METRICS {
        let (Some(shift), Some(total)) = (test.shift(metric), search.total.get(metric)) else { continue };
        let by = |index: usize| deltas[index].get(metric).unwrap_or(0);
        let is_explained =
            |is_kept: &[bool]| (0..pairs.len()).any(|at| is_kept[at] && by(at) * total.signum() > 0);
        // When the peak moves to another moment, every line's share of it changes. So the peak adds causes
        // only if it changed and the lines found so far do not explain that.
        let is_noisy = shift.varies() || metric.is_timed();
        if metric == Metric::Peak && (total == 0 || is_explained(&is_kept)) || is_noisy && total == 0 {
            continue;
        }
        let by_timing = if metric.is_timed() { total.unsigned_abs() / TIMED_MARGIN as u128 } else { 0 };
        let noise = u128::from(shift.base.width().max(shift.head.width())).max(by_timing);
        for (index, is_kept) in is_kept.iter_mut().enumerate() {
            *is_kept |= match certain[index] {
                Some(certain) => certain.get(metric).is_some_and(|by| by != 0),
                None => by(index).unsigned_abs() > noise,
            };
        }
        if total != 0
            && !is_explained(&is_kept)
            && let Some(largest) = (0..pairs.len()).max_by_key(|&index| by(index) * total.signum())
        {
            is_kept[largest] = true;
        }
    }
    pairs.iter().zip(is_kept).filter_map(|(pair, is_kept)| is_kept.then_some(pair)).collect()
}

/// Judges a test that varies by its steady lines, and finds the causes of one that changed.
pub fn explain<'a>(test: &mut TestDiff<'a>, sides: &Sides, edits: &Edits) {
    let mut frames = Vec::new();
    let charges = [(test.base, &sides[BASE].view), (test.head, &sides[HEAD].view)].map(|(test, view)| {
        let charge = |site: &'a Site| {
            view.inner_frames(site.stack, &mut frames);
            Charge::new(site, &frames, select::blame::outside_runtime(view, &frames))
        };
        test.into_iter().flat_map(|test| &test.sites).map(charge).collect()
    });
    let mut search = Search { sides, edits, total: test.delta(), runs: steady::runs(test) };
    let pairs = search.join_moved(align::pairs(charges, sides, edits));
    if let Some(runs) = search.runs {
        test.steady = steady::of(test, &pairs, runs);
        search.total = test.delta();
    }
    if search.total.moved().next().is_some() {
        test.change = Change::Changed;
        test.causes = search.causes(&significant(&pairs, &search, test));
        test.causes
            .sort_by(|a, b| (Reverse(a.delta.size()), &a.place).cmp(&(Reverse(b.delta.size()), &b.place)));
    }
}
