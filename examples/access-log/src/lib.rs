//! Parses a log.
