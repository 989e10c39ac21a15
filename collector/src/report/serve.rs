//! Go's two heap endpoints, over HTTP. They give names, files and lines, and never source text.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;

use super::render;
use crate::profile::{Metric, Profile};

/// Beyond this many connections, a new client waits until another has left.
const MOST_CONNECTIONS: usize = 64;
/// At most this many scrapes are worked on at a time.
const MOST_SCRAPES: usize = 4;
/// A client that sends no request for this long is disconnected.
const SILENCE: Duration = Duration::from_secs(30);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

const ENDPOINTS: &str = "/debug/pprof/allocs\n/debug/pprof/heap\n";

/// A function that waits for an up-to-date profile. It returns `None` if the recording is behind or has
/// ended.
type Fresh = dyn Fn() -> Option<Arc<Profile>> + Send + Sync;

fn answer(method: &Method, uri: &Uri, fresh: &Fresh) -> Result<Vec<u8>, (StatusCode, String)> {
    let metric = match uri.path() {
        "/debug/pprof/allocs" => Metric::Bytes,
        "/debug/pprof/heap" => Metric::Leaked,
        _ => return Err((StatusCode::NOT_FOUND, format!("alloc-flame serves:\n{ENDPOINTS}"))),
    };
    if ![Method::GET, Method::HEAD].contains(method) {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()));
    }
    let mut pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    if let Some((name, _)) = pairs.find(|&(name, value)| ["seconds", "debug"].contains(&name) && value != "0")
    {
        let advice = "leave it out; for a window of time, scrape twice and use `go tool pprof -diff_base`";
        return Err((StatusCode::BAD_REQUEST, format!("`{name}` is not supported: {advice}\n")));
    }
    let profile =
        fresh().ok_or((StatusCode::SERVICE_UNAVAILABLE, "the recording is behind or has ended\n".into()))?;
    render::scrape(&profile, metric)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n")))
}

async fn respond(method: Method, uri: Uri, fresh: Arc<Fresh>) -> Result<Response<Full<Bytes>>, Infallible> {
    let answered = tokio::task::spawn_blocking(move || answer(&method, &uri, &*fresh)).await;
    let (status, kind, body) =
        match answered.unwrap_or(Err((StatusCode::INTERNAL_SERVER_ERROR, String::new()))) {
            Ok(profile) => (StatusCode::OK, "application/octet-stream", profile),
            Err((status, text)) => (status, "text/plain; charset=utf-8", text.into_bytes()),
        };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(response)
}

async fn accept(listener: tokio::net::TcpListener, fresh: Arc<Fresh>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let fresh = Arc::clone(&fresh);
        let service = service_fn(move |request| {
            respond(request.method().clone(), request.uri().clone(), Arc::clone(&fresh))
        });
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(SILENCE);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(place);
        });
    }
}

/// Serves in the background until this program ends. Returns the address that was bound, which tells the port
/// if 0 was asked for.
pub fn start(
    address: SocketAddr,
    fresh: impl Fn() -> Option<Arc<Profile>> + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; give --serve another port or address"))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MOST_SCRAPES)
        .enable_all()
        .build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    std::thread::Builder::new().spawn(move || runtime.block_on(accept(listener, Arc::new(fresh))))?;
    Ok(address)
}
