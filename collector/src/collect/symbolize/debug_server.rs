//! Fetches debug info from the servers that `DEBUGINFOD_URLS` names. The cache is the one that gdb and perf use.

use std::io::Seek;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use debuginfod::{BuildId, CachingClient, Client, HttpClient, HttpClientError, Readable};
use hyper::StatusCode;

use crate::support::elf::Elf;

/// A transfer is given up once it has stood still for this long.
const PATIENCE_SECONDS: &str = "20";

/// With curl, the system's proxies and certificates apply, and this program needs no TLS of its own.
#[derive(Debug)]
struct Curl;

impl HttpClient for Curl {
    fn get(&self, url: &str) -> Result<Box<dyn Readable>, HttpClientError> {
        let fetch = || {
            let mut file = tempfile::NamedTempFile::new()?;
            let mut curl = Command::new("curl");
            curl.args(["--silent", "--show-error", "--location", "--globoff", "--proto", "=http,https"]);
            curl.args(["--connect-timeout", PATIENCE_SECONDS, "--speed-time", PATIENCE_SECONDS]);
            curl.args(["--write-out", "%{http_code}", "--url", url, "--output"]).arg(file.path());
            let output = curl.output().map_err(|error| anyhow!("cannot run curl: {error}"))?;
            anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            file.rewind()?;
            Ok((StatusCode::from_bytes(&output.stdout)?, file))
        };
        match fetch().map_err(|error| HttpClientError::Other(error.into()))? {
            (StatusCode::OK, file) => Ok(Box::new(file)),
            (status, _) => Err(HttpClientError::StatusCode(status)),
        }
    }
}

/// The debug file with this build id. `None` if no server is named, or none has it.
pub fn fetch(build_id: &[u8]) -> Result<Option<Elf>> {
    static CLIENT: LazyLock<Result<Option<CachingClient>>> = LazyLock::new(|| {
        Client::builder().http_client(Curl).build_from_env()?.map(CachingClient::from_env).transpose()
    });
    let Some(client) = CLIENT.as_ref().map_err(|error| anyhow!("{error:#}"))? else { return Ok(None) };
    let found = client.fetch_debug_info(&BuildId::raw(build_id))?;
    // Other clients leave an empty file for a build that no server has.
    Ok(found.and_then(|path| Elf::open(&path).ok()).filter(|found| found.build_id() == Some(build_id)))
}
