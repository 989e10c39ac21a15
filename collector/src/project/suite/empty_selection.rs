//! Explains why a filter, or a choice of targets, selects no test.

use anyhow::Result;

use super::case::Plan;
use super::harness::Harness;
use super::{CargoFlags, Case, Filter, Suite};
use crate::support::text::counted;

const NO_TARGET: &str = "cargo has no such target here; a target is left out when its `required-features` are off, \
    and so are other packages without --workspace";
const NO_TEST_IN_TARGET: &str = "the tests may need a feature (try --all-features), be in another package \
    (try --workspace), or be doctests (try --doc)";

fn words(text: &str) -> String {
    text.to_lowercase().replace('-', "_")
}

/// The likely reason why the filter `name` matches none of `cases`.
fn cause_for_name(name: &str, cases: &[&Case], filter: &Filter) -> String {
    let find = |is_it: &dyn Fn(&Case) -> bool| cases.iter().find(|case| is_it(case)).map(|case| &case.key);
    let is_target =
        |case: &Case| case.key.binary.as_deref().is_some_and(|target| words(target) == words(name));
    if let Some(key) = find(&|case| filter.exact && case.key.name.contains(name)) {
        format!("--exact takes a whole name, such as `{}`", key.name)
    } else if let Some(key) = find(&|case| words(&case.key.name).contains(&words(name))) {
        format!("did you mean `{}`?", key.name)
    } else if let Some(key) = find(&is_target) {
        match (key.kind.as_deref().unwrap_or_default(), key.binary.as_deref().unwrap_or_default()) {
            (kind @ ("lib" | "doc"), _) => format!("that is the library's name; select it with --{kind}"),
            (kind, target) => format!("that is a target's name; select it with --{kind} {target}"),
        }
    } else if name.contains(['*', '?', '|', '^', '$']) {
        "a filter is plain text that the name must hold, and no pattern".to_owned()
    } else if let Some(key) = find(&|case| case.run().is_some_and(|run| run.harness == Harness::None)) {
        format!("`{}` does not list its cases, so a filter sees only that name", key.name)
    } else {
        format!("check its spelling; or {NO_TEST_IN_TARGET}")
    }
}

impl Suite {
    /// Warns of each filter or target on the command line that selects nothing.
    pub fn unselected(&self, flags: &CargoFlags, filter: &Filter) -> Result<Vec<String>> {
        self.list_ahead(filter);
        let (mut all, mut warnings) = (Vec::new(), Vec::new());
        for binary in &self.binaries {
            let cases = binary.cases(filter)?;
            all.extend(cases);
            if cases.is_empty() && flags.names_target(&binary.key) {
                warnings.push(format!("the target `{}` has no tests; {NO_TEST_IN_TARGET}", binary.key.name));
            }
        }
        if self.binaries.is_empty() {
            let cause = if flags.doc { "no selected package has a library with doctests" } else { NO_TARGET };
            return Ok(vec![format!("no test was selected: {cause}")]);
        } else if flags.doc && all.is_empty() && !filter.narrows() {
            return Ok(vec!["no test was selected: the documentation has no examples to test".to_owned()]);
        } else if all.is_empty() && !flags.doc && warnings.is_empty() {
            return Ok(vec![format!("no test was selected: the targets have none; {NO_TEST_IN_TARGET}")]);
        } else if all.is_empty() && !flags.doc {
            return Ok(warnings);
        }
        for name in
            filter.names.iter().filter(|name| !all.iter().any(|case| filter.matches(name, &case.key.name)))
        {
            let cause = match flags.doc {
                true => "a doctest's name is like `src/lib.rs - parse (line 12)`".to_owned(),
                false => cause_for_name(name, &all, filter),
            };
            warnings.push(format!("the filter `{name}` selects no test: {cause}"));
        }
        let selected = self.list(filter, None)?;
        let is_skipped = |case: &Case| case.is_ignored && matches!(case.plan, Plan::Settled { .. });
        if selected.is_empty() && warnings.is_empty() {
            let is_left =
                filter.ignored && (flags.doc || all.iter().any(|case| filter.accepts(&case.key.name)));
            let cause = if is_left {
                "--ignored was given, and none is ignored"
            } else {
                "--skip leaves out every one"
            };
            warnings.push(format!("no test was selected: {cause}"));
        } else if !selected.is_empty() && selected.iter().all(is_skipped) {
            let count = counted(selected.len() as u64, "ignored test");
            warnings.push(format!("nothing runs: the selection holds only {count}; add --include-ignored"));
        }
        Ok(warnings)
    }
}
