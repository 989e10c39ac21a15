//! The programs to trace. Probes belong to a file, so each test gets a copy of its own.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use object::{Object, ObjectSection};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, Run, alloc_flame, cache_dir, fixture, has_program, host_target, is_root, totals};

pub const UPROBE_EVENTS: &str = "/sys/kernel/tracing/uprobe_events";

/// A recorder that is starved of CPU loses events, so these tests take turns.
pub fn wait_for_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Skips without root or one of `programs`.
pub fn turn(programs: &[&str]) -> Option<MutexGuard<'static, ()>> {
    (is_root() && programs.iter().all(|program| has_program(program))).then(wait_for_turn)
}

/// The fixture's executables, by cargo target.
fn build(rustflags: &str) -> BTreeMap<String, PathBuf> {
    let ran = Command::new(env!("CARGO"))
        .args(["test", "--no-run", "--message-format=json", "--target-dir"])
        .arg(cache_dir("kernel"))
        .args((!rustflags.is_empty()).then(host_target))
        .env("RUSTFLAGS", rustflags)
        .current_dir(fixture("kernel"))
        .run()
        .exits(0);
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.to_owned(), message["executable"].as_str()?.into()))
    };
    ran.stdout.lines().filter_map(executable).collect()
}

pub fn built(target: &str) -> &'static Path {
    static BUILT: OnceLock<BTreeMap<String, PathBuf>> = OnceLock::new();
    &BUILT.get_or_init(|| build(""))[target]
}

pub struct Subject {
    pub folder: TempDir,
    pub path: PathBuf,
    /// Its events in tracefs, as `group/name`.
    events: Vec<String>,
}

impl Subject {
    pub fn new(target: &str) -> Self {
        Self::copy_of(built(target))
    }

    pub fn with_frame_pointers(target: &str) -> Self {
        Self::copy_of(&build("-Cforce-frame-pointers=yes")[target])
    }

    fn copy_of(original: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(original.file_name().unwrap());
        // A copy made here could still be open for writing in a child that another test has forked.
        Command::new("cp").arg(original).arg(&path).run().exits(0);
        Self { folder, path, events: Vec::new() }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `collect --backend BACKEND -o BACKEND -- SUBJECT`.
    pub fn trace(&self, backend: &str) -> Command {
        let mut command = alloc_flame(["collect", "--backend", backend, "-o"]);
        command.arg(self.file(backend)).arg("--").arg(&self.path);
        command
    }

    /// Collects a recording, into a profile beside it.
    pub fn collect(&self, recording: &str) -> (Ran, PathBuf) {
        let profile = self.file(&format!("{recording}.json"));
        (alloc_flame(["collect", "-o"]).arg(&profile).arg(self.file(recording)).run(), profile)
    }

    /// `perf record` on the probes of `providers`, in groups that no other test uses.
    pub fn perf_record(&mut self, providers: &[&str]) -> Command {
        let suffix: String = self.folder.path().to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "");
        let suffix = &suffix[suffix.len() - 6..];
        if self.events.is_empty() {
            self.register(suffix);
        }
        let mut command = Command::new("perf");
        command.current_dir(&self.folder).args([
            "record",
            "--no-buildid-cache",
            "--no-bpf-event",
            "-operf.data",
        ]);
        command.args(providers.iter().map(|provider| format!("--event=sdt_{provider}_{suffix}:*")));
        command
    }

    fn register(&mut self, suffix: &str) {
        let registers = if cfg!(target_arch = "x86_64") { "di si dx cx r8 r9" } else { "x0 x1 x2 x3 x4 x5" };
        let arguments: Vec<String> =
            registers.split(' ').map(|register| format!("%{register}:u64")).collect();
        for line in alloc_flame(["probes", "list"]).arg(&self.path).run().exits(0).stdout.lines() {
            let words: Vec<&str> = line.split([' ', ',']).filter(|word| !word.is_empty()).collect();
            let event = words[0].replace(':', &format!("_{suffix}/"));
            let place = format!("{}:{}({})", self.path.display(), words[2], words[4]);
            append(&format!("p:{event} {place} {}\n", arguments.join(" "))).unwrap();
            self.events.push(event);
        }
    }

    /// Whether a process of this subject has its code and its semaphores as they are in the file.
    pub fn is_untouched_in(&self, pid: u32) -> bool {
        let bytes = std::fs::read(&self.path).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let base = u64::from_str_radix(maps.split('-').next().unwrap(), 16).unwrap();
        let memory = std::fs::File::open(format!("/proc/{pid}/mem")).unwrap();
        [".text", ".probes"].map(|name| file.section_by_name(name).unwrap()).iter().all(|section| {
            let mut loaded = vec![0; section.size() as usize];
            memory.read_exact_at(&mut loaded, base + section.address()).unwrap();
            loaded == section.data().unwrap()
        })
    }
}

fn append(line: &str) -> std::io::Result<()> {
    OpenOptions::new().append(true).open(UPROBE_EVENTS)?.write_all(line.as_bytes())
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.events.iter().for_each(|event| drop(append(&format!("-:{event}\n"))));
    }
}

/// A child that ends with the test, however that ends.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}"),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The trimmed stacks of a profile, with their values.
pub fn folded(profile: &Path, metric: &str) -> Vec<(String, u64)> {
    let ran = alloc_flame(["render", "--format", "folded", "--metric", metric]).arg(profile).run().exits(0);
    let split =
        |line: &str| line.rsplit_once(' ').map(|(stack, value)| (stack.to_owned(), value.parse().unwrap()));
    let mut stacks: Vec<_> = ran.stdout.lines().filter_map(split).collect();
    stacks.sort();
    stacks
}

/// The sum of a metric over the stacks that pass through `function`.
pub fn through(profile: &Path, metric: &str, function: &str) -> u64 {
    folded(profile, metric).iter().filter(|(stack, _)| stack.contains(function)).map(|(_, value)| value).sum()
}

#[track_caller]
pub fn assert_complete(profile: &Path) {
    let report = totals(profile);
    assert_eq!(
        (&report["complete"], &report["lost_events"]),
        (&true.into(), &0.into()),
        "{}",
        profile.display()
    );
    assert_eq!(through(profile, "calls", "(stack cut)"), 0);
}

/// The events in a profile, and the number that it says were lost.
pub fn kept_and_lost(profile: &Path) -> (u64, u64) {
    let report = totals(profile);
    let events = |test: &Value| {
        ["allocations", "reallocations", "deallocations"].map(|key| test[key].as_u64().unwrap())
    };
    (
        report["tests"].as_array().unwrap().iter().flat_map(events).sum(),
        report["lost_events"].as_u64().unwrap(),
    )
}
