//! Folds async runtimes and a server's layers out of a stack that is otherwise trimmed.
//!
//! ```text
//! tokio::runtime::task::raw::poll, ..    dropped: on the way to the user's code
//! hyper::..::poll, axum::..::call, ..    dropped: likewise
//! demo::handler                          kept
//! tokio::task::spawn::spawn              kept: the call that the user wrote
//! tokio::runtime::task::new_task, ..     dropped: as std's insides are
//! ```
//!
//! Past the user's last frame, a server's own work is kept, without the layers that only pass a call on.

use super::crates::crate_of;
use crate::profile::{Frame, Origin};
use crate::support::runtimes;

/// A frame's part in an async program. A layer is a function that only passes on a `poll` or `call`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Runtime {
        is_layer: bool,
    },
    Server {
        is_layer: bool,
    },
    /// Any other dependency.
    Library {
        is_layer: bool,
    },
    Std {
        is_layer: bool,
    },
    /// A region or a marker.
    Label,
}

impl Role {
    /// In a runtime's own workspace its frames have the origin `User`, so they are never folded.
    pub fn of(frame: &Frame) -> Self {
        let polls = runtimes::polls_future(&frame.function);
        match frame.origin {
            Origin::User => Self::User,
            Origin::Region | Origin::Marker => Self::Label,
            Origin::Dependency => match (crate_of(frame), runtimes::is_layer(&frame.function)) {
                (Some(krate), is_layer) if runtimes::is_runtime(&krate) => Self::Runtime { is_layer },
                (Some(krate), is_layer) if runtimes::is_server(&krate) => Self::Server { is_layer },
                _ => Self::Library { is_layer: polls },
            },
            _ => Self::Std { is_layer: polls },
        }
    }

    pub fn is_runtime(self) -> bool {
        matches!(self, Self::Runtime { .. })
    }

    /// A stack without such a frame loses nothing to [`stays`].
    pub fn may_be_folded(self) -> bool {
        !matches!(
            self,
            Self::User | Self::Label | Self::Library { is_layer: false } | Self::Std { is_layer: false }
        )
    }

    /// Whether the frame is code other than that of std or an async runtime.
    fn is_code(self) -> bool {
        matches!(self, Self::User | Self::Server { .. } | Self::Library { .. })
    }
}

/// Decides for each frame, outermost first, whether it is shown.
pub fn stays(roles: &[Role]) -> Vec<bool> {
    let last = |is_it: fn(Role) -> bool| roles.iter().rposition(|&role| is_it(role));
    let (last_user, last_code) = (last(|role| role == Role::User), last(Role::is_code));
    let last_server = last(|role| matches!(role, Role::Server { .. }));
    // If the runtime allocates for itself, its innermost function is kept, since that tells the purpose.
    let own_work = last(Role::is_runtime).filter(|_| last_code.is_none());

    let (mut caller, mut caller_stays) = (Role::Label, true);
    let decide = |(index, &role): (usize, &Role)| {
        let leads_to = |last: Option<usize>| last > Some(index);
        let stays = match role {
            Role::Label => return true,
            Role::Std { is_layer } => {
                let is_shown = !caller.is_runtime() || own_work.is_some();
                return caller_stays && is_shown && !(is_layer && leads_to(last_code));
            }
            Role::User => true,
            Role::Library { is_layer } => !(is_layer && leads_to(last_user)),
            _ if leads_to(last_user) => false,
            _ if caller == Role::User || own_work == Some(index) => true,
            Role::Server { is_layer } => !(is_layer && leads_to(last_server)),
            Role::Runtime { is_layer } => caller.is_code() && !(is_layer && leads_to(last_code)),
        };
        (caller, caller_stays) = (role, stays);
        stays
    };
    roles.iter().enumerate().map(decide).collect()
}
