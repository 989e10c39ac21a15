//! `collect --pid` with the builtin backend, on programs that know nothing of it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::growth::Recording;
use crate::kernel::{Running, eventually, through};
use crate::recorder::{build, build_with};
use crate::support::{BINARY, Ran, Run, alloc_flame, entry, has_program, is_root, skip, totals};

const NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// A running `service.c` or `busy.c`.
struct Service {
    process: Running,
    output: Lines<BufReader<ChildStdout>>,
    pid: String,
}

impl Service {
    fn start(words: &[&str]) -> Self {
        let mut command = Command::new(words[0]);
        let mut child =
            command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        output.next().unwrap().unwrap();
        Self { pid: child.id().to_string(), process: Running(child), output }
    }

    #[track_caller]
    fn tell(&mut self, letters: &str) {
        self.process.0.stdin.as_mut().unwrap().write_all(letters.as_bytes()).unwrap();
        letters.chars().for_each(|_| assert_eq!(self.output.next().expect("it has ended").unwrap(), "done"));
    }

    fn attach(&self, flags: &[&str]) -> Recording {
        let mut recording = Recording::start([&["--pid", &self.pid], flags].concat());
        recording.hear("Tracing process");
        recording
    }

    #[track_caller]
    fn record(&mut self, flags: &[&str], letters: &str) -> Recording {
        let mut recording = self.attach(flags);
        self.tell(letters);
        recording.signal(Signal::INT);
        assert_eq!(recording.end(), Some(0));
        recording
    }

    fn refusal(&self) -> Ran {
        alloc_flame(["collect", "--backend=builtin", "--duration=1s", "--pid", &self.pid]).run().exits(2)
    }

    fn maps(&self) -> String {
        std::fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap()
    }

    /// The code of its files, but for the last page of each.
    fn code(&self) -> Vec<u8> {
        let memory = std::fs::File::open(format!("/proc/{}/mem", self.pid)).unwrap();
        let read = |line: &str| {
            let [start, end] =
                [0, 1].map(|at| u64::from_str_radix(line.split(['-', ' ']).nth(at).unwrap(), 16).unwrap());
            let mut bytes = vec![0; (end - start - 4096) as usize];
            memory.read_exact_at(&mut bytes, start).map(|()| bytes).unwrap()
        };
        self.maps()
            .lines()
            .filter(|line| line.contains("r-xp") && line.contains(" /"))
            .flat_map(read)
            .collect()
    }
}

#[track_caller]
fn assert_counted(profile: &Path, times: u64) {
    let figures = ["calls", "bytes", "leaked"].map(|metric| through(profile, metric, "counted"));
    assert_eq!(figures, [1000, 24_000, 240].map(|figure| figure * times));
    assert_eq!(totals(profile)["complete"], true);
}

#[test]
fn each_attach_counts_exactly_and_leaves_the_code_as_it_was() {
    let built = build("service", &["-Wl,-z,lazy"]);
    let mut service = Service::start(&[built.text()]);
    let code = service.code();
    let mut mappings = Vec::new();
    for _ in 0..3 {
        let recording = service.record(&[], "wmwf");
        assert_counted(&recording.profile, 3);
        assert_eq!(through(&recording.profile, "leaked", "mapped"), 1 << 20);
        assert_eq!(entry(&totals(&recording.profile), "service (forked child)")["allocations"], 1000);
        assert!(service.code() == code && !service.maps().contains("alloc-flame"));
        service.tell("w");
        mappings.push(service.maps().matches("r-xp").count());
    }
    assert_eq!(mappings, [mappings[0]; 3]);
}

#[test]
fn a_killed_collector_leaves_a_process_that_another_can_sample() {
    let built = build("service", &[]);
    let mut service = Service::start(&[built.text()]);
    let (code, killed) = (service.code(), service.attach(&[]));
    service.refusal().says("another alloc-flame is recording it");
    drop(killed);
    // These calls would fill the shared memory many times.
    service.tell(&"w".repeat(1000));
    let recording = service.record(&["--sample=1KiB"], &"w".repeat(100));
    // About 2,300 samples give a standard deviation of 2%.
    assert!((85_000..115_000).contains(&through(&recording.profile, "calls", "counted")));
    assert!(service.code() == code);
}

#[test]
fn shared_allocators_count_alike_and_a_full_cache_is_no_leak() {
    let built = build("service", &[]);
    for library in ["libc.so.6", "libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"] {
        if !Path::new("/usr/lib/x86_64-linux-gnu").join(library).exists() {
            skip(&format!("needs {library}"));
            continue;
        }
        let mut service = Service::start(&["env", &format!("LD_PRELOAD={library}"), built.text()]);
        service.tell("cccccccccc");
        let recording = service.record(&[], "wccc");
        assert_counted(&recording.profile, 1);
        let cache = ["bytes", "leaked"].map(|metric| through(&recording.profile, metric, "cached"));
        assert_eq!(cache, [30_000, 0], "{library}");
    }
}

#[test]
fn a_full_pool_of_mappings_is_no_leak_and_a_mapping_beside_it_is() {
    let built = build("service", &[]);
    let mut service = Service::start(&[built.text()]);
    service.tell(&"p".repeat(10));
    let recording = service.record(&[], "ppmpp");
    let pool = ["bytes", "leaked"].map(|metric| through(&recording.profile, metric, "pooled"));
    assert_eq!(pool, [4 << 16, 0]);
    assert_eq!(through(&recording.profile, "leaked", "mapped"), 1 << 20);
}

#[test]
fn a_program_on_musl_is_counted() {
    if has_program("musl-gcc") {
        let headers = ["-idirafter", "/usr/include", "-idirafter", "/usr/include/x86_64-linux-gnu"];
        let built = build_with("musl-gcc", "service", &headers);
        assert_counted(&Service::start(&[built.text()]).record(&[], "ww").profile, 2);
    }
}

#[test]
fn the_recording_ends_when_the_process_runs_another_program() {
    let built = build("service", &[]);
    let mut service = Service::start(&[built.text()]);
    let mut recording = service.attach(&[]);
    service.tell("we");
    recording.hear("ran another program");
    assert_eq!(recording.end(), Some(0));
    assert_counted(&recording.profile, 1);
    assert_counted(&service.record(&[], "w").profile, 1);
}

#[test]
fn a_process_that_is_slow_to_end_has_not_run_another_program() {
    let built = build("service", &[]);
    let mut service = Service::start(&[built.text()]);
    // The kernel takes a while to free a gigabyte.
    service.tell("x");
    let mut recording = service.attach(&["--every=10ms"]);
    service.tell("w");
    drop(service.process.0.stdin.take());
    assert_eq!(recording.end(), Some(0));
    let warnings = totals(&recording.profile)["warnings"].to_string();
    assert!(warnings.contains("already running") && !warnings.contains("another program"), "{warnings}");
}

#[test]
fn another_users_process_in_a_container_has_its_names() {
    if !is_root() || !has_program("unshare") {
        return;
    }
    // The program is only in a file system of the container's, where its process is number 1.
    let built = build("service", &[]);
    let script = format!(
        "mount -t tmpfs none /mnt && cp {} /mnt && exec {} /mnt/service",
        built.text(),
        NOBODY.join(" ")
    );
    let mut service =
        Service::start(&["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", &script]);
    service.pid =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", service.pid)).unwrap().trim().into();
    let recording = service.record(&["--every=10ms"], "w");
    assert_counted(&recording.profile, 1);
    assert!(recording.json("sites", &[])["sites"][0]["file"].as_str().unwrap().ends_with("service.c"));
}

#[test]
fn a_user_attaches_to_their_own_process_and_is_told_what_another_takes() {
    if !is_root() || !has_program("unshare") {
        return;
    }
    let built = build("service", &[]);
    let copy = built.folder.path().join("alloc-flame");
    Command::new("cp").arg(BINARY).arg(&copy).run().exits(0);
    let as_nobody = |before: &str, pid: &str, flags: &str| {
        let script = format!(
            "{before} {} {} collect --duration=10ms {flags} --pid {pid} >/dev/null",
            NOBODY.join(" "),
            copy.display()
        );
        Command::new("unshare").args(["--mount", "sh", "-c", &script]).run()
    };
    let (own, other) =
        (Service::start(&[&NOBODY[..], &[built.text()]].concat()), Service::start(&[built.text()]));
    as_nobody("", &own.pid, "").exits(0).says("Tracing process");
    as_nobody("", &other.pid, "--backend=builtin").exits(2).says("belongs to another user").says("`sudo ");
    as_nobody("mount -t proc -o hidepid=2 proc /proc &&", &other.pid, "").exits(2).says("hidepid");
}

#[test]
fn a_process_that_could_come_to_harm_is_refused() {
    let built = build("service", &[]);
    let mut limited = Service::start(&["prlimit", "--as=30000000", built.text()]);
    limited.refusal().says("limit on memory");
    limited.tell("w");

    let mut service = Service::start(&[built.text()]);
    let pid = Pid::from_child(&service.process.0);
    kill_process(pid, Signal::STOP).unwrap();
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", service.pid)).unwrap();
    eventually("it has stopped", || state().contains(") T").then_some(()));
    service.refusal().says("SIGCONT");
    kill_process(pid, Signal::CONT).unwrap();

    // Only root can read a seccomp filter, and so tell that the first is harmless.
    if is_root() {
        service.tell("r");
        assert_counted(&service.record(&[], "w").profile, 1);
    }
    service.tell("s");
    service.refusal().says("seccomp filter");
    service.tell("w");
}

/// Each stop would start the program's waits anew, and they would never end.
#[test]
fn blocked_calls_end_as_they_would_have() {
    let built = build("blocked", &[]);
    let mut process = Running(Command::new(&built.path).stderr(Stdio::piped()).spawn().unwrap());
    BufReader::new(process.0.stderr.take().unwrap()).lines().next();
    let pid = process.0.id().to_string();
    let status = eventually("the waits are over", || {
        alloc_flame(["collect", "--duration=10ms", "--pid", &pid]).output().unwrap();
        process.0.try_wait().unwrap()
    });
    assert!(status.success(), "{status}");

    let mut recording = Recording::start(["--inspect", "--", built.text()]);
    recording.hear("blocked");
    let status = eventually("the waits are over", || {
        recording.signal(Signal::USR1);
        std::thread::sleep(Duration::from_millis(100));
        recording.collector.0.try_wait().unwrap()
    });
    assert!(status.success(), "{status}");
}

/// `scripts/attach-soak.py` does this for longer, and to other programs too.
#[test]
#[ignore = "slow"]
fn busy_threads_outlive_collectors_that_are_killed_at_any_moment() {
    let built = build("busy", &[]);
    let mut service = Service::start(&[built.text()]);
    for round in 0..12 {
        let sample = if round % 3 == 0 { &["--sample=4KiB"][..] } else { &[] };
        let mut recording = Recording::start([&["--pid", &service.pid, "--duration=20ms"], sample].concat());
        if round % 2 == 0 {
            std::thread::sleep(Duration::from_millis(25 * round));
        } else {
            recording.hear("Tracing process");
            assert_eq!(recording.end(), Some(0));
        }
        drop(recording);
        service.tell(" ");
    }
}
