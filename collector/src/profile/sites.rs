//! A test's list of sites. Copies of the test share it until one changes it, since it can take
//! hundreds of megabytes.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Site;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Site>")]
pub struct Sites(Arc<Vec<Site>>);

impl Sites {
    /// The sites that `keeps` picks. If that is all of them, they are shared and not copied.
    pub fn only(&self, keeps: impl FnMut(&Site) -> bool) -> Self {
        let is_kept: Vec<bool> = self.iter().map(keeps).collect();
        if !is_kept.contains(&false) {
            return self.clone();
        }
        let mut kept = Vec::with_capacity(is_kept.iter().filter(|&&is_kept| is_kept).count());
        kept.extend(self.iter().zip(is_kept).filter(|&(_, is_kept)| is_kept).map(|(site, _)| site.clone()));
        kept.into()
    }
}

impl Deref for Sites {
    type Target = Vec<Site>;

    fn deref(&self) -> &Vec<Site> {
        &self.0
    }
}

impl DerefMut for Sites {
    fn deref_mut(&mut self) -> &mut Vec<Site> {
        Arc::make_mut(&mut self.0)
    }
}

impl<'a> IntoIterator for &'a Sites {
    type Item = &'a Site;
    type IntoIter = std::slice::Iter<'a, Site>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl From<Vec<Site>> for Sites {
    fn from(mut sites: Vec<Site>) -> Self {
        sites.shrink_to_fit();
        Self(Arc::new(sites))
    }
}

impl FromIterator<Site> for Sites {
    fn from_iter<I: IntoIterator<Item = Site>>(sites: I) -> Self {
        Vec::from_iter(sites).into()
    }
}
