//! Names and lines, wherever a binary's debug info has gone.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::recorder::build;
use crate::support::{Ran, Run, alloc_flame, fixture, has_program};
use crate::zoo;

const WHOLE: &str = "app.rs:5  app::leaf > Box::new; Box<u64>";

/// A folder with `app`, on which `script` has then been run.
fn app(flags: &[&str], script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::copy(fixture("deployed/app.rs"), folder.path().join("app.rs")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc
        .args(["app.rs", "-g", "--edition=2024", "-Clink-arg=-Wl,--build-id"])
        .args(flags)
        .current_dir(&folder)
        .run()
        .exits(0);
    shell(&folder, script);
    folder
}

fn shell(folder: &TempDir, script: &str) {
    Command::new("sh").args(["-ec", script]).current_dir(folder).run().exits(0);
}

/// Asserts that the first call site has the 1,000 calls, and starts with `site`.
#[track_caller]
fn assert_site(folder: &TempDir, variables: &[(&str, &str)], site: &str) -> Ran {
    let mut command = alloc_flame(["collect", "-o", "profile.json", "--", "./app"]);
    let ran = command
        .env_remove("DEBUGINFOD_URLS")
        .envs(variables.iter().copied())
        .current_dir(folder)
        .run()
        .exits(0);
    let sites = alloc_flame(["sites", "profile.json", "--top=1"]).current_dir(folder).run().exits(0).stdout;
    assert!(sites.contains(&format!(" 1,000  {site}")), "{sites}");
    ran
}

#[test]
fn a_supplement_is_read_and_a_missing_part_is_no_worse_than_none() {
    if !has_program("dwz") {
        return;
    }
    for form in ["", "--dwarf-5"] {
        let folder = app(&["-O"], &format!("cp app twin; dwz {form} -m common.dwz app twin"));
        assert_eq!(assert_site(&folder, &[], WHOLE).stderr, "");
        shell(&folder, "rm common.dwz");
        assert_site(&folder, &[], "").says("its supplement common.dwz is missing");
        assert_eq!(crate::kernel::through(&folder.path().join("profile.json"), "calls", "app::work"), 1000);
        shell(&folder, "objcopy --remove-section='.debug_[a-r]*' app");
        assert!(!assert_site(&folder, &[], "").stderr.contains("supplement"));
    }
    assert_site(&app(&["-O", "-Csplit-debuginfo=packed"], "rm app.dwp"), &[], "app::work")
        .says(".dwp file is missing");
}

#[test]
fn a_debuglink_file_gives_the_symbols_of_an_allocator() {
    if has_program("objcopy") {
        let script =
            "objcopy --only-keep-debug app app.debug; objcopy --strip-all --add-gnu-debuglink=app.debug app";
        assert_site(&app(&["--cfg=arena"], script), &[], WHOLE);
    }
}

/// Answers one request with the file.
fn serve_once(file: &Path) -> (String, std::thread::JoinHandle<String>) {
    let (listener, bytes) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::fs::read(file).unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = move || {
        let (mut stream, _) = listener.accept().unwrap();
        let head = Vec::from_iter(
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()),
        );
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", bytes.len()).unwrap();
        stream.write_all(&bytes).unwrap();
        head[0].clone()
    };
    (url, std::thread::spawn(answer))
}

#[test]
fn a_debuginfod_server_is_asked_once() {
    if !has_program("objcopy") || !has_program("curl") {
        return;
    }
    let folder = app(&["-O"], "objcopy --only-keep-debug app served; objcopy --strip-all app");
    let (url, server) = serve_once(&folder.path().join("served"));
    let with_cache =
        |cache| [("DEBUGINFOD_URLS", &*url), ("DEBUGINFOD_CACHE_PATH", cache), ("no_proxy", "*")];
    assert_site(&folder, &with_cache("cache"), WHOLE);
    assert!(server.join().unwrap().starts_with("GET /buildid/"));
    assert_eq!(assert_site(&folder, &with_cache("cache"), WHOLE).stderr, "");
    assert_site(&folder, &with_cache("empty"), "app+0x").says("check DEBUGINFOD_URLS");
}

#[test]
fn a_library_that_is_deleted_or_in_memory_keeps_its_names() {
    for build_id in ["-Clink-arg=-Wl,--build-id", "-Clink-arg=-Wl,--build-id=none"] {
        let folder = app(&["--crate-type=cdylib", build_id], "");
        let profiled =
            build("plugins", &[]).collect(&[folder.path().join("libapp.so").to_str().unwrap()]).exits(0);
        assert_eq!(
            profiled.under("plugins", "entry;app::work;app::leaf", "calls"),
            2000,
            "{}",
            profiled.ran.stderr
        );
    }
}

#[test]
fn stacks_of_c_and_cxx_end_at_the_users_line() {
    if !has_program("g++") {
        return;
    }
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("names");
    Command::new("g++").arg("-g").arg(fixture("deployed/names.cc")).arg("-o").arg(&program).run().exits(0);
    let profiled = zoo::collect(&program, &[]).exits(0);
    assert_eq!(profiled.ran.stderr, "");
    let sites = alloc_flame(["sites"]).arg(profiled.profile()).run().exits(0).stdout;
    for (line, call) in [
        (11, "make_shared<Widget>"),
        (12, "string::string"),
        (12, "string::operator+"),
        (14, "vector::push_back"),
        (15, "xmalloc"),
    ] {
        assert!(sites.contains(&format!("names.cc:{line}  main > {call}\n")), "{sites}");
    }
}
