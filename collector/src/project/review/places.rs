//! Where the base may be checked out, so that a test cannot tell its folder from the repository's.
//!
//! A test that opens a fixture allocates its path, and one that looks for a file in each folder above
//! allocates the path of each. So the best place is beside the repository, under a name of the same length.

use std::path::{Path, PathBuf};

const LONGEST_NAME: usize = 255;
/// The length of `alloc-flame-HASH`, which is the name if none can give the path the right length.
const DEFAULT_NAME_BYTES: usize = 20;

/// A checkout at `PARENT/NAME/INSIDE`, where `NAME` is a new folder.
pub struct Place {
    pub parent: PathBuf,
    pub name_bytes: usize,
    pub inside: PathBuf,
}

/// A path's length in bytes, and its depth.
pub fn shape(path: &Path) -> (usize, usize) {
    (path.as_os_str().len(), path.iter().count())
}

impl Place {
    /// In `parent`, which is above `root`, with all the names as long as those of `root`.
    fn above(parent: &Path, root: &Path) -> Option<Self> {
        let mut names = root.strip_prefix(parent).ok()?.iter();
        Some(Self { parent: parent.to_owned(), name_bytes: names.next()?.len(), inside: names.collect() })
    }

    /// `levels` folders below `parent`, with a path of `length` bytes.
    fn within(parent: &Path, length: usize, levels: usize) -> Option<Self> {
        let room = length.checked_sub(parent.as_os_str().len() + levels)?;
        let each = room.checked_div(levels).filter(|&each| each > 0)?;
        let name_bytes = Some(each + room % levels).filter(|&bytes| bytes <= LONGEST_NAME)?;
        let inside = (1..levels).map(|_| "_".repeat(each)).collect();
        Some(Self { parent: parent.to_owned(), name_bytes, inside })
    }

    /// The places for the base of the repository at `root`, the best first. The later ones are in the
    /// `temporary` folders: with the same length and depth, with the same length, and with neither.
    pub fn all(root: &Path, temporary: &[PathBuf]) -> Vec<Self> {
        // Below a manifest, cargo would take the base for a stray member of that workspace.
        let is_free = |folder: &&Path| !folder.ancestors().any(|it| it.join("Cargo.toml").exists());
        let beside = root.ancestors().skip(1).filter(is_free).filter_map(|parent| Self::above(parent, root));
        let (length, depth) = shape(root);
        let as_deep =
            temporary.iter().filter_map(|it| Self::within(it, length, depth.checked_sub(shape(it).1)?));
        let as_long = temporary.iter().filter_map(|it| Self::within(it, length, 1));
        let any = temporary.iter().filter_map(|it| Self::within(it, shape(it).0 + 1 + DEFAULT_NAME_BYTES, 1));
        beside.chain(as_deep).chain(as_long).chain(any).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn a_temporary_folder_can_match_any_deep_repository(names in prop::collection::vec("[a-z]{3,90}", 2..9)) {
            let root = PathBuf::from(format!("/{}", names.join("/")));
            let places = Place::all(&root, &["/tmp".into()]);
            prop_assert_eq!(Some(&*places[0].parent), root.parent());
            for place in &places[..=names.len()] {
                let mut path = place.parent.join("x".repeat(place.name_bytes));
                path.extend(&place.inside);
                prop_assert_eq!(shape(&path), shape(&root));
            }
        }
    }
}
