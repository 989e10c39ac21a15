//! End-to-end tests of the `alloc-flame` binary. They share one executable to save link time.

mod aarch64;
mod action;
mod advice;
mod allocators;
#[cfg(target_arch = "x86_64")]
mod attach;
mod builtin;
mod deployed;
mod editors;
mod faults;
mod growth;
mod guard;
mod html;
mod inspect;
mod kernel;
mod large;
mod manual;
mod mappings;
mod nextest;
mod perf;
mod perf_text;
mod pprof;
mod reconcile;
mod recorder;
mod released;
mod render;
mod review;
mod sampling;
mod stacks;
mod suite;
mod support;
mod toolchains;
mod track;
mod types;
mod zoo;
