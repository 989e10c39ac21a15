//! Keeps one comment on a pull request up to date. Later runs find it by the marker in its first line.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::api::{Api, Response};
use super::environment::variable;

/// How many pages, of 100 comments each, are searched.
const MOST_PAGES: usize = 100;
const FORBIDDEN: u16 = 403;
const NOT_FOUND: u16 = 404;
const UNPROCESSABLE: u16 = 422;

/// The hidden first line that identifies the comment of the report called `name`.
pub fn marker(name: &str) -> String {
    format!("<!-- alloc-flame {:08x} -->\n", crc32fast::hash(name.as_bytes()))
}

fn accepted(response: Response) -> Result<Response> {
    match response.status {
        _ if response.is_success() => Ok(response),
        FORBIDDEN if !response.is_rate_limited() => bail!(
            "GitHub answered {}. The token of a pull request from a fork is read-only; for others, give the job the permission `pull-requests: write`",
            response.describe()
        ),
        _ => bail!("GitHub answered {}", response.describe()),
    }
}

/// Checks the author, so that we never overwrite the comment of someone who pasted the marker.
fn is_ours(api: &Api, comment: &Value) -> bool {
    let author = &comment["user"];
    // A workflow's token writes as a bot, and cannot look up its own user. A personal token can.
    author["type"] == "Bot"
        || api
            .request("GET", &api.address("user"), None)
            .is_ok_and(|us| us.is_success() && us.body["login"] == author["login"])
}

fn find(api: &Api, comments: &str, marker: &str) -> Result<Option<u64>> {
    let mut address = format!("{comments}?per_page=100");
    for _ in 0..MOST_PAGES {
        let page = accepted(api.request("GET", &address, None)?)?;
        let is_marked = |comment: &&Value| {
            comment["body"].as_str().is_some_and(|body| body.starts_with(marker.trim_end()))
        };
        let listed = page.body.as_array().context("GitHub's list of comments is no list")?;
        if let Some(ours) = listed.iter().filter(is_marked).find(|comment| is_ours(api, comment)) {
            return Ok(ours["id"].as_u64());
        }
        let Some(next) = page.next else { return Ok(None) };
        address = next;
    }
    bail!("the pull request has more than {MOST_PAGES} pages of comments")
}

/// Creates or replaces the comment. If GitHub rejects the text `full`, `brief` is sent instead.
pub fn put(pull_request: u64, marker: &str, full: &str, brief: &str) -> Result<()> {
    let api = Api::of_this_run()?;
    let repository = variable("GITHUB_REPOSITORY").context("GITHUB_REPOSITORY is not set")?;
    ensure!(repository.contains('/'), "GITHUB_REPOSITORY is not `owner/name`");
    let comments = api.address(&format!("repos/{repository}/issues/{pull_request}/comments"));
    let existing = find(&api, &comments, marker)?;
    let send = |text: &str| {
        let body = json!({ "body": format!("{marker}{text}") });
        let address = |id| api.address(&format!("repos/{repository}/issues/comments/{id}"));
        let update = |id| api.request("PATCH", &address(id), Some(&body));
        // The comment may have been deleted since it was listed.
        let updated = existing.map(update).transpose()?.filter(|response| response.status != NOT_FOUND);
        updated.map_or_else(|| api.request("POST", &comments, Some(&body)), Ok)
    };
    let response = send(full)?;
    accepted(if response.status == UNPROCESSABLE { send(brief)? } else { response }).map(drop)
}
