//! A Delivery's stored revisions, and how many members have each. The JSON form is a released interface.

use serde::Serialize;

use super::handle::DeliveryHandle;
use crate::{
    api::delivery::{DeliveryStatus, HistoryEntry, RevisionOutcome, Versions},
    view::Error,
};

#[derive(Serialize)]
pub struct History {
    /// Newest first.
    pub revisions: Vec<StoredRevision>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRevision {
    pub revision: String,
    /// When it became the current revision.
    pub since: String,
    /// How many members report that they have it.
    pub members: usize,
    pub current: bool,
    /// Whether the sources make this revision. During a rollback, that is not the current one.
    pub in_sources: bool,
    /// Absent while its rollout has not shown one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RevisionOutcome>,
    /// When it got that outcome, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided: Option<String>,
    #[serde(flatten)]
    pub versions: Versions,
}

impl StoredRevision {
    /// What it is to the Delivery now, if anything.
    pub fn note(&self) -> Option<&'static str> {
        match (self.current, self.in_sources) {
            (true, true) => Some("current"),
            (true, false) => Some("current, by rollback"),
            (false, true) => Some("in the sources"),
            (false, false) => None,
        }
    }
}

impl History {
    pub async fn read(handle: &DeliveryHandle) -> Result<Self, Error> {
        let status: DeliveryStatus = handle.read().await?.status()?;
        let reports = handle.reports().await?;
        let having = |revision: &str| reports.iter().filter(|(_, it)| it.revision.as_deref() == Some(revision)).count();
        Ok(Self::of(&status, having))
    }

    /// `having` counts the members that have a revision.
    pub fn of(status: &DeliveryStatus, having: impl Fn(&str) -> usize) -> Self {
        let stored = |HistoryEntry { revision, since, outcome, decided, versions, .. }| StoredRevision {
            members: having(&revision),
            current: status.revision.as_ref() == Some(&revision),
            in_sources: status.source_revision.as_ref() == Some(&revision),
            revision,
            since,
            outcome,
            decided,
            versions,
        };
        Self { revisions: status.history.iter().cloned().map(stored).collect() }
    }
}
