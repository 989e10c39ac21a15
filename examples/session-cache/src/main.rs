//! A stand-in for a service whose memory grows. It runs until it is stopped.
//!
//! ```sh
//! target/debug/session-cache &
//! alloc-flame collect --pid $! --duration 2s | alloc-flame render --metric leaked --format text
//! ```

use std::alloc::System;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use probe_alloc::LockedAllocator;

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

const WORKERS: usize = 2;

#[derive(Default)]
struct Service {
    requests: AtomicU64,
    sessions: Mutex<HashMap<u64, Vec<u8>>>,
}

impl Service {
    /// The leak: nothing ever closes a session.
    fn open_session(&self, user: u64) {
        self.sessions.lock().unwrap().insert(user, vec![0; 256]);
    }

    fn serve(&self) {
        let request = self.requests.fetch_add(1, Relaxed);
        if request.is_multiple_of(10) {
            self.open_session(request);
        }
        std::hint::black_box(render_page(request));
    }
}

fn render_page(request: u64) -> String {
    (0..4).map(|row| format!("<li>item {row} of request {request}</li>")).collect()
}

fn main() {
    let service = Service::default();
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                loop {
                    service.serve();
                    thread::sleep(Duration::from_millis(1));
                }
            });
        }
        loop {
            println!("{} requests served", service.requests.load(Relaxed));
            thread::sleep(Duration::from_secs(1));
        }
    })
}
