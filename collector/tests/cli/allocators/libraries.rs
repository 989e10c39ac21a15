//! Allocators in shared libraries: one that provides `malloc`, and one that a library keeps to itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::LINES;
use crate::support::{Run, alloc_flame, fixture, has_program, skip};
use crate::zoo::{self, Profiled};

/// The macro that selects each allocator in the fixtures, its header, and its library.
const SHARED: [[&str; 3]; 3] = [
    ["JEMALLOC", "jemalloc/jemalloc.h", "jemalloc"],
    ["MIMALLOC", "mimalloc.h", "mimalloc"],
    ["TCMALLOC", "gperftools/tcmalloc.h", "tcmalloc_minimal"],
];

/// The compiler's flags for each allocator that is installed.
fn shared_allocators() -> impl Iterator<Item = [String; 2]> {
    let is_installed = |[_, header, _]: &[&str; 3]| {
        Path::new("/usr/include").join(header).exists() || skip(&format!("needs {header}"))
    };
    SHARED
        .into_iter()
        .filter(is_installed)
        .map(|[name, _, library]| [format!("-D{name}"), format!("-l{library}")])
}

fn compile(compiler: &str, source: &str, flags: &[String], folder: &Path) -> PathBuf {
    let (program, mut command) = (folder.join("program"), Command::new(compiler));
    command.args(["-g", "-w", "-fno-builtin", "-pthread", source, "-o"]).arg(&program).args(flags);
    command.current_dir(fixture("allocators/libraries")).run().exits(0);
    program
}

fn guarded(program: &Path, arguments: &[&str]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["collect", "--guard", "-o"]);
    command.arg(folder.path().join("profile.json")).arg("--").arg(program).args(arguments);
    Profiled { ran: command.run(), folder }
}

/// A metric's sum over the stacks that pass through `function`.
fn under(profiled: &Profiled, function: &str, metric: &str) -> u64 {
    let folded = profiled.render(&["--format=folded", "--metric", metric]);
    let lines = folded.lines().filter(|line| line.contains(function));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// A metric's figures by the lines of the file whose path ends so.
fn by_line(profile: &Path, file: &str, metric: &str) -> BTreeMap<u64, u64> {
    let sites =
        alloc_flame(["sites", "--format=json", "--metric", metric]).arg(profile).run().exits(0).json();
    let is_in_file = |site: &&Value| site["file"].as_str().is_some_and(|it| it.ends_with(file));
    let found = sites["sites"].as_array().unwrap().iter().filter(is_in_file);
    found.map(|site| (site["line"].as_u64().unwrap(), site["value"].as_u64().unwrap())).collect()
}

#[test]
fn cpp_has_the_same_figures_and_errors_under_each_shared_allocator() {
    if !has_program("g++") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for flags in shared_allocators().map(Vec::from).chain([Vec::new()]) {
        let program = compile("g++", "mixed.cc", &flags, folder.path());
        for profiled in [zoo::collect(&program, &[]).exits(0), guarded(&program, &[]).exits(0)] {
            let figures = ["calls", "bytes", "leaked"].map(|metric| under(&profiled, "workload", metric));
            assert_eq!(figures, [12_000, 6_074_000, 0], "{flags:?}");
            assert_eq!(profiled.totals()["complete"], true, "{flags:?}");
        }
        for mistake in ["overrun", "double_free"] {
            let totals = guarded(&program, &[mistake]).exits(1).totals();
            let tests = totals["tests"].as_array().unwrap();
            let errors = tests.iter().flat_map(|test| test["errors"].as_array().unwrap());
            assert_eq!(Vec::from_iter(errors.map(|error| &error["kind"])), [mistake], "{flags:?}");
        }
    }
}

#[test]
fn a_programs_own_operator_new_counts_once_and_is_complete_if_it_calls_malloc() {
    if !has_program("g++") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = compile("g++", "own_new.cc", &[], folder.path());
    for arguments in [&[][..], &["arena"]] {
        for profiled in [zoo::collect(&program, arguments).exits(0), guarded(&program, arguments).exits(0)] {
            let figures = ["calls", "bytes", "leaked"].map(|metric| under(&profiled, "workload", metric));
            assert_eq!(figures, [1000, 48_000, 0], "{arguments:?}");
            assert_eq!(profiled.totals()["complete"], arguments.is_empty());
        }
    }
}

#[test]
fn unusual_entry_points_have_the_figures_that_their_lines_state() {
    let source = std::fs::read_to_string(fixture("allocators/libraries/unusual.c")).unwrap();
    let boundary = source.lines().position(|line| line == "#else").unwrap() as u64;
    let folder = tempfile::tempdir().unwrap();
    for flags in shared_allocators().filter(|[name, _]| name != "-DTCMALLOC" && has_program("cc")) {
        let program = compile("cc", "unusual.c", &flags, folder.path());
        let mut command = alloc_flame(["collect", "-o"]);
        let profile = folder.path().join("profile.json");
        command.arg(&profile).arg("--").arg(program).env("SEVEN", "1234567").run().exits(0);

        let comments =
            (1..).zip(source.lines()).filter_map(|(at, line)| Some((at, line.split_once("; // ")?.1)));
        let stated = Vec::from_iter(comments.filter(|it| (it.0 < boundary) == (flags[0] == "-DJEMALLOC")));
        for (column, metric) in ["calls", "bytes", "leaked"].into_iter().enumerate() {
            let figure =
                |&(line, text): &(u64, &str)| Some((line, text.split(' ').nth(column)?.parse().unwrap()));
            let expected: BTreeMap<u64, u64> = stated.iter().filter_map(figure).collect();
            assert_eq!(by_line(&profile, "unusual.c", metric), expected, "{metric}, {flags:?}");
        }
    }
}

#[test]
fn the_room_around_large_blocks_is_the_allocators_and_not_unexplained() {
    let folder = tempfile::tempdir().unwrap();
    for flags in shared_allocators().filter(|_| has_program("cc")) {
        let totals = zoo::collect(&compile("cc", "large.c", &flags, folder.path()), &[]).exits(0).totals();
        assert_eq!(totals["tests"][0]["unexplained_bytes"], 0, "{flags:?}");
    }
}

#[test]
fn where_nothing_can_be_patched_only_a_library_with_an_allocator_leaves_the_figures_incomplete() {
    if !has_program("cc") || !shared_allocators().any(|[name, _]| name == "-DMIMALLOC") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = compile("cc", "unpatchable.c", &[], folder.path());
    // This needs Linux 6.3, which no package can provide.
    if Command::new(&program).arg("libm.so.6").run().code == Some(77) {
        return;
    }
    assert_eq!(zoo::collect(&program, &["libm.so.6"]).exits(0).totals()["complete"], true);
    let profiled = zoo::collect(&program, &["libmimalloc.so"]).exits(0);
    assert_eq!(profiled.totals()["complete"], false);
    profiled.ran.says("`libmimalloc.so` has an allocator that cannot be patched");
}

/// Builds `plugin.rs` into a folder. `crates` are the paths of the compiled crates that it uses.
fn plugin(allocator: &str, crates: &[PathBuf], flags: &[&str], folder: &Path) -> PathBuf {
    let (library, mut rustc) = (folder.join("libplugin.so"), Command::new("rustc"));
    rustc.args(["--crate-type=cdylib", "--edition=2021", "-g", "libraries/plugin.rs", "-o"]).arg(&library);
    for path in crates {
        let name = path.file_stem().unwrap().to_str().unwrap().split('-').next().unwrap();
        rustc.arg(format!("--extern={}={}", &name["lib".len()..], path.display()));
        rustc.arg("-L").arg(path.parent().unwrap());
    }
    rustc.arg(format!("--cfg=allocator=\"{allocator}\"")).args(flags);
    rustc.current_dir(fixture("allocators")).run().exits(0);
    library
}

/// Records a program that uses the folder's plugin: linked to it, or loading it that many times.
fn host(folder: &Path, loads: Option<u64>) -> Profiled {
    let mut flags = vec!["-Wl,--enable-new-dtags,-rpath,$ORIGIN".to_owned()];
    if loads.is_none() {
        flags.extend(["-DLINKED".into(), format!("-L{}", folder.display()), "-lplugin".into()]);
    }
    let (program, out) = (compile("cc", "host.c", &flags, folder), tempfile::tempdir().unwrap());
    let mut command = alloc_flame(["collect", "-o"]);
    command.arg(out.path().join("profile.json")).arg("--").arg(program).arg(loads.unwrap_or(0).to_string());
    // jemalloc has more thread-locals than glibc keeps room for in libraries that are loaded late.
    command.env("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384");
    Profiled { ran: command.run(), folder: out }.exits(0)
}

#[track_caller]
fn assert_workloads(profiled: &Profiled, times: u64, metric: &str) {
    let expected =
        LINES.map(|(line, calls, bytes)| (line, times * if metric == "calls" { calls } else { bytes }));
    assert_eq!(by_line(&profiled.profile(), "src/lib.rs", metric), expected.into(), "{metric}");
    assert_eq!(profiled.totals()["complete"], true, "{}", profiled.ran.stderr);
}

/// `compiled` gives the path of a crate of the fixture's, built with optimisation.
pub fn c_allocators_are_seen_in_libraries(compiled: impl Fn(&str) -> PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    for (allocator, krate) in [("jemalloc", "tikv_jemallocator"), ("mimalloc", "mimalloc")] {
        let crates = [compiled(krate), compiled("allocators")];
        let library = plugin(allocator, &crates, &["-O", "-Clto=fat"], folder.path());
        for loads in [None, Some(1)] {
            assert_workloads(&host(folder.path(), loads), 2, "calls");
        }
        Command::new("strip").arg(library).run().exits(0);
        let profiled = host(folder.path(), Some(1));
        assert_eq!(profiled.totals()["complete"], false);
        profiled.ran.says(&format!("`libplugin.so` holds {allocator} and is stripped"));
    }
}

/// `mimalloc` is the path of that crate, compiled.
pub fn a_destroyed_heap_is_freed_if_mimallocs_visitor_is_linked(mimalloc: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let (program, mut rustc) = (folder.path().join("heaps"), Command::new("rustc"));
    rustc.args(["--edition=2021", "-g", "-Clto=fat"]).arg(fixture("allocators/libraries/heaps.rs")).arg("-o");
    rustc.arg(&program).arg(format!("--extern=mimalloc={}", mimalloc.display()));
    rustc.arg("-L").arg(mimalloc.parent().unwrap()).run().exits(0);
    let profiled = zoo::collect(&program, &[]).exits(0);
    assert_eq!(profiled.totals()["complete"], false);
    profiled.ran.says("could not list its blocks");

    rustc.arg("-Clink-arg=-Wl,-u,_mi_heap_visit_blocks").run().exits(0);
    let profiled = zoo::collect(&program, &[]).exits(0);
    let figures = ["calls", "peak", "leaked"].map(|metric| under(&profiled, "heaps::main", metric));
    assert_eq!((figures, &profiled.totals()["complete"]), ([10_000, 1_000_000, 0], &true.into()));
}

#[test]
#[ignore = "slow"]
fn a_librarys_own_global_allocator_is_seen_from_its_constructor_on_and_at_each_load() {
    if !has_program("cc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let crates = [("allocators", "src/lib.rs"), ("declares", "declares/src/lib.rs")].map(|(name, source)| {
        let mut rustc = Command::new("rustc");
        rustc.args(["--crate-type=lib", "--edition=2021", "-g", "--crate-name", name, source, "--out-dir"]);
        rustc.arg(folder.path()).current_dir(fixture("allocators")).run().exits(0);
        folder.path().join(format!("lib{name}.rlib"))
    });
    plugin("own", &crates, &[], folder.path());
    for (loads, times) in [(None, 2), (Some(1), 2), (Some(20), 40)] {
        let profiled = host(folder.path(), loads);
        ["calls", "bytes"].into_iter().for_each(|metric| assert_workloads(&profiled, times, metric));
    }
}

#[test]
#[ignore = "slow"]
fn rustc_has_figures_and_stacks_whichever_allocator_it_was_built_with() {
    let sysroot = Command::new("rustc").arg("--print=sysroot").run().exits(0).stdout;
    let profiled = zoo::collect(&Path::new(sysroot.trim()).join("bin/rustc"), &["--print=cfg"]).exits(0);
    assert_eq!(profiled.totals()["complete"], true);
    // The official build has been through BOLT, which moves the program headers that the unwinder needs.
    assert!(under(&profiled, "rustc_session::", "calls") > 100);
}
