//! What the shim reports about memory that is in no block, so that the collector can hold a recording
//! against the kernel's figures.

/// A difference from the kernel's figures below this is noise: the loader's and libc's own data, small
/// statics, rounding to pages, and the lag of the kernel's counters.
pub const NOISE_BYTES: u64 = 4 << 20;

mod kind {
    pub const SPAWNING: u8 = 0;
    pub const STACK: u8 = 1;
    pub const STACK_USED: u8 = 2;
    pub const STAYED_SMALL: u8 = 3;
    pub const PAUSED_AT_END: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// The thread is about to start another, which has this place in its process's order of starts. The report
    /// comes with a stack.
    Spawning { number: u64 },
    /// The thread has started, on a stack of about `bytes` that ends a little above `top`.
    Stack { number: u64, top: u64, bytes: u64 },
    /// The thread's function has returned, and this much of its stack is resident.
    StackUsed { bytes: u64 },
    /// The program is ending, and its private memory never reached [`NOISE_BYTES`].
    StayedSmall,
    /// The program is ending, and waits with this ticket until the collector has looked at its memory.
    PausedAtEnd { ticket: u32, peak: Peak },
}

/// The kernel's high-water mark of resident memory, and the parts of it that are not the process's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    pub resident_bytes: u64,
    /// The most that was seen of files and shared memory.
    pub file_bytes: u64,
    /// What a forked child had of its parent's memory as it began.
    pub inherited_bytes: u64,
}

impl Peak {
    /// The least that the process's own private memory can have been at the peak.
    pub fn private_bytes(self) -> u64 {
        self.resident_bytes.saturating_sub(self.file_bytes).saturating_sub(self.inherited_bytes)
    }
}

impl Footprint {
    pub fn encode(self) -> (u8, [u64; 4]) {
        match self {
            Self::Spawning { number } => (kind::SPAWNING, [number, 0, 0, 0]),
            Self::Stack { number, top, bytes } => (kind::STACK, [number, top, bytes, 0]),
            Self::StackUsed { bytes } => (kind::STACK_USED, [bytes, 0, 0, 0]),
            Self::StayedSmall => (kind::STAYED_SMALL, [0; 4]),
            Self::PausedAtEnd { ticket, peak: Peak { resident_bytes, file_bytes, inherited_bytes } } => {
                (kind::PAUSED_AT_END, [ticket.into(), resident_bytes, file_bytes, inherited_bytes])
            }
        }
    }

    /// Returns `None` for a report that is damaged.
    pub fn decode(kind: u8, words: [u64; 4]) -> Option<Self> {
        Some(match (kind, words) {
            (kind::SPAWNING, [number, ..]) => Self::Spawning { number },
            (kind::STACK, [number, top, bytes, _]) => Self::Stack { number, top, bytes },
            (kind::STACK_USED, [bytes, ..]) => Self::StackUsed { bytes },
            (kind::STAYED_SMALL, _) => Self::StayedSmall,
            (kind::PAUSED_AT_END, [ticket, resident_bytes, file_bytes, inherited_bytes]) => {
                Self::PausedAtEnd {
                    ticket: ticket.try_into().ok()?,
                    peak: Peak { resident_bytes, file_bytes, inherited_bytes },
                }
            }
            _ => return None,
        })
    }
}
