//! The two ways out of the process. Both carry the same records.

use std::sync::atomic::Ordering::Relaxed;

use super::probes::Probe;
use super::thread::{Listener, Thread};
use super::wire::kind;
use super::{process, ring};

/// Longer text is cut. It is `PATH_MAX`.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Ring,
    Probes,
}

impl Output {
    /// Whether anyone hears about threads and regions this way.
    #[inline(always)]
    pub fn is_heard(self) -> bool {
        match self {
            Self::Ring => ring::current().is_some(),
            Self::Probes => Probe::Context.is_attached(),
        }
    }

    #[inline(always)]
    pub fn listener(self, thread: &Thread) -> &Listener {
        &thread.listeners[self as usize]
    }

    /// Writes a record: to the ring, or through `probe`.
    pub fn write(self, thread: &Thread, probe: Probe, kind: u8, words: [u64; 3]) {
        match (self, ring::current()) {
            (Self::Ring, Some(ring)) => ring::write(ring, thread.tid.get(), kind, words),
            (Self::Probes, _) if probe.is_attached() => {
                let [a, b, c] = words;
                let pid = process::current().pid.load(Relaxed).into();
                probe.fire([kind.into(), a, b, c, next_sequence(thread, probe), pid]);
            }
            _ => {}
        }
    }

    /// Writes a record that takes text.
    pub fn write_text(self, thread: &Thread, probe: Probe, kind: u8, words: [u64; 3], text: &[u8]) {
        for piece in text[..text.len().min(MAX_TEXT_BYTES)].chunks(24) {
            let mut bytes = [[0; 8]; 3];
            bytes.as_flattened_mut()[..piece.len()].copy_from_slice(piece);
            self.write(thread, probe, kind::TEXT, bytes.map(u64::from_le_bytes));
        }
        self.write(thread, probe, kind, words);
    }
}

/// A probe's fifth argument: its count in this thread and, above bit 32, in this process. A gap in
/// the first says which thread lost events; the second also shows the loss of a thread's last ones.
pub fn next_sequence(thread: &Thread, probe: Probe) -> u64 {
    let in_thread = &thread.sequences[probe as usize];
    in_thread.set(in_thread.get().wrapping_add(1));
    let in_process = process::current().sequences[probe as usize].fetch_add(1, Relaxed).wrapping_add(1);
    u64::from(in_process) << 32 | u64::from(in_thread.get())
}
