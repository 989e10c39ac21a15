//! GitHub's REST API, through `curl`, which every runner has.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::environment::variable;

/// How often one request is sent again, after a redirect or after a wait that GitHub has asked for.
const MOST_REPEATS: usize = 5;
/// The longest that all waits for one request may take together.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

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
    location: Option<String>,
    retry_after: Option<Duration>,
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

/// The values of the header fields with this name.
fn values<'a>(headers: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    let fields = headers.lines().filter_map(|line| line.split_once(':'));
    fields.filter(move |field| field.0.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

/// The address that the `link` header gives as `rel="next"`.
fn next_page(headers: &str) -> Option<String> {
    let links = values(headers, "link").flat_map(|value| value.split('<'));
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

    /// GitHub redirects the requests for a renamed repository, and turns a request away while there are too many.
    /// It has not acted on either, so even a POST is sent again.
    pub fn request(&self, method: &str, address: &str, body: Option<&Value>) -> Result<Response> {
        let (mut address, mut waited) = (address.to_owned(), Duration::ZERO);
        for _ in 0..MOST_REPEATS {
            match self.send(method, &address, body)? {
                Response { status: 301 | 302 | 307 | 308, location: Some(location), .. } => {
                    address = location
                }
                Response { status: 403 | 429, retry_after: Some(wait), .. }
                    if waited + wait <= LONGEST_WAIT =>
                {
                    waited += wait;
                    std::thread::sleep(wait);
                }
                response => return Ok(response),
            }
        }
        self.send(method, &address, body)
    }

    fn send(&self, method: &str, address: &str, body: Option<&Value>) -> Result<Response> {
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
        let headers = String::from_utf8_lossy(&std::fs::read(headers)?).into_owned();
        let seconds = values(&headers, "retry-after").last().and_then(|value| value.parse::<u32>().ok());
        // A redirect may leave out the scheme and the host.
        let host = self.root.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let absolute = |to: &str| if to.starts_with('/') { format!("{host}{to}") } else { to.to_owned() };
        Ok(Response {
            status: String::from_utf8_lossy(&output.stdout).parse().context("curl gave no status")?,
            body: serde_json::from_slice(&std::fs::read(received).unwrap_or_default()).unwrap_or_default(),
            next: next_page(&headers),
            location: values(&headers, "location").last().map(absolute),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
        })
    }
}
