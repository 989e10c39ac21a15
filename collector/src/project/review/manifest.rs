//! Rewrites path dependencies that point outside the repository, which would break in a checkout elsewhere.

use std::path::{Component, Path};

use anyhow::Result;
use toml::{Table, Value};

/// Whether `path`, taken from `folder` within the repository, climbs out of it.
fn leaves(folder: &Path, path: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    };
    path.is_relative() && folder.join(path).components().try_fold(0, step).is_none()
}

fn anchor(table: &mut Table, folder: &Path, root: &Path) -> bool {
    let mut is_changed = false;
    for (key, value) in table {
        match value {
            Value::Table(inner) => is_changed |= anchor(inner, folder, root),
            Value::String(path) if key == "path" && leaves(folder, Path::new(path)) => {
                *path = root.join(folder).join(&path).to_string_lossy().into_owned();
                is_changed = true;
            }
            _ => {}
        }
    }
    is_changed
}

/// Makes such paths in the manifest `name` of `checkout` absolute, as seen from the user's repository `root`.
pub fn anchor_outside_paths(checkout: &Path, name: &Path, root: &Path) -> Result<()> {
    let manifest = checkout.join(name);
    // A link may lead to a file of the user's, which must not be rewritten. Cargo reports unreadable
    // manifests.
    let text = std::fs::read_to_string(&manifest).ok().filter(|_| !manifest.is_symlink());
    if let Some(mut table) = text.and_then(|text| text.parse::<Table>().ok())
        && anchor(&mut table, name.parent().unwrap_or(name), root)
    {
        std::fs::write(&manifest, table.to_string())?;
    }
    Ok(())
}
