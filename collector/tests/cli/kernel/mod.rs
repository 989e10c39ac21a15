//! The sources that go through the kernel, against the real one.

mod agreement;
mod attach;
mod backends;
mod doctor;
mod losses;
mod recordings;
mod subject;

pub use subject::{Running, Subject, eventually, through, turn};
