//! Running the kernel backends.
