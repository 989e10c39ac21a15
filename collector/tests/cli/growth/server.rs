//! The example server, whose sessions take 2,000 bytes, and whose cache holds 2,000 pages of 16,000.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use rustix::process::Signal;

use super::{Recording, assert_gained, site};
use crate::kernel::{Running, turn};
use crate::support::{Run, cache_dir, has_program, repository};

/// A copy of its own, as probes belong to a file.
fn server(folder: &tempfile::TempDir, features: &str) -> String {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _turn = BUILDING.lock().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "-p", "leaky-server", "--features", features, "--target-dir"]);
    cargo.arg(cache_dir("kernel")).env("RUSTFLAGS", "").current_dir(repository()).run().exits(0);
    Command::new("cp").arg(cache_dir("kernel").join("debug/leaky-server")).arg(folder.path()).run().exits(0);
    folder.path().join("leaky-server").to_str().unwrap().to_owned()
}

/// Runs `check` on a server with probes, which eBPF records, and on an unedited one, which gets the shim.
fn with_each_running_server(check: impl Fn(&str, Client)) {
    let Some(_turn) = turn(&[]) else { return };
    for features in ["probes", ""] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(server(&folder, features));
        let mut service = Running(command.arg("serve").stdout(Stdio::piped()).spawn().unwrap());
        let first_line = BufReader::new(service.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        check(&service.0.id().to_string(), Client::of(first_line.trim_start_matches("listening on ")));
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn of(address: &str) -> Self {
        Self(BufReader::new(TcpStream::connect(address).unwrap()))
    }

    fn get(&mut self, path: &str) {
        self.0.get_mut().write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        assert_eq!((&mut self.0).lines().take(4).count(), 4);
    }

    fn visit(&mut self, pages: Range<u32>, logins: u32) {
        pages.for_each(|page| self.get(&format!("/page/{page:06}")));
        (0..logins).for_each(|_| self.get("/login"));
    }

    /// Returns the times of six moments. Before each, 100 pages take the place of others, and 50 users log in.
    fn load(&mut self, recording: &mut Recording) -> [String; 6] {
        std::array::from_fn(|round| {
            self.visit(2000 + round as u32 * 100..2100 + round as u32 * 100, 50);
            recording.snapshot()
        })
    }
}

#[track_caller]
fn assert_leak_beside_cache(recording: &Recording, times: &[String; 6]) {
    let report = recording.json("sites", &["--metric=growth", "--from", &times[0], "--to", &times[5]]);
    assert_eq!(&report["sites"][0], site(&report, "log_in"));
    assert_gained(&report, "log_in", 5 * 50 * 2000);
    assert_gained(&report, "render", 0);
    assert_eq!([&report["sites"][0]["trend"], &site(&report, "render")["trend"]], ["growth", "plateau"]);
}

#[test]
#[ignore = "slow"]
fn the_leak_ranks_first_and_the_cache_is_a_plateau() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::start(["--", &server(&folder, "probes"), "serve"]);
    let mut client = Client::of(&recording.hear("listening on "));
    client.visit(0..2000, 0);
    let times = client.load(&mut recording);
    recording.signal(Signal::TERM);
    assert_eq!(recording.end(), Some(0));
    assert_leak_beside_cache(&recording, &times);
    assert_eq!(site(&recording.json("sites", &["--metric=live"]), "render")["value"], 32_000_000);
}

#[test]
#[ignore = "slow"]
fn sampled_the_leak_still_ranks_first() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::start(["--sample=8KiB", "--", &server(&folder, "probes"), "serve"]);
    let mut client = Client::of(&recording.hear("listening on "));
    client.visit(0..2000, 0);
    let from = recording.snapshot();
    // Chance moves the cache by about 0.15 MB, and the leak by 0.2.
    client.visit(2000..2200, 2000);
    recording.snapshot();
    let report = recording.json("sites", &["--metric=growth", "--from", &from]);
    assert!(
        &report["sites"][0] == site(&report, "log_in") && report["sites"][0]["estimated"] == true,
        "{report:#}"
    );
}

#[test]
#[ignore = "slow"]
fn after_an_attach_a_cache_that_turns_over_does_not_grow() {
    with_each_running_server(|pid, mut client| {
        client.visit(0..2000, 7);
        let mut recording = Recording::start(["--every=1h", "--pid", pid]);
        recording.hear("Tracing process");
        let times = client.load(&mut recording);
        recording.signal(Signal::INT);
        assert_eq!(recording.end(), Some(0));
        assert_leak_beside_cache(&recording, &times);
        assert_eq!(site(&recording.json("sites", &["--metric=live"]), "render")["value"], 600 * 16_000);
        let leaked = recording.json("sites", &["--metric=leaked"]);
        assert_eq!(leaked["sites"][0]["value"], 6 * 50 * 2000, "{leaked:#}");
    });
}

#[test]
#[ignore = "slow"]
fn a_sampled_attach_shows_only_growth_that_the_kernel_shows_too() {
    with_each_running_server(|pid, mut client| {
        // The cache fills during the first attach, and turns over during the second.
        for (first_page, trend) in [(0, "growth"), (2000, "plateau")] {
            let mut recording = Recording::start(["--every=1h", "--sample=32KiB", "--pid", pid]);
            recording.hear("Tracing process");
            let [from, .., to] = [0, 400, 800, 1200, 1600].map(|page| {
                client.visit(first_page + page..first_page + page + 400, 0);
                recording.snapshot()
            });
            let report = recording.json("sites", &["--metric=growth", "--from", &from, "--to", &to]);
            assert_eq!(site(&report, "render")["trend"], trend, "{report:#}");
        }
    });
}

/// The status line and the body.
fn scrape(address: &str, path: &str) -> (String, Vec<u8>) {
    let (mut stream, mut bytes) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_end(&mut bytes).unwrap();
    let body = bytes.split_off(bytes.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(bytes).unwrap().lines().next().unwrap().to_owned(), body)
}

#[test]
#[ignore = "slow"]
fn pprof_reads_both_endpoints_and_their_difference_shows_the_leak() {
    if !has_program("go") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::start(["--serve=0", "--", &server(&folder, "probes"), "serve"]);
    let address = recording.hear("Serving http://").split('/').next().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let mut client = Client::of(&recording.hear("listening on "));
    let pprof = |endpoint: &str, flags: &[&str]| {
        let mut go = Command::new("go");
        go.env("CGO_ENABLED", "0").env("PPROF_TMPDIR", recording.folder.path()).current_dir(&folder);
        go.args(["tool", "pprof"]).args(flags).arg(format!("http://{address}/debug/pprof/{endpoint}"));
        go.run().exits(0).stdout
    };
    // The cumulative figure of each function, largest first.
    let top = |endpoint, flags: &[&str]| -> Vec<(String, i64)> {
        let text = pprof(endpoint, &[&["-top", "-cum", "-nodefraction=0", "-unit=B"], flags].concat());
        let row = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            Some((
                words.get(5)?.rsplit("::").next()?.to_owned(),
                words[3].trim_end_matches('B').parse().ok()?,
            ))
        };
        text.lines().filter_map(row).collect()
    };
    let of = |rows: &[(String, i64)], name: &str| rows.iter().find(|row| row.0 == name).map(|row| row.1);

    client.visit(0..2100, 10);
    let (status, base) = scrape(&address, "/debug/pprof/heap?gc=1");
    assert_eq!(status, "HTTP/1.0 200 OK");
    std::fs::write(folder.path().join("base.pb.gz"), base).unwrap();
    client.visit(2100..2400, 100);
    assert_eq!(of(&top("allocs", &[]), "render"), Some(2400 * 16_000));
    assert_eq!(of(&top("allocs", &["-sample_index=alloc_objects"]), "render"), Some(2400));
    assert_eq!(of(&top("heap", &[]), "render"), Some(2000 * 16_000));
    assert_eq!(of(&top("heap", &["-sample_index=inuse_objects"]), "log_in"), Some(110));
    let change = top("heap", &["-diff_base=base.pb.gz"]);
    assert_eq!((of(&change, "log_in"), of(&change, "render").unwrap_or(0)), (Some(100 * 2000), 0));

    let raw = pprof("heap", &["-raw"]);
    assert!(
        raw.contains("alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes"),
        "{raw}"
    );
    assert!(raw.contains("PeriodType: space bytes") && !raw.contains("self.sessions"), "{raw}");
    let locations = raw.split("Locations").nth(1).unwrap().lines().filter(|line| line.contains(" M=1 "));
    let mut addresses = Vec::from_iter(locations.map(|line| line.split_whitespace().nth(1).unwrap()));
    addresses.sort();
    assert!(addresses.len() > 20 && addresses.windows(2).all(|pair| pair[0] != pair[1]), "{raw}");

    for (path, code) in [("/debug/pprof/allocs?seconds=5", "400"), ("/../Cargo.toml", "404")] {
        assert!(scrape(&address, path).0.contains(code), "{path}");
    }
    crate::support::alloc_flame(["collect", "--serve", &address, "--", "true"])
        .run()
        .exits(2)
        .says("cannot listen");
    recording.signal(Signal::TERM);
    assert_eq!(recording.end(), Some(0));
}

#[test]
fn the_processes_of_one_program_share_their_labels() {
    let built = crate::recorder::build("service", &[]);
    let script = format!("printf ffw | {0}; printf f | {0}; echo finished >&2; cat", built.text());
    let mut recording = Recording::start(["--serve=0", "--", "sh", "-c", &format!("exec >&2; {script}")]);
    let address = recording.hear("Serving http://").split('/').next().unwrap().to_owned();
    recording.hear("finished");
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&scrape(&address, "/debug/pprof/allocs").1[..])
        .read_to_end(&mut bytes)
        .unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(
        text.contains("counted") && !text.contains("forked child") && !text.contains("service #"),
        "{text}"
    );
}
