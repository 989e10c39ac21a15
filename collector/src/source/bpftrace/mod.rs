//! bpftrace.
