//! How the collector asks a test binary that waits before `main` to fork a test.
//!
//! The server reads requests from its stdin. A request is one write of C strings: the path of the pipe for the
//! test's output, the path of the shared file, and each argument after the program's name. The server writes a
//! process id to its stdout: first its own, once it is ready, and then that of each test, or 0 if it has none.

/// The last argument of a server starts with this.
pub const ARGUMENT: &str = "--alloc-flame-fork-server=";
/// A pipe delivers a write of this size whole. The server's last argument is at least as long, so that any
/// request's arguments fit in the place of its own.
pub const MAX_REQUEST_BYTES: usize = 4096;
