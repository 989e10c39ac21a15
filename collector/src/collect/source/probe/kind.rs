//! The probes that `probe-alloc` has.

/// The allocator's function that a probe reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Alloc,
    Free,
    Realloc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Probe {
    Alloc,
    Dealloc,
    Realloc,
    AllocLocked,
    DeallocLocked,
    ReallocLocked,
    /// Describes threads, their names and regions.
    Context,
    /// Describes modules and complete stacks.
    Stack,
}

impl Probe {
    pub const ALL: [Self; 8] = [
        Self::Alloc,
        Self::Dealloc,
        Self::Realloc,
        Self::AllocLocked,
        Self::DeallocLocked,
        Self::ReallocLocked,
        Self::Context,
        Self::Stack,
    ];

    /// `stack` fires many times for each new stack, so it has a provider of its own and stays out
    /// of `perf record -e 'sdt_LockedAllocator:*'`.
    pub fn provider(self) -> &'static str {
        if self == Self::Stack { "AllocFlame" } else { "LockedAllocator" }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Alloc => "alloc",
            Self::Dealloc => "dealloc",
            Self::Realloc => "realloc",
            Self::AllocLocked => "alloc_locked",
            Self::DeallocLocked => "dealloc_locked",
            Self::ReallocLocked => "realloc_locked",
            Self::Context => "context",
            Self::Stack => "stack",
        }
    }

    /// `None` for a probe that sends descriptions.
    pub fn call(self) -> Option<Call> {
        match self {
            Self::Alloc | Self::AllocLocked => Some(Call::Alloc),
            Self::Dealloc | Self::DeallocLocked => Some(Call::Free),
            Self::Realloc | Self::ReallocLocked => Some(Call::Realloc),
            Self::Context | Self::Stack => None,
        }
    }

    /// The probe that a note in a binary names.
    pub fn of_site(provider: &str, name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|probe| (probe.provider(), probe.name()) == (provider, name))
    }

    /// Reads a perf event name such as `sdt_LockedAllocator:alloc_locked`. The group may have any
    /// prefix and suffix, and perf numbers a probe's further sites `_1`, `_2` and so on.
    pub fn from_event(event: &str) -> Option<Self> {
        let mut parts = event.split(':');
        let (group, name) = (parts.next()?, parts.next()?);
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        Self::ALL.into_iter().find(|probe| probe.name() == name && group.contains(probe.provider()))
    }
}
