//! Running the binary, finding test data, and skipping what cannot run.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_alloc-flame");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    repository().join("collector/tests/fixtures").join(name)
}

/// A folder that outlives the run, for builds that are worth keeping warm.
pub fn cache_dir(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&path).unwrap();
    path
}

/// Cargo's flag for this machine's target. With it, build scripts are compiled without `RUSTFLAGS`, and so
/// are shared between builds that differ in those.
pub fn host_target() -> String {
    format!("--target={}-unknown-linux-gnu", std::env::consts::ARCH)
}

/// Says that a test cannot run, and returns false. With `ALLOC_FLAME_NO_SKIP` set, it fails.
pub fn skip(reason: &str) -> bool {
    assert!(std::env::var_os("ALLOC_FLAME_NO_SKIP").is_none(), "this test {reason}");
    // Not `eprintln!`, which libtest hides for a test that passes.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "skipped {name}: it {reason}");
    false
}

/// Whether `program` is on the `PATH`; skips if not.
pub fn has_program(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
        || skip(&format!("needs {program}"))
}

/// Whether the tests run as root; skips if not.
pub fn is_root() -> bool {
    // SAFETY: `geteuid` has no preconditions.
    (unsafe { libc::geteuid() }) == 0 || skip("needs root")
}

pub fn alloc_flame<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments);
    command
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stderr:\n{}\nstdout:\n{:.4000}", self.stderr, self.stdout);
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

pub trait Run {
    fn run(&mut self) -> Ran;
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        self.output().unwrap().into()
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut child =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // The command may refuse its input before it has read all of it.
            scope.spawn(move || drop(stdin.write_all(input)));
            child.wait_with_output().unwrap().into()
        })
    }
}

/// `render --format json` of a profile on disk.
#[track_caller]
pub fn totals(profile: &Path) -> Value {
    alloc_flame(["render", "--format", "json"]).arg(profile).run().exits(0).json()
}

/// The entry called `name` in the output of `render` or `diff --format json`.
#[track_caller]
pub fn entry<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["tests"].as_array().unwrap().iter().find(|test| test["name"] == name);
    found.unwrap_or_else(|| panic!("no test `{name}` in {report:#}"))
}
