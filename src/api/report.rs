//! What a Member's status reports about each Delivery.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{reason::display_reasons, source::SourceInMember};

/// How one Delivery fares in one member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct MemberDelivery {
    /// Waiting, Progressing, Healthy, Failed, Unreachable, Skipped or Withdrawing.
    pub state: State,
    /// The revision that the member has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The revision that it is due to get, and cannot yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// What needs attention, as one word from a fixed list. A Healthy member can have one too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The same, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Since when it has been Progressing or Failed on this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// The deletes that wait for approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<HeldDeletes>,
    /// True while another writer keeps changing an object back, whatever `reason` is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fighting: bool,
    /// The fetched sources of the revision that it has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceInMember>,
}

/// Deletes that one approval lets go ahead.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HeldDeletes {
    /// The value of the annotation hubtender.dev/approve-prune that approves exactly these deletes.
    pub approval: String,
    /// What asks for them: Revision, Rename, Recreate, Unselected, Unreported, Deletion or UnknownHistory.
    pub cause: HoldCause,
    /// How many objects would be deleted.
    pub count: i32,
    /// The first hundred of them, starting with those that hold data.
    pub objects: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum HoldCause {
    Revision,
    Rename,
    Recreate,
    Unselected,
    Unreported,
    Deletion,
    UnknownHistory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Waiting,
    Progressing,
    Healthy,
    Failed,
    Unreachable,
    Skipped,
    Withdrawing,
}

// Worst first. Variants have no doc comments, which would turn the schema's enum into a oneOf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    InventoryFailed,
    TemplateFailed,
    PatchFailed,
    RenderFailed,
    HelmReleaseExists,
    HookFailed,
    Conflict,
    Immutable,
    ApplyFailed,
    Unhealthy,
    HealthTimeout,
    AheadOfHub,
    RevisionMissing,
    Unreachable,
    PruneFailed,
    PruneHeld,
    Fighting,
    Drifted,
    Dependency,
    NotHealthyYet,
    Scaling,
    Pruning,
    OutsideWindow,
    Suspended,
    Contested,
    UnknownFields,
    Unmatched,
    Duplicate,
    Paused,
    AwaitingDependents,
    Unselected,
    NotReached,
}

impl Reason {
    /// The state of a selected member whose worst finding this is.
    pub fn state(self) -> State {
        use Reason::*;
        match self {
            InventoryFailed | TemplateFailed | PatchFailed | RenderFailed | HelmReleaseExists | HookFailed
            | Conflict | Immutable | ApplyFailed | Unhealthy | HealthTimeout => State::Failed,
            AheadOfHub | RevisionMissing | Dependency | NotReached => State::Waiting,
            Unreachable => State::Unreachable,
            NotHealthyYet | Scaling => State::Progressing,
            PruneFailed | PruneHeld | Fighting | Drifted | Pruning | OutsideWindow | Suspended | Contested
            | UnknownFields | Unmatched => State::Healthy,
            Duplicate | Paused => State::Skipped,
            AwaitingDependents | Unselected => State::Withdrawing,
        }
    }
}

display_reasons!(Reason);
