//! GitHub's REST API, through `curl`, which every runner has.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::environment::variable;

pub struct Api {
    /// The API's URL, without a final slash.
    root: String,
    token: String,
}

pub struct Response {
    pub status: u16,
    /// `Null` if the body is not JSON.
    pub body: Value,
    /// The address of the next page.
    pub next: Option<String>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    fn messages(&self) -> impl Iterator<Item = &str> {
        ["/message", "/errors/0/message"].into_iter().filter_map(|at| self.body.pointer(at)?.as_str())
    }

    pub fn is_rate_limited(&self) -> bool {
        self.messages().any(|message| message.contains("rate limit"))
    }

    /// The status and GitHub's messages, such as `403, Resource not accessible by integration`.
    pub fn describe(&self) -> String {
        self.messages().fold(self.status.to_string(), |text, message| format!("{text}, {message}"))
    }
}

/// The address that the `link` header gives as `rel="next"`.
fn next_page(headers: &str) -> Option<String> {
    let fields = headers.lines().filter_map(|line| line.split_once(':'));
    let links =
        fields.filter(|(name, _)| name.eq_ignore_ascii_case("link")).flat_map(|(_, value)| value.split('<'));
    let mut links = links.filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains(r#"rel="next""#)).map(|(address, _)| address.to_owned())
}

impl Api {
    /// Takes the server and the token from the runner's environment. Neither has a default.
    pub fn of_this_run() -> Result<Self> {
        let [root, token] = ["GITHUB_API_URL", "GITHUB_TOKEN"]
            .map(|name| variable(name).with_context(|| format!("{name} is not set")));
        let token = token?.trim().to_owned();
        ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "GITHUB_TOKEN is no token");
        Ok(Self { root: root?.trim_end_matches('/').to_owned(), token })
    }

    pub fn address(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    pub fn request(&self, method: &str, address: &str, body: Option<&Value>) -> Result<Response> {
        ensure!(
            address.starts_with(&self.address("")),
            "{address} is not part of {}, so it gets no token",
            self.root
        );
        let folder = tempfile::tempdir()?;
        let [sent, headers, received] = ["sent", "headers", "received"].map(|name| folder.path().join(name));
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--globoff"]);
        curl.args(["--proto", "=http,https", "--max-time", "60"]);
        curl.args(["--user-agent", concat!("alloc-flame/", env!("CARGO_PKG_VERSION"))]);
        // A repeated POST could make a second comment.
        let retries = if method == "POST" { "0" } else { "2" };
        curl.args(["--request", method, "--retry", retries, "--retry-max-time", "120"]);
        // The token goes through stdin, since any process can read another's arguments.
        curl.args(["--header", "@-", "--write-out", "%{http_code}", "--url", address]);
        curl.arg("--dump-header").arg(&headers).arg("--output").arg(&received);
        if let Some(body) = body {
            std::fs::write(&sent, body.to_string())?;
            curl.arg("--data-binary").arg(format!("@{}", sent.display()));
        }
        curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = curl.spawn().context("cannot run curl; install it on the runner")?;
        let lines = format!(
            "Authorization: Bearer {}\nAccept: application/vnd.github+json\nContent-Type: application/json\n",
            self.token
        );
        let written = child.stdin.take().map(|mut stdin| stdin.write_all(lines.as_bytes()));
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        written.transpose()?;
        Ok(Response {
            status: String::from_utf8_lossy(&output.stdout).parse().context("curl gave no status")?,
            body: serde_json::from_slice(&std::fs::read(received).unwrap_or_default()).unwrap_or_default(),
            next: next_page(&String::from_utf8_lossy(&std::fs::read(headers)?)),
        })
    }
}
