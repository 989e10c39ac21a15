//! A test's list of sites. Copies of the test share it until one changes it, since it can take
//! hundreds of megabytes. A copy that has only some of the sites shares them too.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::Site;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Site>")]
pub struct Sites {
    stored: Arc<Vec<Site>>,
    /// The sites of a list that is not simply `stored`.
    picks: Option<Arc<[Pick]>>,
}

#[derive(Clone, Debug)]
enum Pick {
    /// A position in `stored`.
    Stored(usize),
    Changed(Arc<Site>),
}

impl Sites {
    pub fn len(&self) -> usize {
        self.picks.as_ref().map_or(self.stored.len(), |picks| picks.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> Iter<'_> {
        Iter { sites: self, positions: 0..self.len() }
    }

    fn pick(&self, at: usize) -> Pick {
        self.picks.as_ref().map_or(Pick::Stored(at), |picks| picks[at].clone())
    }

    fn with_picks(&self, picks: impl Iterator<Item = Pick>) -> Self {
        Self { stored: Arc::clone(&self.stored), picks: Some(picks.collect()) }
    }

    /// The sites that `keeps` accepts. None of them is copied.
    pub fn only(&self, mut keeps: impl FnMut(&Site) -> bool) -> Self {
        self.with_picks((0..self.len()).filter(|&at| keeps(&self[at])).map(|at| self.pick(at)))
    }

    /// The list with each site for which `change` gives another replaced by that. The rest are not copied.
    pub fn with_changes(&self, change: impl Fn(&Site) -> Option<Site>) -> Self {
        let pick = |at| change(&self[at]).map_or_else(|| self.pick(at), |new| Pick::Changed(new.into()));
        self.with_picks((0..self.len()).map(pick))
    }

    /// The sites for changing. They are copied first if they are shared.
    pub fn to_mut(&mut self) -> &mut Vec<Site> {
        if self.picks.is_some() {
            *self = self.iter().cloned().collect();
        }
        Arc::make_mut(&mut self.stored)
    }

    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, Site> {
        self.to_mut().iter_mut()
    }
}

impl IndexMut<usize> for Sites {
    fn index_mut(&mut self, at: usize) -> &mut Site {
        &mut self.to_mut()[at]
    }
}

impl Index<usize> for Sites {
    type Output = Site;

    #[inline]
    fn index(&self, at: usize) -> &Site {
        match self.picks.as_ref().map(|picks| &picks[at]) {
            None => &self.stored[at],
            Some(&Pick::Stored(at)) => &self.stored[at],
            Some(Pick::Changed(site)) => site,
        }
    }
}

#[derive(Clone)]
pub struct Iter<'a> {
    sites: &'a Sites,
    positions: std::ops::Range<usize>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a Site;

    #[inline]
    fn next(&mut self) -> Option<&'a Site> {
        self.positions.next().map(|at| &self.sites[at])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl DoubleEndedIterator for Iter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.positions.next_back().map(|at| &self.sites[at])
    }
}

impl<'a> IntoIterator for &'a Sites {
    type Item = &'a Site;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl PartialEq for Sites {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl Eq for Sites {}

impl Serialize for Sites {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl From<Vec<Site>> for Sites {
    fn from(mut sites: Vec<Site>) -> Self {
        sites.shrink_to_fit();
        Self { stored: Arc::new(sites), picks: None }
    }
}

impl FromIterator<Site> for Sites {
    fn from_iter<I: IntoIterator<Item = Site>>(sites: I) -> Self {
        Vec::from_iter(sites).into()
    }
}

#[test]
fn a_narrowed_list_shares_its_sites_until_it_is_changed() {
    let all = Sites::from_iter((0..6).map(|bytes| Site { bytes, ..Site::default() }));
    let bytes = |sites: &Sites| Vec::from_iter(sites.iter().map(|site| site.bytes));
    let odd = all.only(|site| site.bytes % 2 == 1);
    let changed = odd.with_changes(|site| (site.bytes == 3).then(|| Site { bytes: 30, ..site.clone() }));
    let mut large = changed.only(|site| site.bytes > 1);
    assert_eq!(bytes(&large), [30, 5]);
    assert!(std::ptr::eq(&large[1], &all[5]));

    large.iter_mut().for_each(|site| site.bytes += 1);
    assert_eq!([&large, &odd, &all].map(bytes), [vec![31, 6], vec![1, 3, 5], vec![0, 1, 2, 3, 4, 5]]);
}
