//! Diffs as reports.
