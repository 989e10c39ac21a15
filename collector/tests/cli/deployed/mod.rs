//! Programs as they are shipped and run: packaged binaries, other languages, and tight limits.

mod debug_info;
mod limits;
