//! The user's project: its tests under cargo, its merge base in git, and its CI system.

pub mod github;
pub mod review;
pub mod setup;
pub mod suite;
