//! One suite under other toolchains, and under flags and wrappers that change how it is built.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, alloc_flame, cache_dir, entry, fixture, repository, skip};
use crate::zoo::{self, Profiled, figures};

fn profile(project: &Path, target_dir: &Path, prepare: impl FnOnce(&mut Command)) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["test", "--workspace", "--target-dir"]);
    command.arg(target_dir).arg("--out-dir").arg(folder.path()).current_dir(project);
    prepare(&mut command);
    Profiled { ran: command.run(), folder }.exits(0)
}

/// The file, line and value of each site.
#[track_caller]
fn sites(profiled: &Profiled, flags: &[&str]) -> Value {
    let report =
        alloc_flame(["sites", "--format=json"]).args(flags).arg(profiled.profile()).run().exits(0).json();
    report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["file"], it["line"], it["value"]]))
        .collect()
}

/// The figures that can be read off `fixtures/toolchains`.
#[track_caller]
fn assert_counted(profiled: &Profiled, label: &str) {
    for (test, file, line, calls) in [
        ("seven", "src/lib.rs", 7, 7),
        ("own_allocator", "src/lib.rs", 7, 9),
        ("through_a_dependency_of_std", "src/lib.rs", 12, 1),
        ("in_generated_code", "toolchains/$OUT_DIR/generated.rs", 1, 1),
        ("in_a_proc_macro", "derive/src/lib.rs", 4, 3),
    ] {
        let found = sites(profiled, &["--metric=calls", "--test", test]);
        assert_eq!(found, json!([[file, line, calls]]), "{test} with {label}");
    }
    let totals = profiled.totals();
    assert_eq!(figures(entry(&totals, "seven")), [7, 0, 7, 700, 100, 0], "{label}");
    assert_eq!(totals["complete"], true, "{label}");
    assert_eq!(entry(&totals, "in_a_proc_macro")["notes"], json!([]), "{label}");
    // Nothing of std or libtest passes for the project's own.
    assert_eq!(profiled.folded("seven", &["--metric=calls"])[0].0.matches(';').count(), 2, "{label}");
}

#[test]
#[ignore = "slow"]
fn other_toolchains_give_the_same_figures_and_lines() {
    let Some(folders) = std::env::var_os("ALLOC_FLAME_OTHER_RUSTS") else {
        skip("needs ALLOC_FLAME_OTHER_RUSTS, a list of the bin folders of other toolchains");
        return;
    };
    for (index, bin) in std::env::split_paths(&folders).enumerate() {
        let (label, target_dir) = (bin.display().to_string(), cache_dir(&format!("toolchains/{index}")));
        let path = OsString::from_iter([bin.as_os_str(), ":".as_ref(), &std::env::var_os("PATH").unwrap()]);
        let with = |flags: &[&str]| {
            profile(&fixture("toolchains"), &target_dir, |command| {
                command
                    .args(flags)
                    .env("PATH", &path)
                    .env("CARGO", bin.join("cargo"))
                    .env("RUSTC", bin.join("rustc"));
            })
        };
        assert_counted(&with(&[]), &label);
        assert_eq!(
            figures(entry(&with(&["--release"]).totals(), "own_allocator"))[..4],
            [9, 0, 9, 900],
            "{label}"
        );

        // By itself, libtest captures what a test prints, which is not the test's allocation.
        let binaries = target_dir.join("alloc-flame/build/debug/deps").read_dir().unwrap();
        let is_tests = |path: &PathBuf| {
            path.extension().is_none()
                && path.file_name().unwrap().to_str().unwrap().starts_with("toolchains-")
        };
        let binary = binaries.map(|file| file.unwrap().path()).find(is_tests).unwrap();
        let totals = zoo::collect(&binary, &["prints"]).exits(0).totals();
        assert_eq!(figures(entry(&totals, "prints"))[..2], [0, 0], "{label}");
    }
}

/// A copy of the fixture, with a configuration for cargo and more lines for its manifest.
fn project(config: &str, manifest: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    Command::new("cp").arg("-r").arg(fixture("toolchains/.")).arg(folder.path()).run().exits(0);
    std::fs::create_dir(folder.path().join(".cargo")).unwrap();
    std::fs::write(folder.path().join(".cargo/config.toml"), config).unwrap();
    let path = folder.path().join("Cargo.toml");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + manifest).unwrap();
    folder
}

#[test]
#[ignore = "slow"]
fn nothing_in_a_projects_settings_costs_the_tests_their_lines() {
    for (config, manifest) in [
        ("build.rustflags = ['-C', 'link-arg=-s', '-Cdebuginfo=0', '-Clink-args=-Wl,--strip-all']", ""),
        ("build.build-dir = 'elsewhere'", "[profile.dev.package.toolchains]\ndebug = false\nstrip = true"),
        (
            "unstable.trim-paths = true\nunstable.build-dir-new-layout = true\nprofile.dev.trim-paths = 'all'",
            "",
        ),
    ] {
        let folder = project(config, manifest);
        let profiled = profile(folder.path(), &folder.path().join("target"), |command| {
            command.envs(config.contains("unstable").then_some(("RUSTC_BOOTSTRAP", "1")));
        });
        assert_counted(&profiled, config);
        assert!(!folder.path().join("elsewhere/debug").exists());
    }
}

#[test]
#[ignore = "slow"]
fn the_users_flags_and_wrappers_still_apply() {
    const CONFIG: &str = "[build]\nrustflags = ['--cfg=by_flags']\nrustc-wrapper = './by_wrapper'\n\
                          rustc-workspace-wrapper = './by_workspace_wrapper'";
    const TEST: &str =
        "#[cfg(all(by_flags, by_wrapper, by_workspace_wrapper))]\n#[test]\nfn all_applied() {}";
    for config in [CONFIG, ""] {
        let folder = project(config, "");
        std::fs::write(folder.path().join("tests/applied.rs"), TEST).unwrap();
        let [outer, inner] = ["by_wrapper", "by_workspace_wrapper"].map(|name| {
            let path = folder.path().join(name);
            // Not `fs::write`: a process that another test forks meanwhile would hold the script open.
            let script = format!("#!/bin/sh\nexec \"$@\" --cfg={name}\n");
            Command::new("tee").arg(&path).run_with_input(script).exits(0);
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
            path
        });
        let profiled = profile(folder.path(), &folder.path().join("target"), |command| {
            command.arg("--test=applied");
            if config.is_empty() {
                command.env("RUSTFLAGS", "--cfg=by_flags");
                command.env("RUSTC_WRAPPER", outer).env("RUSTC_WORKSPACE_WRAPPER", inner);
            }
        });
        assert_eq!(entry(&profiled.totals(), "all_applied")["status"], "passed");
    }
}

#[test]
#[ignore = "slow"]
fn line_tables_alone_blame_the_users_lines_and_not_the_allocator() {
    const MAIN: &str = "#[inline(never)] fn big() { std::mem::forget(std::hint::black_box(vec![1_u8; 100_000])); }\n\
        #[inline(never)] fn small() { std::mem::forget(std::hint::black_box(vec![1_u8; 10])); }\n\
        #[global_allocator]\n\
        static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();\n\
        fn main() { big(); small(); }";
    let folder = cache_dir("line-tables");
    let manifest = format!(
        "[package]\nname = 'demo'\nedition = '2024'\n[workspace]\n[profile.release]\ndebug = 'line-tables-only'\n\
         package.probe-alloc.debug = 'line-tables-only'\npackage.'*'.debug = 'limited'\nstrip = 'none'\n\
         [dependencies]\nprobe-alloc = {{ path = {:?}, default-features = false }}",
        repository().join("probe-alloc")
    );
    std::fs::create_dir_all(folder.join("src")).unwrap();
    std::fs::write(folder.join("src/main.rs"), MAIN).unwrap();
    std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    std::fs::copy(fixture("zoo/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    // With the zoo's lock file and settings, its build has compiled the build-dependencies already.
    let target_dir = cache_dir("zoo").join("alloc-flame/build");
    cargo.args(["build", "--release", "--target-dir"]).arg(&target_dir).current_dir(&folder).run().exits(0);
    // `collect` takes the workspace around a program for that program's.
    Command::new("cp").arg(target_dir.join("release/demo")).arg(&folder).run().exits(0);

    let leaks = sites(&zoo::collect(&folder.join("demo"), &[]).exits(0), &["--metric=leaked"]);
    let own = leaks.as_array().unwrap().iter().filter(|site| site[0] == "src/main.rs");
    assert_eq!(Value::from_iter(own.cloned()), json!([["src/main.rs", 1, 100_000], ["src/main.rs", 2, 10]]));
    assert!(!leaks.to_string().contains("probe-alloc"), "{leaks}");
}
