//! A test's holders at one moment, by the lines to blame.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{View, blame};
use crate::profile::{Moment, Root, Site, Snapshot, Test};

/// The scan of the heap that the reader asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Peak,
    End,
    /// The scan on demand that is nearest to this time.
    Time(Duration),
}

/// Where the blocks of one step of a path were allocated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Link {
    #[serde(rename = "type")]
    pub type_: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub function: Option<Arc<str>>,
}

#[derive(Debug, serde::Serialize)]
pub struct Held<'a> {
    pub root: &'a Root,
    pub path: Vec<Link>,
    pub bytes: u64,
    pub blocks: u64,
    #[serde(rename = "recursive")]
    pub is_recursive: bool,
}

/// The scan at `at`. By default it is the one at the end, or the last one if the program was killed.
pub fn snapshot(test: &Test, at: Option<At>) -> Option<&Snapshot> {
    let find = |moment| test.snapshots.iter().find(|snapshot| snapshot.at == moment);
    let timed = test.snapshots.iter().filter_map(|snapshot| match snapshot.at {
        Moment::Milliseconds(time) => Some((Duration::from_millis(time), snapshot)),
        _ => None,
    });
    match at {
        Some(At::Peak) => find(Moment::Peak),
        Some(At::End) => find(Moment::End),
        Some(At::Time(wanted)) => timed.min_by_key(|(time, _)| time.abs_diff(wanted)).map(|it| it.1),
        None => find(Moment::End).or(timed.max_by_key(|&(time, _)| time).map(|it| it.1)),
    }
}

fn link(view: &View, place: &Site) -> Link {
    let frames = view.frame_ids(place.stack);
    let id = blame::user_code(view, &frames).map(|at| frames[at]);
    let frame = id.map(|id| view.frame(id));
    Link {
        type_: place.type_.clone(),
        file: frame.and_then(|frame| frame.file.clone()),
        line: frame.and_then(|frame| frame.line),
        function: id.map(|id| view.name(id)),
    }
}

/// What each holder has gained from one scan to a later one, largest first.
pub fn gains<'a>(view: &View, earlier: &Snapshot, later: &'a Snapshot) -> Vec<Held<'a>> {
    let before = holders(view, earlier);
    let before: BTreeMap<_, _> =
        before.iter().map(|it| ((it.root, &it.path), (it.bytes, it.blocks))).collect();
    let mut gains = holders(view, later);
    for held in &mut gains {
        let (bytes, blocks) = before.get(&(held.root, &held.path)).copied().unwrap_or_default();
        (held.bytes, held.blocks) = (held.bytes.saturating_sub(bytes), held.blocks.saturating_sub(blocks));
    }
    gains.retain(|held| held.bytes > 0);
    gains.sort_by_key(|held| Reverse(held.bytes));
    gains
}

/// The holders of one scan, largest first. Those whose paths have the same lines and types are summed.
pub fn holders<'a>(view: &View, snapshot: &'a Snapshot) -> Vec<Held<'a>> {
    let links: Vec<Link> = snapshot.places.iter().map(|place| link(view, place)).collect();
    let mut sums: BTreeMap<_, (u64, u64, bool)> = BTreeMap::new();
    for holder in &snapshot.holders {
        let path: Vec<Link> = holder.path.iter().map(|&place| links[place as usize].clone()).collect();
        let sum = sums.entry((&holder.root, path)).or_default();
        *sum = (
            sum.0.saturating_add(holder.bytes),
            sum.1.saturating_add(holder.blocks),
            sum.2 | holder.is_recursive,
        );
    }
    let held =
        |((root, path), (bytes, blocks, is_recursive))| Held { root, path, bytes, blocks, is_recursive };
    let mut holders: Vec<Held> = sums.into_iter().map(held).collect();
    holders.sort_by_key(|holder| Reverse(holder.bytes));
    holders
}
