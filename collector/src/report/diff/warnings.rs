//! Differences between two recordings that can move the figures by themselves.

use crate::profile::Build;
use crate::report::select::{Caveat, SelectedProfile};

fn settings(build: &Build) -> [(&'static str, String); 4] {
    let features = if build.features.is_empty() { "default".to_owned() } else { build.features.join(" ") };
    [
        ("toolchain", build.toolchain.clone()),
        ("target", build.target.clone()),
        ("cargo profile", build.profile.clone()),
        ("feature set", features),
    ]
}

pub fn between(base: &SelectedProfile, head: &SelectedProfile) -> Vec<String> {
    let (before, after) = (&base.stored.recording, &head.stored.recording);
    let mut warnings = Vec::new();
    let mut compare = |what: &str, before: &str, after: &str| {
        if before != after {
            warnings.push(format!("the {what} differs: {before} in the base, {after} in the head"));
        }
    };
    compare("backend", before.source.name(), after.source.name());
    if let (Some(before), Some(after)) = (&before.build, &after.build) {
        for ((what, before), (_, after)) in settings(before).into_iter().zip(settings(after)) {
            compare(what, &before, &after);
        }
    }
    let [old, new] = [base, head].map(|profile| {
        // Reports say in a sentence of its own which calls were compared.
        let caveats = profile.caveats().into_iter().filter(|caveat| !matches!(caveat, Caveat::SomeCalls(_)));
        Vec::from_iter(caveats.map(|caveat| caveat.to_string()).chain(profile.warnings.iter().cloned()))
    });
    let (both, new_only): (Vec<_>, Vec<_>) = new.iter().partition(|remark| old.contains(remark));
    warnings.extend(both.iter().map(|remark| format!("both sides: {remark}")));
    warnings
        .extend(old.iter().filter(|remark| !both.contains(remark)).map(|remark| format!("base: {remark}")));
    warnings.extend(new_only.iter().map(|remark| format!("head: {remark}")));
    warnings
}
