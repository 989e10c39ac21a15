//! Checks tests, one-time work and the suite against their budgets.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Budgets;
use super::accepted::{Allowances, HEADER};
use super::amount::Amount;
use super::config::Rule;
use super::verdict::{Breach, Excess, SUITE, Subject, Tolerated, Unjudged, Verdict};
use super::{blind_spots, suite, unexplained};
use crate::profile::{Metric, Origin, Profile, Role, Status, TestKey};
use crate::report::diff::{self, Cause, Change, Diff, Obstacle, Place, Range, Shift, TestDiff};
use crate::report::select::{self, CallSite, Detail, Grouper, Grouping, SelectedProfile, SelectedTest, View};

const NO_OWN_PEAK: &str = "the selected calls' own peak is not recorded, and may be over budget; limit `peak` \
    without `focus` and `ignore`, in profiles from `alloc-flame test`";

/// An entry of the head in the selected scope, its label, and its comparison with the base.
type Entry<'a> = (&'a SelectedTest<'a>, &'a str, Option<&'a TestDiff<'a>>);

fn heaviest_line(view: &View, test: &SelectedTest, metric: Metric) -> Option<Place> {
    let mut sites = Grouper::new(view, Grouping::Line).rank([test], metric);
    select::break_ties_by_function(&mut sites);
    let CallSite { key, function, .. } = &*sites.first()?.site;
    let (function, file) = (function.clone()?, key.file.clone());
    Some(Place { function, file, line: key.line, origin: Origin::User, in_base: false, edited: false })
}

/// The user's line that grew most in these tests: its largest cause, and all of its growth.
fn largest_rise<'a>(tests: &[&'a TestDiff], metric: Metric) -> Option<(&'a Cause, i128)> {
    let rise = |cause: &Cause| cause.delta.get(metric).unwrap_or(0);
    let mut lines: BTreeMap<String, (&Cause, i128)> = BTreeMap::new();
    for cause in tests.iter().flat_map(|test| &test.causes).filter(|cause| rise(cause) > 0) {
        let (largest, sum) = lines.entry(cause.own_line().location()).or_insert((cause, 0));
        (*largest, *sum) = (std::cmp::max_by_key(*largest, cause, |it| rise(it)), *sum + rise(cause));
    }
    lines.into_values().max_by_key(|(cause, sum)| (*sum, cause.is_edited()))
}

/// The most that the selected calls' own peak can be, if only their share of a larger peak is recorded.
fn peak_ceiling(test: &SelectedTest, metric: Metric) -> Option<u64> {
    let (whole, bytes) = (test.whole_peak().filter(|_| metric == Metric::Peak)?, test.value(Metric::Bytes)?);
    Some(whole.min(bytes))
}

/// Whether a peak that is known only as a share may have grown by more than `allowed`, unseen below the whole peak.
fn may_hide_growth(compared: &TestDiff, metric: Metric, allowed: u64) -> bool {
    let has_more_bytes = compared.shift(Metric::Bytes).is_some_and(|bytes| bytes.certain() > allowed.into());
    let most = compared.head.and_then(|head| peak_ceiling(head, metric)).zip(compared.shift(metric));
    has_more_bytes && most.is_some_and(|(ceiling, share)| ceiling.saturating_sub(share.base.high) > allowed)
}

/// The growth that a budget and its floor allow. A percentage is of `base`.
fn allowed_growth(rule: &Rule, metric: Metric, base: u64) -> u64 {
    rule.growth[&metric].allows(base).max(rule.floor(metric))
}

/// By how much more than is certain a test may have grown.
fn unseen_growth(compared: &TestDiff, metric: Metric) -> u64 {
    unexplained::growth(compared, metric).saturating_add(blind_spots::growth(compared, metric))
}

/// Whether `unseen` more would take the growth past what is `allowed`.
fn may_grow_unseen(shift: Shift, unseen: u64, allowed: u64) -> bool {
    unseen > 0 && shift.certain() + i128::from(unseen) > allowed.into()
}

struct Judge<'a> {
    budgets: &'a Budgets,
    allowances: Allowances<'a>,
    view: View<'a>,
    verdict: Verdict,
}

impl Budgets {
    /// Applies the absolute limits to one profile.
    pub fn check(&self, profile: &SelectedProfile) -> Verdict {
        let entries = profile.tests.iter().chain(&profile.one_time_work);
        let entries = Vec::from_iter(entries.map(|test| (test, &*test.label, None)));
        self.judge_all(profile, &entries, None)
    }

    /// Applies the absolute limits to the head, and the allowed growth to the change.
    pub fn review(&self, diff: &Diff) -> Verdict {
        let entries = diff.tests.iter().filter_map(|it| Some((it.as_selected().head?, &*it.label, Some(it))));
        self.judge_all(diff.head, &Vec::from_iter(entries), Some(diff))
    }

    /// Accepts all growth in `diff` that is over budget. Returns the text of the file that records that, or
    /// `None` if there is no such growth.
    pub fn accept(&mut self, diff: &Diff) -> Result<Option<String>> {
        let causes = self.accepted.for_causes(&self.review(diff).breaches, &diff.tests);
        self.accepted.add(&causes)?;
        let tests = self.accepted.for_tests(&self.review(diff).breaches);
        self.accepted.add(&tests)?;
        Ok((!causes.is_empty() || !tests.is_empty()).then(|| [HEADER, &causes, &tests].concat()))
    }

    /// Whether the profile has a budget for growth, which only a diff can judge.
    pub fn limits_growth(&self, profile: &Profile) -> bool {
        let of_tests = profile.tests.iter().any(|test| !self.rule(&test.key).growth.is_empty());
        of_tests || self.once.iter().chain([&self.suite]).any(|rule| !rule.growth.is_empty())
    }

    fn judge_all(&self, profile: &SelectedProfile, entries: &[Entry], diff: Option<&Diff>) -> Verdict {
        let file = self.path.file_name().unwrap_or_default().display();
        let unused = |glob| format!("{file}: `{glob}` matches no test; correct or remove that entry");
        let warnings = self.unused_globs(profile.stored).into_iter().map(unused).collect();
        let mut judge = Judge {
            budgets: self,
            allowances: self.accepted.allowances(diff.map_or(&[], |diff| &diff.tests)),
            view: profile.view(Detail::Trimmed),
            verdict: Verdict { warnings, ..Verdict::default() },
        };
        let incompleteness = diff::incompleteness(profile);
        for &entry in entries {
            judge.entry(entry, incompleteness(entry.0));
        }
        judge.suite(entries, diff, |test| incompleteness(test).is_none());
        // A sampled profile has no entry for a test of which no call was sampled, so it never passes.
        if profile.stored.recording.sample_bytes.is_some() && judge.verdict.unjudged.is_empty() {
            judge.give_no_verdict(Subject::Suite, "the recording", Obstacle::OnlyEstimates.to_string());
        }
        judge.verdict
    }
}

impl Judge<'_> {
    fn give_no_verdict(&mut self, subject: Subject, label: &str, reason: String) {
        self.verdict.unjudged.push(Unjudged { subject, label: label.to_owned(), reason });
    }

    /// The budgets that apply to an entry.
    fn rule(&self, (test, _, compared): Entry) -> (Subject, Rule) {
        let (subject, mut rule) = match &self.budgets.once {
            Some(once) if test.role == Role::OneTimeWork => (Subject::OneTimeWork, once.clone()),
            _ => (Subject::Test, self.budgets.rule(&test.owner())),
        };
        let base = compared.and_then(|compared| compared.base);
        rule.further_processes = base.map_or(0, |base| base.further_processes.min(test.further_processes));
        let is_failure = test.status.is_some_and(Status::is_failure);
        // A test that is new, or that the base did not finish, has nothing to grow from.
        if !compared
            .is_some_and(|it| it.change.is_comparable() || it.change == Change::Incomplete || is_failure)
        {
            rule.growth.clear();
        }
        // A spawned binary has the status of its test, whose failure is to count once.
        let has_none = test.status == Some(Status::Ignored) || is_failure && test.parent.is_some();
        (subject, if has_none { Rule::default() } else { rule })
    }

    fn entry(&mut self, entry @ (test, label, compared): Entry, why_incomplete: Option<Obstacle>) {
        let (subject, rule) = self.rule(entry);
        self.verdict.flaky.extend((test.flaky && !rule.is_empty()).then(|| label.to_owned()));
        if rule.is_empty() {
            return;
        } else if test.status.is_some_and(Status::is_failure) {
            return self.verdict.failed.push(label.to_owned());
        } else if let Some(obstacle) = why_incomplete {
            return self.give_no_verdict(subject, label, obstacle.to_string());
        }

        // For each budget, `None` if it cannot be checked, and otherwise its excess if there is one.
        let mut findings = Vec::new();
        for (&metric, max) in &rule.max {
            let max = max.allows(0);
            let may_exceed = peak_ceiling(test, metric).is_some_and(|ceiling| ceiling > max);
            let is_kept =
                |value: u64| !may_exceed && value.saturating_add(test.unexplained_in(metric)) <= max;
            let value = Range::of(test, metric).filter(|it| it.judged() > max || is_kept(it.judged()));
            findings.push((
                metric,
                value.map(|value| (value.judged() > max).then_some(Excess::Max { value, max })),
            ));
        }
        for &metric in rule.growth.keys() {
            findings
                .push((metric, compared.and_then(|compared| self.growth_of_entry(compared, &rule, metric))));
        }

        let unknown = findings.iter().find(|(_, finding)| finding.is_none()).map(|&(metric, _)| metric);
        for (metric, excess) in findings.into_iter().filter_map(|(metric, it)| Some((metric, it??))) {
            let (cause, rise) = largest_rise(compared.as_slice(), metric).unzip();
            let place =
                cause.map(|cause| cause.place.clone()).or_else(|| heaviest_line(&self.view, test, metric));
            let (key, own_key, via) =
                (test.owner(), test.key.clone(), cause.and_then(|cause| cause.via.clone()));
            self.verdict.breaches.push(Breach {
                subject,
                key,
                own_key,
                label: label.to_owned(),
                metric,
                excess,
                place,
                via,
                rise,
            });
        }
        match unknown {
            None if subject != Subject::Test => self.verdict.held_sums = true,
            None => self.verdict.held.extend(test.parent.is_none().then(|| label.to_owned())),
            Some(metric) => {
                let reason = compared.and_then(|compared| compared.reason.as_ref()).map(ToString::to_string);
                let reason = reason.or_else(|| unexplained::reason([&**test], metric));
                let reason = reason.or_else(|| blind_spots::reason(compared, metric));
                let reason = reason.or_else(|| peak_ceiling(test, metric).map(|_| NO_OWN_PEAK.to_owned()));
                self.give_no_verdict(subject, label, reason.unwrap_or_else(|| not_recorded(metric)));
            }
        }
    }

    fn growth_of_entry(
        &mut self,
        compared: &TestDiff,
        rule: &Rule,
        metric: Metric,
    ) -> Option<Option<Excess>> {
        let (shift, base) = compared.growth(metric)?;
        if compared.is_excused() {
            return Some(None);
        }
        let accepted = self.allowances.of_test(compared, metric);
        let excess = self.growth(&compared.owner(), &compared.label, rule, metric, (shift, base), accepted);
        let allowed = allowed_growth(rule, metric, base).saturating_add(accepted);
        let is_in_doubt = may_hide_growth(compared.as_selected(), metric, allowed)
            || may_grow_unseen(shift, unseen_growth(compared, metric), allowed);
        (excess.is_some() || !is_in_doubt).then_some(excess)
    }

    /// Holds growth against its budget, the floor, and what was `accepted`. A percentage is of `base`.
    fn growth(
        &mut self,
        key: &TestKey,
        label: &str,
        rule: &Rule,
        metric: Metric,
        (shift, base): (Shift, u64),
        accepted: u64,
    ) -> Option<Excess> {
        let (budget, by) = (rule.growth[&metric], shift.certain());
        let unaccepted = allowed_growth(rule, metric, base);
        let allowed = unaccepted.saturating_add(accepted);
        if by > allowed.into() {
            // A percentage is shown as such where it is all that was allowed.
            let allowed =
                if allowed == budget.allows(shift.base.high) { budget } else { Amount::Fixed(allowed) };
            return Some(Excess::Growth { shift, allowed });
        } else if by > unaccepted.into() {
            self.verdict.accepted.insert(key.clone());
        } else if by > budget.allows(base).into() {
            self.verdict.tolerated.push(Tolerated { label: label.to_owned(), metric, by });
        }
        None
    }

    fn suite(&mut self, entries: &[Entry], diff: Option<&Diff>, is_complete: impl Fn(&SelectedTest) -> bool) {
        let rule = &self.budgets.suite;
        // In a diff, the sum is over the tests that both sides have run.
        let is_summed = |&&(test, _, compared): &&Entry| {
            let has_both =
                compared.is_none_or(|it| it.change.is_comparable() || it.change == Change::Incomplete);
            has_both && test.role != Role::OneTimeWork && test.status != Some(Status::Ignored)
        };
        let summed = Vec::from_iter(entries.iter().filter(is_summed));
        let compared = Vec::from_iter(summed.iter().filter_map(|entry| entry.2));
        let key = TestKey { name: SUITE.to_owned(), ..TestKey::default() };
        let is_whole =
            |test: &SelectedTest| is_complete(test) && !test.status.is_some_and(Status::is_failure);

        let mut findings = Vec::new();
        for (&metric, max) in &rule.max {
            let (max, value) = (max.allows(0), suite::total(summed.iter().map(|entry| entry.0), metric));
            let unseen =
                summed.iter().map(|entry| entry.0.unexplained_in(metric)).fold(0, u64::saturating_add);
            let is_kept =
                |value: u64| value.saturating_add(unseen) <= max && summed.iter().all(|it| is_whole(it.0));
            let value = value.filter(|it| it.judged() > max || is_kept(it.judged()));
            findings.push((
                metric,
                value.map(|value| (value.judged() > max).then_some(Excess::Max { value, max })),
            ));
        }
        for &metric in rule.growth.keys().filter(|_| diff.is_some()) {
            let accepted = self.allowances.of_suite(&key, &compared, metric);
            let unseen = compared.iter().map(|it| unseen_growth(it, metric)).fold(0, u64::saturating_add);
            let finding = suite::growth(&compared, metric).and_then(|(shift, base)| {
                let excess = self.growth(&key, SUITE, rule, metric, (shift, base), accepted);
                let allowed = allowed_growth(rule, metric, base).saturating_add(accepted);
                (excess.is_some() || !may_grow_unseen(shift, unseen, allowed)).then_some(excess)
            });
            findings.push((metric, finding));
        }

        if let Some(&(metric, _)) = findings.iter().find(|(_, finding)| finding.is_none()) {
            let reason = unexplained::reason(summed.iter().map(|entry| &**entry.0), metric)
                .or_else(|| blind_spots::reason(compared.iter().copied(), metric))
                .unwrap_or_else(|| format!("not every test has a whole figure for {}", metric.name()));
            self.give_no_verdict(Subject::Suite, SUITE, reason);
        }
        self.verdict.held_sums |= !findings.is_empty();
        for (metric, excess) in findings.into_iter().filter_map(|(metric, it)| Some((metric, it??))) {
            let (cause, rise) = largest_rise(&compared, metric).unzip();
            let (place, via) = (cause.map(|it| it.place.clone()), cause.and_then(|it| it.via.clone()));
            let (subject, key, own_key, label) = (Subject::Suite, key.clone(), key.clone(), SUITE.to_owned());
            self.verdict.breaches.push(Breach {
                subject,
                key,
                own_key,
                label,
                metric,
                excess,
                place,
                via,
                rise,
            });
        }
    }
}

fn not_recorded(metric: Metric) -> String {
    let needs = if metric.needs_inspection() { "; it needs --inspect" } else { "" };
    format!("{} was not recorded{needs}", metric.name())
}
