//! The crate and function names that identify async plumbing in a stack. None of them is a stable interface.

use crate::support::text::symbol;

/// Crates that run futures and forward polls. A name that ends in `_` matches every crate with that prefix.
const RUNTIMES: [&str; 18] = [
    "actix_rt",
    "async_executor",
    "async_global_executor",
    "async_io",
    "async_std",
    "async_task",
    "blocking",
    "futures",
    "futures_",
    "mio",
    "pin_project",
    "pin_project_lite",
    "polling",
    "pollster",
    "smol",
    "tokio",
    "tokio_stream",
    "tokio_util",
];

/// Crates that route requests through layers of middleware to a handler.
const SERVERS: [&str; 16] = [
    "actix_http",
    "actix_server",
    "actix_service",
    "actix_web",
    "axum",
    "axum_",
    "h2",
    "hyper",
    "hyper_util",
    "poem",
    "rocket",
    "tonic",
    "tower",
    "tower_",
    "tracing_futures",
    "warp",
];

/// The methods through which one layer calls the next.
const LAYER_METHODS: [&str; 10] = [
    "poll",
    "try_poll",
    "poll_unpin",
    "poll_next",
    "poll_ready",
    "poll_catch",
    "poll_inner",
    "poll_loop",
    "call",
    "call_inner",
];

/// The prefixes that debug info gives to the bodies of async functions and blocks. Profiles use them too.
pub const ASYNC_FN: &str = "{async_fn";
pub const ASYNC_BLOCK: &str = "{async_block";

fn is_among(krate: &str, crates: &[&str]) -> bool {
    crates.iter().any(|&name| krate == name || name.ends_with('_') && krate.starts_with(name))
}

pub fn is_runtime(krate: &str) -> bool {
    is_among(krate, &RUNTIMES)
}

pub fn is_server(krate: &str) -> bool {
    is_among(krate, &SERVERS)
}

/// Whether the function implements `Future::poll`, in any crate.
pub fn polls_future(function: &str) -> bool {
    function.contains("core::future::future::Future>::poll")
}

pub fn is_layer(function: &str) -> bool {
    let mut names = symbol::segments(function).into_iter().filter(|it| !it.starts_with(['{', '<']));
    names
        .next_back()
        .and_then(|name| name.split('<').next())
        .is_some_and(|name| LAYER_METHODS.contains(&name))
}
