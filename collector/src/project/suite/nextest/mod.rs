//! Having cargo-nextest schedule a suite's tests.
//!
//! ```text
//!   alloc-flame ──starts──> cargo nextest run ──starts, for each test──> proxy
//!        │ ^                                                              │
//!        │ └───────────── its folder, environment and arguments ──────────┘
//!        └──starts and records──> the test       (the proxy then ends as the test did)
//! ```
//!
//! `command` is nextest's command line, in which this program is the target's runner. That runner is only a
//! `proxy`. The `server` records each test in this process, as `test` would, so that each binary's debug info
//! is read once. `attempts` makes one result of a test that nextest has retried.

mod attempts;
mod command;
mod proxy;
mod server;

pub(super) use attempts::{ignored, join};
pub use command::{Nextest, Turn, config_file};
pub use proxy::stand_in_for_test;
