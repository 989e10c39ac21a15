//! Which frame of a trimmed stack is blamed for an allocation. Each function returns a position in `frames`,
//! which run from the outermost inwards. A stack without any user or dependency code gives its innermost
//! frame.

use super::View;
use crate::profile::{FrameId, Origin};

/// The innermost frame of the user's or a dependency's code.
pub fn innermost_code(view: &View, frames: &[FrameId]) -> Option<usize> {
    frames.iter().rposition(|&id| view.frame(id).origin.is_blamable()).or(frames.len().checked_sub(1))
}

/// Like [`innermost_code`], but a call into an async runtime is blamed on its caller, as one into std is.
pub fn outside_runtime(view: &View, frames: &[FrameId]) -> Option<usize> {
    let is_caller = |&id: &FrameId| view.frame(id).origin.is_blamable() && !view.is_async_runtime(id);
    frames.iter().rposition(is_caller).or_else(|| innermost_code(view, frames))
}

/// Like [`outside_runtime`], but the user's own code is preferred to a dependency's.
pub fn user_code(view: &View, frames: &[FrameId]) -> Option<usize> {
    frames
        .iter()
        .rposition(|&id| view.frame(id).origin == Origin::User)
        .or_else(|| outside_runtime(view, frames))
}
