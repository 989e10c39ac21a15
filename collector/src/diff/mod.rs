//! What changed between two profiles.

use crate::profile::Profile;

pub struct Diff<'a> {
    pub base: &'a Profile,
    pub head: &'a Profile,
}
