//! The health of one thing in the fleet: a member, a set or Delivery in one member, a rollout, a sync or a cleanup.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    api::{
        Object,
        condition::{Condition, READY},
    },
    view::finding::Level,
};

pub const UNREPORTED: &str = "hubtender has not reported on it yet";

/// Ordered worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Failed,
    Unreachable,
    /// It works, and needs someone's decision.
    Attention,
    Waiting,
    Progressing,
    Paused,
    #[default]
    Ready,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Failed, Self::Unreachable, Self::Attention, Self::Waiting, Self::Progressing, Self::Paused, Self::Ready];

    pub fn level(self) -> Level {
        match self {
            Self::Failed | Self::Unreachable => Level::Problem,
            Self::Attention => Level::Warning,
            Self::Waiting | Self::Progressing | Self::Paused => Level::Waiting,
            Self::Ready => Level::Fine,
        }
    }
}

/// The reasons that the view works out itself, where no condition gives one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ViewReason {
    /// No controller has reported on the object's current spec.
    Unseen,
    /// The objects that would tell cannot be read.
    Unknown,
    NoMembers,
    /// The Member, the Cluster or the set is paused.
    Paused,
    /// A Cluster waits because its set is paused.
    SetPaused,
    InProgress,
    NotApplied,
    Deleting,
    Orphans,
    /// A rollback keeps a Delivery from following its sources.
    RolledBack,
    /// A cleanup's deadline has passed, and its owner is still terminating.
    Overdue,
}

/// The default is ready, with no reason and no message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Health {
    pub state: State,
    /// A condition's reason or a [`ViewReason`], by name.
    #[serde(skip)]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Health {
    pub fn new(state: State, reason: impl Serialize, message: impl Into<String>) -> Self {
        Self::with_optional_message(state, reason, Some(message.into()))
    }

    pub fn with_optional_message(state: State, reason: impl Serialize, message: Option<String>) -> Self {
        Self { state, reason: name_of(reason), message: message.filter(|message| !message.is_empty()) }
    }

    pub(super) fn unreported() -> Self {
        Self::new(State::Waiting, ViewReason::Unseen, UNREPORTED)
    }

    /// From the Ready condition of one of hubtender's resources. If that is not True, the state is `if_unready`.
    pub fn of_ready(object: &Object, if_unready: State) -> Self {
        match current_ready_condition(object) {
            None => Self::unreported(),
            Some(ready) if ready.status == "True" => Self::default(),
            Some(ready) => Self::with_optional_message(if_unready, ready.reason, ready.message),
        }
    }

    pub fn has_reason(&self, reason: impl Serialize) -> bool {
        self.reason == name_of(reason)
    }

    /// The reason, if it is a variant of `Reason`.
    pub fn reason_as<Reason: DeserializeOwned>(&self) -> Option<Reason> {
        serde_json::from_value(self.reason.as_deref()?.into()).ok()
    }

    /// The message for display, which is blank if there is none.
    pub fn text(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }
}

/// A reason as a condition spells it.
fn name_of(reason: impl Serialize) -> Option<String> {
    Some(serde_json::to_value(reason).ok()?.as_str()?.to_owned())
}

/// The Ready condition, unless it is about an earlier generation.
fn current_ready_condition(object: &Object) -> Option<Condition> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        conditions: Vec<Condition>,
    }
    let conditions = object.status::<Status>().ok()?.conditions;
    Condition::find(&conditions, READY).filter(|it| it.observed_generation == Some(object.metadata.generation)).cloned()
}
