//! The files that a project starts with: its budgets and its workflow.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::review::Repository;
use crate::support::text::printable;

pub const BUDGETS: &str = include_str!("alloc-flame.toml");
/// The workflow without its last step, which [`workflow`] appends.
const WORKFLOW: &str = include_str!("workflow.yml");
const INSTALL_NEXTEST: &str = "      - uses: taiki-e/install-action@nextest\n";
pub const WORKFLOW_FILE: &str = ".github/workflows/allocations.yml";
/// Where the workflow expects alloc-flame's source, unless the repository has it elsewhere.
pub const USUAL_SOURCE: &str = "tools/alloc-flame";
const ACTION_FOLDER: &str = "scripts/action";

/// The folder of `repository` that has alloc-flame's source: a submodule, or the usual one.
pub fn find_source(repository: &Repository) -> Option<PathBuf> {
    let listed = repository.ask(&["config", "--file=.gitmodules", "--get-regexp", "-z", r"\.path$"]);
    let listed = listed.unwrap_or_default();
    let submodules = listed.split('\0').filter_map(|entry| Some(entry.split_once('\n')?.1));
    let has_it = |folder: &&str| {
        let action = repository.root.join(folder).join(ACTION_FOLDER).join("action.yml");
        std::fs::read_to_string(action).is_ok_and(|text| text.lines().next() == Some("name: alloc-flame"))
    };
    submodules.chain([USUAL_SOURCE]).find(has_it).map(PathBuf::from)
}

/// The value of a step's `uses` that runs the Action from `source`, a folder of the repository.
pub fn local_action(source: &Path) -> String {
    format!("./{}/{ACTION_FOLDER}", source.display())
}

/// Quotes `text` so that neither YAML nor GitHub's expression syntax interprets it.
fn scalar(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/@".contains(c);
    if text.starts_with(['.', '_']) && text.contains('/') && text.chars().all(is_plain) {
        return Ok(text.to_owned());
    }
    anyhow::ensure!(
        !text.contains("${{"),
        "a workflow would take `{}` for an expression; rename it",
        printable(text)
    );
    Ok(serde_json::to_string(text)?)
}

/// The workflow for the cargo workspace in `folder`, a path within the repository.
pub fn workflow(action: &str, folder: &Path, uses_nextest: bool) -> Result<String> {
    let (install, command) =
        if uses_nextest { (INSTALL_NEXTEST, "          command: nextest\n") } else { ("", "") };
    let action = scalar(action)?;
    let mut text = format!(
        "{WORKFLOW}{install}      - uses: {action}\n        with:\n{command}          args: --workspace\n"
    );
    let folder = folder.to_str().with_context(|| format!("{} is not UTF-8; rename it", folder.display()))?;
    if !folder.is_empty() {
        text += &format!("          working-directory: {}\n", scalar(&format!("./{folder}"))?);
    }
    Ok(text)
}
