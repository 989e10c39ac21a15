//! Imports point one way. The rules are checked on the real sources, and proved on made-up ones.

mod imports;
mod made_up;
mod modules;
mod rules;

use std::path::{Path, PathBuf};

use imports::Import;

fn package(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(folder)
}

/// A rule about a module that is gone would hold trivially, so `ruled` must all be there.
fn imports_of(folder: &str, ruled: &[&str]) -> Vec<Import> {
    let modules = modules::read(&package(folder).join("src"));
    for &name in ruled {
        assert!(modules.contains_key(&vec![name.to_owned()]), "{folder} has no module `{name}`");
    }
    imports::all(&modules)
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn the_collector_has_no_cycles() {
    assert_none(&rules::cycles(&imports_of("collector", &[])));
}

#[test]
fn the_library_has_no_cycles() {
    assert_none(&rules::cycles(&imports_of("probe-alloc", &[])));
}

#[test]
fn the_collectors_halves_share_only_the_profile_and_support() {
    assert_none(&rules::layers(&imports_of("collector", &["collect", "report", "profile", "support"])));
}

#[test]
fn the_recorder_names_nothing_outside_itself() {
    let manifest = std::fs::read_to_string(package("probe-alloc").join("Cargo.toml")).unwrap();
    let manifest: toml::Table = manifest.parse().unwrap();
    let crates = manifest["dependencies"].as_table().unwrap().keys().map(|name| name.replace('-', "_"));
    assert_none(&rules::recorder(&imports_of("probe-alloc", &["recorder"]), &Vec::from_iter(crates)));
}
