//! What a run shows, and that running a test again does not undo it.

use std::fs;

use serde_json::{Value, json};

use super::scratch::{MANIFEST, Scratch};
use crate::support::{Run, entry, totals};

const HELPERS: &str = r#"pub fn is_first(mark: &str) -> bool { std::fs::File::create_new(mark).is_ok() }
pub fn boxes(count: u64) { (0..count).for_each(|n| drop(std::hint::black_box(Box::new(n)))) }
"#;

fn project(tests: &str, budgets: &str) -> Scratch {
    Scratch::new(&[("src/lib.rs", &format!("{HELPERS}{tests}")), ("alloc-flame.toml", budgets)])
}

fn report(scratch: &Scratch) -> Value {
    totals(&scratch.root.join("target/alloc-flame/profile.json"))
}

fn fields(scratch: &Scratch, test: &str, names: &[&str]) -> Value {
    let report = report(scratch);
    names.iter().map(|&name| entry(&report, test)[name].clone()).collect()
}

#[test]
#[ignore = "slow"]
fn a_retry_excuses_only_what_running_side_by_side_can_cause() {
    let tests = r#"#[test] fn cold() { if is_first("a") { boxes(5000); panic!() } }
    #[test] fn other() {}
    #[test] fn aborts() { if is_first("b") { std::process::abort() } }
    struct Folder;
    impl Drop for Folder { fn drop(&mut self) { panic!("gone") } }
    #[test] fn cleans_up() { if is_first("d") { let _folder = Folder; panic!() } }
    #[test] fn overruns() {
        let mut bytes = std::hint::black_box(vec![0_u8; 10]);
        if is_first("c") { unsafe { bytes.as_mut_ptr().add(10).write_volatile(1) }; panic!() }
    }"#;
    let scratch = project(tests, "");
    let cold = |jobs| {
        let _ = fs::remove_file(scratch.root.join("a"));
        scratch.command(&["test", jobs, "--", "cold", "other"]).run()
    };
    cold("-j1").exits(1).says("flaky");
    assert_eq!(fields(&scratch, "cold", &["status", "flaky"]), json!(["failed", true]));
    cold("-j2").exits(0).says("`cold` is flaky");
    assert_eq!(fields(&scratch, "cold", &["status", "flaky", "calls"]), json!(["passed", true, 5000]));
    assert_eq!(fields(&scratch, "other", &["flaky"]), json!([false]));
    scratch.write(&[("alloc-flame.toml", "default.max.calls = 100")]);
    cold("-j2").exits(1).prints("4,900 over");
    let junit = fs::read_to_string(scratch.root.join("target/alloc-flame/budgets.junit.xml")).unwrap();
    assert_eq!(junit.matches("flaky").count(), 1, "{junit}");

    scratch.command(&["test", "-j2", "--", "cleans_up", "other"]).run().says("`cleans_up` is flaky");
    assert_eq!(fields(&scratch, "cleans_up", &["status"]), json!(["passed"]));

    scratch.command(&["test", "-j2", "--guard", "--", "aborts", "overruns"]).run().exits(1);
    assert_eq!(fields(&scratch, "aborts", &["status"]), json!(["crashed"]));
    assert_eq!(entry(&report(&scratch), "overruns")["errors"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "slow"]
fn a_cache_that_the_first_run_fills_acquits_nothing() {
    let test = |count| format!(r#"#[test] fn indexes() {{ if is_first("cache") {{ boxes({count}) }} }}"#);
    let scratch = project(&test(50), "default.growth.calls = 0");
    scratch.review().exits(0);
    scratch.review().exits(0);
    fs::remove_file(scratch.root.join("cache")).unwrap();
    scratch.write(&[("src/lib.rs", &format!("{HELPERS}{}", test(5000)))]);
    // The second review has the base's profile in its cache, and finds the file that the first one left.
    for _ in 0..2 {
        scratch.review().exits(1).prints("4,950");
    }
    // After an edit, the cold figures are unknown until the cache is gone.
    scratch.write(&[("src/lib.rs", &format!("{HELPERS}{}", test(40)))]);
    scratch.review().exits(2).says("Remove that cache");
    fs::remove_file(scratch.root.join("cache")).unwrap();
    scratch.review().exits(0);
    scratch.review().exits(0);
}

#[test]
#[ignore = "slow"]
fn nor_does_a_cache_from_before_the_review() {
    let library =
        |count| format!("{HELPERS}pub fn index() {{ if is_first(\"cache\") {{ boxes({count}) }} }}");
    let scratch = Scratch::new(&[
        ("src/lib.rs", &library(50)),
        ("tests/t.rs", "#[test] fn indexes() { scratch::index() }"),
        ("alloc-flame.toml", "default.growth.calls = 0"),
    ]);
    scratch.write(&[("src/lib.rs", &library(5000))]);
    scratch.command(&["test"]).run().exits(0);
    scratch.review().exits(2).says("a working tree/cache, and review again");
    fs::remove_file(scratch.root.join("cache")).unwrap();
    scratch.review().exits(1).prints("4,950");
}

#[test]
#[ignore = "slow"]
fn nor_does_one_that_is_written_past_libc() {
    let test = |count| {
        format!(
            r#"#[test] fn indexes() {{
                use rustix::fs::{{Mode, OFlags, open}};
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY;
                if let Ok(file) = open(concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"), flags, Mode::RUSR) {{
                    rustix::io::write(file, b"index").unwrap();
                    scratch::boxes({count});
                }}
            }}"#
        )
    };
    let manifest = format!("{MANIFEST}[dependencies]\nrustix = {{ version = '1', features = ['fs'] }}\n");
    let budgets = "default.growth.calls = 0";
    let files = [
        ("src/lib.rs", HELPERS),
        ("tests/t.rs", &test(50)),
        ("Cargo.toml", &manifest),
        ("alloc-flame.toml", budgets),
    ];
    let scratch = Scratch::new(&files);
    scratch.write(&[("tests/t.rs", &test(5000))]);
    // The scratch folder may be in memory, and the repository's own target folder is on a disk.
    let target = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    scratch.review_command().env("CARGO_TARGET_DIR", target.path()).run().exits(1).prints("4,950");
}

#[test]
#[ignore = "slow"]
fn a_test_that_libtest_runs_in_another_process_has_no_figures() {
    let scratch = project("#[test] fn ten() { boxes(10) }", "");
    let mut test = scratch.command(&["test"]);
    test.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", "-Cpanic=abort -Zpanic-abort-tests").run().exits(2);
    assert_eq!(fields(&scratch, "ten", &["status", "calls"]), json!(["passed", null]));
}

#[test]
#[ignore = "slow"]
fn what_libc_keeps_for_itself_is_no_leak_and_what_it_hands_out_is() {
    let tests = r#"use std::ffi::c_char;
    extern "C" {
        fn puts(text: *const c_char) -> i32;
        fn setlocale(category: i32, name: *const c_char) -> usize;
        fn getpwuid(user: u32) -> usize;
        fn dlopen(path: *const c_char, flags: i32) -> usize;
        fn dlerror() -> usize;
        fn strdup(text: *const c_char) -> usize;
        fn fopen(path: *const c_char, mode: *const c_char) -> usize;
        fn fgetc(stream: usize) -> i32;
    }
    #[test] fn caches() { unsafe {
        std::thread::spawn(|| ()).join().unwrap();
        puts(c"x".as_ptr());
        setlocale(6, c"C.UTF-8".as_ptr());
        getpwuid(0);
        dlopen(c"missing.so".as_ptr(), 1);
        dlerror();
    } }
    #[test] fn copy() { unsafe { strdup(c"four".as_ptr()) }; }
    #[test] fn stream() { unsafe { fgetc(fopen(c"Cargo.toml".as_ptr(), c"r".as_ptr())) }; }"#;
    let scratch = project(tests, "");
    scratch.command(&["test"]).run().exits(0);
    assert_eq!(fields(&scratch, "caches", &["leaked_bytes"]), json!([0]));
    assert_eq!(fields(&scratch, "copy", &["leaked_bytes"]), json!([5]));
    assert_eq!(fields(&scratch, "stream", &["leaked_bytes"]), fields(&scratch, "stream", &["bytes"]));
}

#[test]
#[ignore = "slow"]
#[cfg(target_arch = "x86_64")]
fn a_coroutines_stack_is_whole_if_it_ends_at_its_entry() {
    let tests = r#"#[test] fn generator() {
        generator::Gn::<()>::new_scoped(|mut scope| { boxes(300); scope.yield_(1); 0 }).count();
    }
    #[test] fn context() { unsafe {
        extern "C" fn entry() { boxes(300) }
        let mut stack = vec![0_u8; 1 << 18];
        let [mut inner, mut outer]: [libc::ucontext_t; 2] = std::mem::zeroed();
        libc::getcontext(&mut inner);
        (inner.uc_stack.ss_sp, inner.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), stack.len());
        inner.uc_link = &mut outer;
        libc::makecontext(&mut inner, entry, 0);
        libc::swapcontext(&mut outer, &inner);
    } }
    std::arch::global_asm!(
        ".globl marked, untabled",
        "marked: .cfi_startproc", ".cfi_undefined rip", "push rax", "call rdi", "pop rax", "ret", ".cfi_endproc",
        ".size marked, . - marked", ".type marked, @function",
        "untabled: push rax", "call rdi", "pop rax", "ret",
    );
    extern "C" { fn marked(body: extern "C" fn()); fn untabled(body: extern "C" fn()); }
    extern "C" fn body() { boxes(300) }
    #[test] fn marked_as_outermost() { unsafe { marked(body) } }
    #[test] fn without_a_table() { unsafe { untabled(body) } }"#;
    let scratch = project(tests, "");
    scratch.write(&[("Cargo.toml", &format!("{MANIFEST}[dependencies]\ngenerator = '0.8'\nlibc = '0.2'\n"))]);
    scratch.command(&["test"]).run().exits(0);
    let report = report(&scratch);
    for (test, cut) in
        [("generator", 0), ("context", 0), ("marked_as_outermost", 0), ("without_a_table", 300)]
    {
        let found = entry(&report, test);
        assert_eq!(json!([found["library"]["calls"], found["cut_stacks"]]), json!([300, cut]), "{test}");
    }
}
