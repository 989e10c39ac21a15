//! Whole-process memory.
