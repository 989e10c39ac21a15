//! Pull request review.
