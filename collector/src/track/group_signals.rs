//! Makes sure that the command gets each signal once. A signal to the process group reaches both the command
//! and us, in either order, while a signal to us alone must be passed on without delay.

use std::time::{Duration, Instant};

use super::signals::Signal;

/// A signal that reaches both the command and us within this time was sent to the process group.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

struct Relayed {
    original: Signal,
    at: Instant,
    /// Whether the original or our copy has reached the command.
    has_arrived: bool,
}

/// Drops the second of two signals that are really one.
#[derive(Default)]
pub struct GroupSignals {
    /// The latest signal that a process sent straight to the command.
    delivered: Option<(Signal, Instant)>,
    /// The latest signal that we passed on.
    relayed: Option<Relayed>,
}

impl GroupSignals {
    /// A signal has reached us. Returns whether to pass it on.
    pub fn must_relay(&mut self, signal: Signal) -> bool {
        let duplicate =
            self.delivered.take_if(|(seen, at)| *seen == signal && at.elapsed() < DUPLICATE_WINDOW);
        if duplicate.is_none() {
            self.relayed = Some(Relayed { original: signal, at: Instant::now(), has_arrived: false });
        }
        duplicate.is_none()
    }

    /// A signal is about to reach the command. Returns whether to deliver it: if both the original and our
    /// relayed copy arrive, only the first of the two is delivered.
    pub fn must_deliver(&mut self, signal: Signal) -> bool {
        let is_copy = signal.sender == Some(std::process::id());
        match &mut self.relayed {
            Some(Relayed { original, at, has_arrived })
                if is_copy && signal.number == original.number
                    || signal == *original && at.elapsed() < DUPLICATE_WINDOW =>
            {
                let is_second = std::mem::replace(has_arrived, true);
                if is_second {
                    self.relayed = None;
                }
                !is_second
            }
            _ if is_copy => true,
            _ => {
                self.delivered = Some((signal, Instant::now()));
                true
            }
        }
    }
}
