//! Differences between two recordings that can move the figures by themselves.

use crate::profile::{Build, Profile};
use crate::report::select;

fn settings(build: &Build) -> [(&'static str, String); 4] {
    let features = if build.features.is_empty() { "default".to_owned() } else { build.features.join(" ") };
    [
        ("toolchain", build.toolchain.clone()),
        ("target", build.target.clone()),
        ("cargo profile", build.profile.clone()),
        ("feature set", features),
    ]
}

pub fn between(base: &Profile, head: &Profile) -> Vec<String> {
    let (before, after) = (&base.recording, &head.recording);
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
        let mut remarks = select::profile_caveats(profile);
        // Both sides have the same, and reports say it apart.
        remarks.retain(|remark| !profile.recording.selection.as_ref().is_some_and(|it| remark.ends_with(it)));
        remarks.extend(profile.recording.warnings.iter().cloned());
        remarks
    });
    let (both, new_only): (Vec<_>, Vec<_>) = new.iter().partition(|remark| old.contains(remark));
    warnings.extend(both.iter().map(|remark| format!("both sides: {remark}")));
    warnings
        .extend(old.iter().filter(|remark| !both.contains(remark)).map(|remark| format!("base: {remark}")));
    warnings.extend(new_only.iter().map(|remark| format!("head: {remark}")));
    warnings
}
