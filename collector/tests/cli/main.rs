//! End-to-end tests of the `alloc-flame` binary. They share one executable to save link time.

mod action;
mod html;
mod pprof;
mod review;
mod support;
mod track;
