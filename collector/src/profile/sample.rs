//! Small profiles for unit tests.

use super::{
    Coverage, Frame, Hook, Metric, Origin, Profile, Quality, Site, StackId, Status, Test, TestKey, Totals,
};

/// Parses `function` or `function@file:line`. The origin follows the function's first word.
pub fn frame(text: &str) -> Frame {
    let (function, place) = text.split_once('@').unwrap_or((text, ""));
    let (file, line) = place.rsplit_once(':').unzip();
    let origin = match function.trim_start_matches('<').split(':').next() {
        Some("std" | "core" | "alloc") => Origin::Std,
        Some("test") => Origin::Harness,
        Some("__rust_alloc") => Origin::Allocator,
        Some("probe_alloc") => Origin::Helper,
        Some("dep") => Origin::Dependency,
        Some("start_thread") => Origin::System,
        Some(word) if word.starts_with("region ") => Origin::Region,
        _ => Origin::User,
    };
    Frame {
        file: file.map(Into::into),
        line: line.map(|line| line.parse().unwrap()),
        ..Frame::named(function, origin)
    }
}

/// A stack, outermost frame first, with its allocations and bytes.
pub type SampleSite<'a> = (&'a [&'a str], u64, u64);

/// A complete profile of passed tests.
pub fn profile(tests: &[(&str, &[SampleSite])]) -> Profile {
    let mut profile = Profile::default();
    profile.recording.quality = Quality::EXACT;
    profile.recording.unfiltered = true;
    for &(name, sites) in tests {
        let sites = sites.iter().map(|&(frames, allocations, bytes)| {
            let stack = frames.iter().fold(StackId::EMPTY, |stack, text| {
                let frame = profile.stacks.intern(&frame(text));
                profile.stacks.push(stack, frame)
            });
            Site { stack, allocations, bytes, ..Site::default() }
        });
        let demo = Some("demo".to_owned());
        let key =
            TestKey { package: demo.clone(), kind: Some("lib".into()), binary: demo, name: name.into() };
        let sites = sites.collect();
        profile.tests.push(Test {
            key,
            status: Some(Status::Passed),
            hook: Some(Hook::Malloc),
            coverage: Coverage::FULL,
            quality: Quality::EXACT,
            sites,
            ..Test::default()
        });
    }
    profile.sorted()
}

/// The totals of a run in which one metric had another value.
pub fn totals_with(totals: Totals, changed: Metric, value: u64) -> Totals {
    Totals::new(|metric| if metric == changed { Some(value) } else { totals.get(metric) })
}
