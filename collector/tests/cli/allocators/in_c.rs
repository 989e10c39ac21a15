//! jemalloc, mimalloc and snmalloc. The first takes minutes to compile, so one test builds it once.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{assert_exact, entry_of, target_dir, test};
use crate::support::{Run, fixture, has_program};
use crate::zoo::{self, figures};

const BINARIES: [&str; 4] = ["system", "jemalloc", "mimalloc", "snmalloc"];

/// The newest file below `folder` whose name is wanted.
fn find(folder: &Path, is_wanted: &impl Fn(&str) -> bool) -> Option<PathBuf> {
    let paths = folder.read_dir().ok()?.map(|entry| entry.unwrap().path());
    let found = paths.filter_map(|path| match path.file_name()?.to_str()? {
        _ if path.is_dir() => find(&path, is_wanted),
        name => is_wanted(name).then_some(path),
    });
    found.max_by_key(|path| path.metadata().unwrap().modified().unwrap())
}

#[test]
#[ignore = "slow"]
fn jemalloc_mimalloc_and_snmalloc_give_the_figures_of_the_system_allocator() {
    if !["make", "g++", "strip"].into_iter().all(has_program) {
        return;
    }
    let targets = BINARIES.map(|binary| format!("--test={binary}"));
    let flags = |profile| [profile, "--features=in_c"].into_iter().chain(targets.iter().map(String::as_str));
    let profiled = test("in-c", &Vec::from_iter(flags("--profile=fat")), &[]).exits(0);
    BINARIES.into_iter().for_each(|binary| assert_exact(&profiled, binary));

    let fat = target_dir("in-c").join("alloc-flame/build/fat");
    let jemalloc = find(&fat, &|name| name == "libjemalloc_pic.a").unwrap();
    let compiled = [("JEMALLOC_OVERRIDE", jemalloc.to_str().unwrap())];
    let profiled = test("in-c", &Vec::from_iter(flags("--profile=dev")), &compiled).exits(0);
    BINARIES.into_iter().for_each(|binary| assert_exact(&profiled, binary));

    collect_sees_them_in_programs_that_it_did_not_build(&fat);
}

/// `libraries` is a folder of cargo's in which the allocators' crates are compiled.
fn collect_sees_them_in_programs_that_it_did_not_build(libraries: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let library = |name: &str| {
        let is_it = |file: &str| file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib");
        find(libraries, &is_it).unwrap()
    };
    let (program, mut rustc) = (folder.path().join("sampled"), Command::new("rustc"));
    rustc.arg(fixture("sampling/jemalloc.rs")).arg("-o").arg(&program).args([
        "--edition=2024",
        "-O",
        "-g",
        "-Clto=fat",
    ]);
    rustc.arg(format!("--extern=tikv_jemallocator={}", library("tikv_jemallocator").display()));
    rustc.arg("-L").arg(libraries.join("deps")).run().exits(0);
    crate::sampling::assert_estimates_hold(&program, "builtin");

    super::libraries::c_allocators_are_seen_in_libraries(library);
    super::libraries::a_destroyed_heap_is_freed_if_mimallocs_visitor_is_linked(&library("mimalloc"));

    // mimalloc's crate rounds the small blocks up to words: a thousand of 13 bytes, one of 3, one of 11.
    for (binary, krate, bytes) in
        [("jemalloc", "tikv_jemallocator", 88_276), ("mimalloc", "mimalloc", 91_281)]
    {
        let program = folder.path().join(binary);
        let mut rustc = Command::new("rustc");
        rustc.arg(fixture(&format!("allocators/tests/{binary}.rs"))).arg("-o").arg(&program);
        rustc.args(["--test", "--edition=2021", "-O", "-Clto=fat", "-Cstrip=debuginfo"]);
        for name in [krate, "allocators"] {
            rustc.arg(format!("--extern={name}={}", library(name).display()));
        }
        rustc.arg("-L").arg(libraries.join("deps")).run().exits(0);

        let profiled = zoo::collect(&program, &["alone"]).exits(0);
        let alone = entry_of(&profiled, binary, "alone");
        assert_eq!(figures(&alone)[..4], [1005, 1, 1004, bytes], "{binary}");
        assert_eq!(alone["notes"].to_string().contains("rounded up"), binary == "mimalloc");

        Command::new("strip").arg(&program).run().exits(0);
        zoo::collect(&program, &["alone"]).exits(2).ran.says(&format!("holds {binary} and is stripped"));
    }
}

#[test]
#[ignore = "slow"]
fn an_allocator_that_takes_the_place_of_malloc_counts_each_call_once() {
    let profiled = test("override", &["--features=override", "--test=overriding"], &[]).exits(0);
    assert_exact(&profiled, "overriding");
}
