//! The GitHub Action's logic: finding the base in a shallow checkout, and publishing the report.

mod api;
mod comment;
mod environment;
mod event;
mod fetch;
mod publish;

pub use event::Event;
pub use publish::{Options, publish};
