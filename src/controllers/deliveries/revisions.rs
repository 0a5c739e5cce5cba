//! From a Delivery's sources and annotations to the revision that it delivers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Fleet, blocking};
use crate::{
    api::{Key, delivery::ROLLBACK},
    delivery::{history::History, revision::Revision, rollback::Choice},
    rules::delivery::Policy,
    runtime::ApiError,
};

/// Why the sources make no revision.
#[derive(Clone, Debug)]
pub struct Unusable {
    pub message: String,
    /// It may pass without a change to the sources.
    pub is_transient: bool,
}

impl From<String> for Unusable {
    fn from(message: String) -> Self {
        Self { message, is_transient: false }
    }
}

fn transient(doing: impl std::fmt::Display, error: &ApiError) -> Unusable {
    Unusable { message: format!("{doing}: {error}"), is_transient: true }
}

/// Reads the sources live, and stores their revision if it is new.
pub async fn cut(history: &History<'_>, policy: &Arc<Policy>) -> Result<Revision, Unusable> {
    let (revision, stored) = Revision::load(history.hub, &history.delivery.namespace, &policy.spec, |_| None)
        .await
        .map_err(|error| Unusable {
            message: error.to_string(),
            is_transient: matches!(error, crate::sources::SourcesError::Unreadable(..)),
        })?;
    if !history.revisions().iter().any(|known| known.name == revision.name) {
        let added = history.add(&revision.name, &stored).await;
        added.map_err(|error| transient("its revision cannot be stored", &error.without_values()))?;
    }
    Ok(revision)
}

/// Makes the chosen revision the newest in the history. A lapsed rollback is removed, or it would return with its sources.
pub async fn promote(
    fleet: &Fleet,
    history: &History<'_>,
    choice: &Choice<'_>,
    source: Option<&str>,
) -> Result<(), ApiError> {
    let target = match choice {
        Choice::Rollback(to) => Some(*to),
        // Delivering the sources' revision is what the user has just tried to stop.
        Choice::Invalid(_) => None,
        Choice::Sources | Choice::Lapsed => source,
    };
    if let Some(target) = target {
        history.make_current(target).await?;
    }
    if *choice == Choice::Lapsed {
        let patch = json!({"metadata": {"annotations": {ROLLBACK: null}}});
        fleet.deliveries.record_write(history.hub.patch(fleet.deliveries.kind(), history.delivery, patch).await?);
    }
    Ok(())
}
