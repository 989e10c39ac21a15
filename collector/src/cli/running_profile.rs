//! What `collect` does with the profiles that it makes while it records: the file, the screen and the server.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::duration::parse_duration;
use crate::collect::{Plan, Requests, RunningProfile};
use crate::profile::{self, Moment, Profile};
use crate::report::{render, serve};
use crate::support::io::screen::Screen;
use crate::support::io::{output, terminal};
use crate::support::text::shell_word;

/// The step of `--live` and `--pid`, without `--every`.
const USUAL_STEP: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(500);
/// How long a scrape waits for a collector that is behind.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Note each site's live bytes this often, such as 10s, and replace the profile each time; SIGUSR1 does so now
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "running")]
    every: Option<Duration>,
    /// Show the top sites in the terminal as they change
    #[arg(long, requires = "running")]
    live: bool,
    /// Answer /debug/pprof/allocs and /debug/pprof/heap at HOST:PORT, or at a PORT of loopback
    #[arg(long, value_name = "ADDR", value_parser = parse_address, requires = "running")]
    serve: Option<SocketAddr>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback =
        text.trim_start_matches(':').parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("expected a port such as 6060, or an address such as 0.0.0.0:6060")
}

impl Args {
    /// The first flag that is given.
    pub fn flag(&self) -> Option<&'static str> {
        let flags =
            [("--every", self.every.is_some()), ("--live", self.live), ("--serve", self.serve.is_some())];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    pub fn has_steps(&self) -> bool {
        self.every.is_some()
    }

    /// Whether the profile is not the only result.
    pub fn shows_itself(&self) -> bool {
        self.live || self.serve.is_some()
    }
}

#[derive(Default)]
struct State {
    /// A newer one replaces it, so the collector never waits.
    waiting: Option<RunningProfile>,
    /// With the time that it reaches.
    latest: Option<(Duration, Arc<Profile>)>,
    screen: Option<Screen>,
    has_ended: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn wait_while(&self, patience: Duration, waits: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited =
            self.changed.wait_timeout_while(state, patience, |state| !state.has_ended && waits(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
    }

    fn reaching(&self, time: Duration) -> Option<Arc<Profile>> {
        let fresh = |state: &State| state.latest.clone().filter(|(until, _)| *until >= time);
        fresh(&self.wait_while(SCRAPE_PATIENCE, |state| fresh(state).is_none())).map(|(_, profile)| profile)
    }

    fn work(&self, file: Option<&Path>) {
        let (mut screen, mut shown, mut has_failed) = (None, None, false);
        loop {
            let mut state =
                self.wait_while(REDRAW, |state| state.waiting.is_none() && state.screen.is_none());
            let (waiting, has_ended) = (state.waiting.take(), state.has_ended);
            screen = screen.or(state.screen.take());
            drop(state);
            if has_ended {
                return;
            }
            if let Some(RunningProfile { draft, until, signalled }) = waiting {
                let profile = Arc::new(draft.into_profile(None));
                self.change(|state| state.latest = Some((until, Arc::clone(&profile))));
                let written =
                    file.map_or(Ok(()), |path| output::write_file(path, &profile::to_bytes(&profile)?));
                match (&written, signalled) {
                    (Err(error), _) if !has_failed => {
                        terminal::warn(format_args!("{error:#}; the recording goes on"))
                    }
                    (Ok(()), Some(time)) => announce(&profile, time, file),
                    _ => {}
                }
                (shown, has_failed) = (Some(profile), written.is_err());
            }
            if let Some(screen) = &mut screen {
                screen.draw(|frame, output| render::terminal::draw(frame, shown.as_deref(), output));
            }
        }
    }
}

fn announce(profile: &Profile, time: Duration, file: Option<&Path>) {
    let (name, when) = file
        .map_or(("PROFILE".into(), " afterwards"), |it| (shell_word(&it.to_string_lossy()).to_string(), ""));
    let scans = profile.tests.iter().flat_map(|test| &test.snapshots);
    let scanned =
        scans.filter_map(|scan| if let Moment::Milliseconds(at) = scan.at { Some(at) } else { None }).max();
    let (done, command, at) = scanned
        .map_or(("took a snapshot", "sites", time.as_millis() as u64), |at| ("scanned the heap", "why", at));
    terminal::say(format_args!("{done}; see `alloc-flame {command} {name} --at {at}ms`{when}"));
}

/// Once it is dropped, the file is no longer written and the screen is left.
pub struct Publisher {
    shared: Arc<Shared>,
    worker: Option<JoinHandle<()>>,
    is_live: bool,
    pub plan: Plan,
}

impl Publisher {
    pub fn start(args: &Args, output: Option<&Path>, is_attached: bool) -> Result<Self> {
        let file: Option<PathBuf> = output.filter(|path| output::is_replaceable(path)).map(PathBuf::from);
        let (shared, requests) = (Arc::new(Shared::default()), Requests::default());
        if let Some(address) = args.serve {
            let (shared, requests) = (Arc::clone(&shared), requests.clone());
            let address = serve::start(address, move || shared.reaching(requests.ask()))?;
            terminal::say(format_args!("Serving http://{address}/debug/pprof/heap and /debug/pprof/allocs"));
        }
        let every = args.every.or((args.live || is_attached).then_some(USUAL_STEP));
        let publishes_steps = args.live || args.every.is_some() && file.is_some();
        let [inbox, work] = [(); 2].map(|()| Arc::clone(&shared));
        let plan = Plan::new(every, publishes_steps, requests, move |mut newer| {
            inbox.change(|state| {
                newer.signalled = newer.signalled.or(state.waiting.take().and_then(|older| older.signalled));
                state.waiting = Some(newer);
            });
        })?;
        let worker = Some(std::thread::Builder::new().spawn(move || work.work(file.as_deref()))?);
        Ok(Self { shared, worker, is_live: args.live, plan })
    }

    /// Call it once sudo has asked for any password.
    pub fn show(&self) -> Result<()> {
        let screen = self.is_live.then(Screen::enter).transpose()?;
        self.shared.change(|state| state.screen = screen);
        Ok(())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.shared.change(|state| state.has_ended = true);
        let _ = self.worker.take().map(JoinHandle::join);
    }
}
