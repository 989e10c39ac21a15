//! Why a test's figures cannot be compared, or held against a budget.

use std::fmt;

use crate::profile::Hook;
use crate::report::select::{Caveat, SelectedProfile, SelectedTest};
use crate::support::text::counted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The test did not pass, or has no figures.
    Caveat(Caveat),
    OnlyEstimates,
    LostEvents(u64),
    /// The recording lost events, and cannot tell which test they belonged to.
    UnplacedLoss,
    MissingEvents,
    MeasurementsOnOneSide,
    /// The test maps memory, and the other side could not have shown that.
    MappingsOnOneSide,
    DifferentHooks {
        base: Hook,
        head: Hook,
    },
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Caveat(ref caveat) => caveat.fmt(f),
            Self::OnlyEstimates => f.write_str("--sample gives only estimates"),
            Self::LostEvents(count) => write!(f, "{} lost", counted(count, "event")),
            Self::UnplacedLoss => f.write_str("the recording lost events"),
            Self::MissingEvents => f.write_str("events are missing"),
            Self::MeasurementsOnOneSide => f.write_str("one side covers measurements only"),
            Self::MappingsOnOneSide => f.write_str("it maps memory, which only one side has recorded"),
            Self::DifferentHooks { base, head } => {
                let [base, head] = [base, head].map(Hook::name);
                write!(f, "different hooks: {base} in the base, {head} in the head")
            }
        }
    }
}

/// An obstacle to a comparison, and the side that has it.
#[derive(Clone, Debug)]
pub enum Reason {
    Base(Obstacle),
    Head(Obstacle),
    Both(Obstacle),
    /// Each side is sound, but the two were recorded in different ways.
    Mismatch(Obstacle),
}

impl Reason {
    /// If the sides have different obstacles, this names the head's.
    pub fn of_sides(base: Option<Obstacle>, head: Option<Obstacle>) -> Option<Self> {
        match head {
            Some(head) if base.as_ref() == Some(&head) => Some(Self::Both(head)),
            Some(head) => Some(Self::Head(head)),
            None => base.map(Self::Base),
        }
    }

    pub fn obstacle(&self) -> &Obstacle {
        let (Self::Base(obstacle) | Self::Head(obstacle) | Self::Both(obstacle) | Self::Mismatch(obstacle)) =
            self;
        obstacle
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Base(obstacle) => write!(f, "{obstacle} in the base"),
            Self::Head(obstacle) => write!(f, "{obstacle} in the head"),
            Self::Both(obstacle) => write!(f, "{obstacle} on both sides"),
            Self::Mismatch(obstacle) => obstacle.fmt(f),
        }
    }
}

/// Returns a function that tells why the figures of one of the profile's tests cannot carry a verdict.
pub fn incompleteness(profile: &SelectedProfile) -> impl Fn(&SelectedTest) -> Option<Obstacle> + use<> {
    let has_unplaced_loss = profile.stored.recording.quality.complete == Some(false)
        && profile.tests.iter().all(|test| test.quality.complete != Some(false));
    move |test| match (test.coverage.calls, test.quality.complete, test.quality.lost_events) {
        _ if test.lacks_scope() => Some(Obstacle::Caveat(Caveat::NoScope)),
        (false, ..) => Some(Obstacle::Caveat(Caveat::Unseen)),
        _ if test.coverage.sample_bytes.is_some() => Some(Obstacle::OnlyEstimates),
        (_, _, Some(lost @ 1..)) => Some(Obstacle::LostEvents(lost)),
        _ if has_unplaced_loss => Some(Obstacle::UnplacedLoss),
        (_, Some(false), _) => Some(Obstacle::MissingEvents),
        _ => None,
    }
}
