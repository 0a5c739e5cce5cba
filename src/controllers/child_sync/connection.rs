//! A cluster that is ready for a ChildSync to use, and the reasons why one may not be.

use std::{fmt, sync::Arc};

use super::cache;
use crate::{
    api::{
        Key, Kind,
        child_sync::{ClusterRef, EventReason},
    },
    clusters::Session,
    rules::child_sync::{marks::ObjectRef, ownership::Child},
    runtime::{ApiError, Client, Watch, access::Right},
};

/// What a cluster is watched for. It may serve one of the two kinds and not the other, so each has its own connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Parents,
    Children,
}

/// A cluster whose watches have listed.
pub struct Connection {
    pub cluster: ClusterRef,
    pub client: Client,
    pub identity: Option<String>,
    /// The selected parents, or this ChildSync's children in the form of [`cache`].
    pub selected: Watch,
    /// The metadata of all parents, since one that is no longer selected may still have our finalizer. For children,
    /// the same watch as `selected`.
    pub all: Watch,
    /// `None` for the hub.
    pub session: Option<Arc<Session<ObjectRef>>>,
}

impl Connection {
    pub fn kind(&self) -> &Kind {
        self.selected.kind()
    }

    /// Asks for a probe of the member, after a call that may have met an outage.
    pub fn request_probe(&self) {
        if let Some(session) = &self.session {
            session.request_probe();
        }
    }

    pub fn cached_child(&self, key: &Key) -> Option<Child> {
        cache::decode(&self.cluster, &*self.selected.get(key)?)
    }
}

/// Why a cluster cannot be used now.
#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    /// All of the member's permits are taken.
    Busy,
    Connecting,
    Paused,
    LabelsUnknown,
    Down(String),
    UnknownKind(String),
    /// The cluster answers, but refuses our watch.
    Refused {
        cause: String,
        missing_permissions: Vec<String>,
    },
    NoSuchMember,
    NotSelected,
}

impl Unavailable {
    pub fn from_error(error: &ApiError, missing_permissions: Vec<String>) -> Self {
        match error {
            error if error.is_unknown_kind() => Self::UnknownKind(error.to_string()),
            error if error.suggests_outage() => Self::Down(error.to_string()),
            error => Self::Refused { cause: error.to_string(), missing_permissions },
        }
    }

    /// Whether it ends soon by itself, and so is not worth reporting on a parent.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Busy | Self::Connecting)
    }

    /// The reason to fail a parent with. `None` if the parent only has to wait.
    pub fn failure_reason(&self) -> Option<EventReason> {
        match self {
            Self::NotSelected => Some(EventReason::MemberNotAllowed),
            Self::UnknownKind(_) => Some(EventReason::UnknownKind),
            Self::Refused { .. } => Some(EventReason::WatchRefused),
            _ => None,
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Busy | Self::Connecting => "connecting",
            Self::Paused => "it is paused",
            Self::LabelsUnknown => "its labels are not known yet",
            Self::Down(cause) | Self::UnknownKind(cause) | Self::Refused { cause, .. } => cause,
            Self::NoSuchMember => "there is no such Member in spec.members.namespace",
            Self::NotSelected => "spec.members does not select it",
        })
    }
}

pub type Availability = Result<Arc<Connection>, Unavailable>;

/// A missing right, as `status.missingPermissions` lists it.
pub fn missing_permission(cluster: &ClusterRef, user: Option<&str>, right: &Right) -> String {
    let user = user.map(|user| format!(", for user {user}")).unwrap_or_default();
    format!("in {cluster}{user}: {}", right.rule())
}
