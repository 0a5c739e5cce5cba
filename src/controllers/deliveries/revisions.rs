//! From a Delivery's sources and annotations to the revision that it delivers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Fleet, blocking};
use crate::{
    api::{Key, delivery::ROLLBACK},
    delivery::{
        history::History,
        revision::{Contents, Revision},
    },
    rules::delivery::{Policy, Requests},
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
    let mut contents = Vec::new();
    for source in policy.spec.sources.iter().cloned() {
        let (name, key) = (source.reference(), Key::new(&history.delivery.namespace, &source.name));
        let object = history.hub.get::<Value>(&source.kind.to_kind(), &key).await;
        let object = object.map_err(|error| transient(format_args!("{name}: it cannot be read"), &error))?;
        contents.push(blocking(move || Contents::usable(&source, object.as_ref())).await?);
        Contents::check_together(&contents)?;
    }
    let namespace = policy.spec.default_namespace.clone();
    let (revision, stored) = blocking(move || Revision::build(&contents, namespace)).await?;
    if !history.revisions().iter().any(|known| known.name == revision.name) {
        let added = history.add(&revision.name, &stored).await;
        added.map_err(|error| transient("its revision cannot be stored", &error.without_values()))?;
    }
    Ok(revision)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Choice<'a> {
    Sources,
    Rollback(&'a str),
    /// The sources have moved on from the revision that was rolled back.
    Lapsed,
    Invalid(String),
}

/// `source` is the sources' revision, if they make one.
pub fn choose<'a>(requests: &'a Requests, source: Option<&str>, is_stored: impl Fn(&str) -> bool) -> Choice<'a> {
    let Some((from, to)) = &requests.rollback else { return Choice::Sources };
    let unknown = |name| Choice::Invalid(format!("{ROLLBACK} names {name}, which is not in status.history"));
    match source {
        Some(source) if source != from && is_stored(from) => Choice::Lapsed,
        // It lapsed long ago, and something keeps putting it back.
        Some(source) if source != from => Choice::Sources,
        _ if !is_stored(from) => unknown(from),
        _ if !is_stored(to) => unknown(to),
        _ => Choice::Rollback(to),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_holds_until_the_sources_make_another_revision() {
        let requests = Requests { rollback: Some(("bad".into(), "good".into())), ..Requests::default() };
        assert_eq!(choose(&requests, Some("bad"), |_| true), Choice::Rollback("good"));
        assert_eq!(choose(&requests, None, |_| true), Choice::Rollback("good"));
        assert_eq!(choose(&requests, Some("next"), |_| true), Choice::Lapsed);
        assert!(matches!(choose(&requests, Some("bad"), |name| name == "bad"), Choice::Invalid(_)));
    }
}
