//! The ring of the first release. A static executable loads no shim, so one that was built with that
//! release's `probe-alloc` still writes this.

mod records;
mod slots;

pub use records::Records;
pub use slots::Ring;
