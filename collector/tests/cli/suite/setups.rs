//! Projects whose tests pass under `cargo test` only because of how they are set up.

use super::project::{MAKE, Project, rows};
use crate::support::{Run, entry, is_root};

fn with_tests(tests: &str, files: &[(&str, &str)]) -> Project {
    Project::new("", &[&[("src/lib.rs", &*format!("{MAKE}{tests}"))], files].concat())
}

fn host() -> String {
    let version = std::process::Command::new("rustc").arg("-vV").run().stdout;
    version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap().to_owned()
}

#[test]
#[ignore = "slow"]
fn tests_run_through_the_projects_runner_wherever_it_is_set() {
    let test = "#[test] fn seven() {
        unsafe extern \"C\" { fn getenv(name: *const std::ffi::c_char) -> usize; }
        assert_ne!(unsafe { getenv(c\"FROM_RUNNER\".as_ptr()) }, 0);
        assert_eq!(unsafe { getenv(c\"RUSTC_WORKSPACE_WRAPPER\".as_ptr()) }, 0);
        make(7)
    }";
    // It starts the test as its child, between two other programs, and prints without a newline.
    let script = "#!/bin/sh\nprintf 'runner %s.' $$\nls >/dev/null\nFROM_RUNNER=1 \"$@\"\nexit $?";
    let included = "[target.'cfg(unix)']\nrunner = 'env FROM_RUNNER=1'";
    let project = with_tests(test, &[("tools/run", script), (".cargo/more.toml", included)]);
    let host = host();
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    for (config, runner) in [
        (format!("[target.{host}]\nrunner = ['env', 'FROM_RUNNER=a b']"), None),
        (format!("[target.{host}]\nrunner = 'tools/run'\n[target.'cfg(all())']\nrunner = 'false'"), None),
        ("[target.'cfg(all())']\nrunner = ['env', 'FROM_RUNNER=1']".into(), None),
        (
            "[target.'cfg(windows)']\nrunner = 'false'\n[target.'cfg(unix)']\nrunner = './tools/run'".into(),
            None,
        ),
        (format!("[target.{host}]\nrunner = ['false']"), Some("../tools/run")),
        ("include = ['more.toml']".into(), None),
        (format!("build.target = '{host}'\ntarget.'cfg(unix)'.runner = ['tools/run']"), None),
    ] {
        project.write(".cargo/config.toml", &config);
        project
            .test(&[])
            .current_dir(project.path("src"))
            .envs(runner.map(|it| (&variable, it)))
            .run()
            .exits(0);
        assert_eq!(project.rows(), rows(&[("seven", "passed", Some(7))]), "{config}");
        assert_eq!(entry(&project.report(), "seven")["notes"].to_string(), "[]", "{config}");
    }

    project.write(".cargo/config.toml", "");
    let with_runner = |runner| project.test(&[]).env(&variable, runner).run();
    with_runner("env -i FROM_RUNNER=1")
        .exits(2)
        .says("runner `env -i FROM_RUNNER=1`")
        .says("without LD_PRELOAD");
    with_runner("no-such-runner").exits(2).says("cannot run the project's runner `no-such-runner`");
}

#[test]
fn examples_are_built_for_the_tests_that_run_them() {
    let test = "#[test] fn runs() {
        let path = std::env::current_exe().unwrap().parent().unwrap().join(\"../examples/helper\");
        assert!(std::process::Command::new(path).status().unwrap().success());
    }";
    let project = with_tests(test, &[("examples/helper.rs", "fn main() { demo::make(30) }")]);
    project.test(&[]).run().exits(0);
    assert_eq!(entry(&project.report(), "runs")["children"][0]["library"]["calls"], 30);
}

#[test]
fn a_path_into_cargos_own_folder_is_named_as_a_cause() {
    let test = "#[test] fn runs() { std::process::Command::new(\"target/debug/demo\").status().unwrap(); }";
    with_tests(test, &[("src/main.rs", "fn main() {}")]).test(&[]).run().exits(1).says("CARGO_BIN_EXE_");
}

#[test]
fn the_build_folder_of_an_earlier_version_is_taken_over() {
    let project = with_tests("#[test] fn seven() { make(7) }", &[("target/alloc-flame/build/old", "")]);
    std::os::unix::fs::symlink("old", project.path("target/alloc-flame/build/alloc-flame-rustc")).unwrap();
    project.test(&[]).run().exits(0);
    assert_eq!(project.rows(), rows(&[("seven", "passed", Some(7))]));
}

#[test]
fn tests_that_take_turns_by_a_static_lock_pass() {
    let tests = "#[cfg(test)] fn turn() {
        static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _guard = LOCK.lock();
        std::fs::File::create_new(\"shared\").unwrap();
        // Beside another test, it waits for that one to have tried.
        for _ in 0..200 {
            if std::fs::exists(\"tried\").unwrap() { break }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        std::fs::remove_file(\"shared\").unwrap();
    }
    #[cfg(test)] fn try_turn() {
        let result = std::panic::catch_unwind(turn);
        std::fs::write(\"tried\", \"\").unwrap();
        result.unwrap();
    }
    #[test] fn a() { try_turn(); make(1) }
    #[test] fn b() { try_turn(); make(2) }";
    let project = with_tests(tests, &[]);
    let is_run_again = |command: &mut std::process::Command| {
        let _ = std::fs::remove_file(project.path("tried"));
        let said = command.run().exits(0).stderr;
        assert_eq!(project.rows(), rows(&[("a", "passed", Some(1)), ("b", "passed", Some(2))]));
        assert_eq!(said.contains("run again alone"), project.report().to_string().contains("again alone"));
        said.contains("run again alone")
    };
    assert!(is_run_again(project.test(&["-j2"]).env("RUST_TEST_THREADS", "1")));
    assert!(!is_run_again(project.test(&["--", "--test-threads", "1"]).env("RUST_TEST_THREADS", "2")));
    project.write(".cargo/config.toml", "env.RUST_TEST_THREADS = '1'");
    assert!(!is_run_again(&mut project.test(&[])));
}

#[test]
fn tests_that_need_their_binary_run_whole_pass_and_others_get_their_cause() {
    let tests = "#[cfg(test)] static READY: std::sync::Once = std::sync::Once::new();
    #[test] fn a_prepares() { READY.call_once(|| make(100)) }
    #[test] fn b_needs_a() { assert!(READY.is_completed()); make(7) }
    #[test] fn c_parses_arguments() { assert_eq!(std::env::args().len(), 1) }
    #[test] fn d_fails() { panic!() }
    #[test] fn e_sees_the_recorder() { assert!(std::env::var_os(\"ALLOC_FLAME_RECORDER\").is_none()) }";
    let project = with_tests(tests, &[]);
    let ran = project.test(&[]).run().exits(1).says("passed when the whole binary ran in one: b_needs_a");
    let found = project.rows();
    assert_eq!(found[..2], rows(&[("a_prepares", "passed", Some(100)), ("b_needs_a", "passed", Some(7))]));
    assert_eq!(Vec::from_iter(found[2..].iter().map(|row| &row.1)), ["passed", "failed", "failed"]);
    let blamed: Vec<_> = ran.stderr.lines().filter(|line| line.contains("without the recorder")).collect();
    assert!(matches!(blamed[..], [line] if line.contains("e_sees_the_recorder")), "{}", ran.stderr);
}

#[test]
fn stray_output_and_a_small_stack_change_nothing() {
    let tests = "#[cfg(test)] #[used] #[unsafe(link_section = \".init_array\")]
    static START: extern \"C\" fn() = {
        extern \"C\" fn start() { print!(\"mode: test\\nprocess {} \", std::process::id()) }
        start
    };
    #[test] fn first() { make(10) }
    #[test] #[ignore] fn second() {}";
    let project = with_tests(tests, &[]);
    project.test(&["--", "--nocapture"]).run().exits(0).says("mode: test");
    // Only now, as rustc would not get by with it.
    project.test(&[]).env("RUST_MIN_STACK", "32768").run().exits(0);
    assert_eq!(project.rows(), rows(&[("first", "passed", Some(10)), ("second", "ignored", None)]));
}

#[test]
fn a_child_of_another_user_prints_no_error_of_the_loader() {
    if is_root() {
        let test = "#[test] fn quiet() {
            use std::os::unix::process::CommandExt;
            let output = std::process::Command::new(\"/bin/true\").uid(65534).current_dir(\"/\").output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), \"\");
        }";
        let project = with_tests(test, &[]);
        project.test(&[]).run().exits(0);
        assert!(entry(&project.report(), "quiet")["notes"].to_string().contains("another user"));
    }
}

#[test]
#[ignore = "slow"]
fn a_selection_of_nothing_gets_its_likely_cause() {
    let files = [
        ("tests/gated.rs", "#![cfg(any())]\n#[test] fn never() {}"),
        ("tests/api.rs", "#[test] fn works() {}"),
    ];
    let project = with_tests("mod parser { #[test] fn parses() {} #[test] #[ignore] fn slow() {} }", &files);
    for (arguments, cause) in [
        (&["parses", "--exact"][..], "such as `parser::parses`"),
        (&["works", "Parses"], "the filter `Parses` selects no test: did you mean `parser::parses`?"),
        (&["api"], "select it with --test api"),
        (&["pars*"], "no pattern"),
        (&["absent"], "check its spelling"),
        (&["parses", "--skip=parser"], "--skip leaves out every one"),
        (&["works", "--ignored"], "none is ignored"),
        (&["slow"], "add --include-ignored"),
        (&["--test=gated"], "the target `gated` has no tests"),
        (&["--examples"], "cargo has no such target"),
        (&["--doc"], "the documentation has no examples"),
    ] {
        project.test(arguments).run().exits(0).says(cause);
    }
    assert!(!project.test(&[]).run().exits(0).stderr.contains("warning"));
}

#[test]
#[ignore = "slow"]
fn a_test_that_was_slow_starts_first_unless_they_run_one_at_a_time() {
    let tests = "fn log(name: &str) {
        let mut file = std::fs::File::options().append(true).create(true).open(\"order\").unwrap();
        std::io::Write::write_all(&mut file, name.as_bytes()).unwrap();
    }
    fn wait_for(name: char) {
        while std::env::var_os(\"WAIT\").is_some() && !std::fs::read_to_string(\"order\").unwrap().contains(name) {}
    }
    #[test] fn a() { log(\"a\"); wait_for('z') }
    #[test] fn b() { log(\"b\"); wait_for('z') }
    #[test] fn z() { log(\"z\"); std::thread::sleep(std::time::Duration::from_millis(1100)) }";
    let project = with_tests(tests, &[]);
    let order = |command: &mut std::process::Command| {
        project.write("order", "");
        command.run().exits(0);
        std::fs::read_to_string(project.path("order")).unwrap()
    };
    assert_eq!(order(&mut project.test(&["--jobs", "1"])), "abz");
    // In the order of their names, the first two would keep both jobs until they time out.
    assert_eq!(order(project.test(&["--jobs", "2", "--timeout", "30"]).env("WAIT", "1")).len(), 3);
    assert_eq!(order(&mut project.test(&["--jobs", "1"])), "abz");
}
