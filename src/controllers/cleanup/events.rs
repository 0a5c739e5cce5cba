//! Records what was removed: a log line and a metric for each object, and an Event for each batch.
//!
//! The Events are not published on the targets, whose namespace is usually terminating and takes no new objects.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::Namespace;

use super::{plan::Removal, policy::ActivePolicy, state::CleanupState};
use crate::{
    api::{Kind, cleanup_policy::CleanupEventReason},
    rules::cleanup::{Departure, messages},
    runtime::{
        events::Severity,
        metrics::{self, Counters},
    },
};

static REMOVED: Counters<1, String> =
    LazyLock::new(|| metrics::register("cleanup_finalizers_removed", "Finalizers removed by force, by kind"));

/// Records for one owner under one policy.
pub struct Recorder<'a> {
    pub state: &'a CleanupState,
    pub policy: &'a ActivePolicy,
    pub departure: &'a Departure,
}

impl Recorder<'_> {
    /// Publishes on the owner, or on the namespace that it left behind, and also on the policy, which outlives both.
    pub fn event(&self, severity: Severity, reason: CleanupEventReason, message: &str) {
        let events = &self.state.context.events;
        let kind = &self.policy.planner.owner;
        let owner = &self.departure.owner;
        let with_policy = messages::with_policy(&self.policy.name, message);
        match &self.departure.left_behind {
            Some(namespace) => events.publish(&Kind::of::<Namespace>(), namespace, severity, reason, &with_policy),
            None => events.publish(kind, owner, severity, reason, &with_policy),
        }
        if let Some((policies, policy)) = self.state.policies.as_ref().zip(self.policy.metadata.as_ref()) {
            let with_owner = format!("{} {}: {message}", kind.kind, owner.key());
            events.publish(policies.kind(), policy, severity, reason, &with_owner);
        }
    }

    pub fn removed(&self, removal: &Removal) {
        tracing::info!(
            policy = self.policy.name,
            owner = %self.departure.owner.key(),
            kind = %removal.kind,
            object = %removal.object.key(),
            uid = removal.object.metadata.uid,
            finalizers = removal.finalizers.join(","),
            "removed finalizers"
        );
        REMOVED.get_or_create(&[("kind", removal.kind.to_string())]).inc_by(removal.finalizers.len() as u64);
    }
}
