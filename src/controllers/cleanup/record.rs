//! The record of what was removed from what: a log line and a count for each object, and an Event for each batch.
//!
//! Events are not about the targets, whose namespace is usually terminating and takes no new objects.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
};

use k8s_openapi::api::core::v1::Namespace;

use super::{Cleanup, plan::Departure, policy::Active};
use crate::{
    api::{Kind, Object},
    runtime::{
        events::Severity,
        metrics::{self, Counters},
    },
};

/// The reason of the Event that announces a deadline, as the last word of its message.
pub const SCHEDULED: &str = "CleanupScheduled";
const NAMES_SHOWN: usize = 10;

static REMOVED: Counters<1, String> =
    LazyLock::new(|| metrics::register("cleanup_finalizers_removed", "Finalizers removed by force, by kind"));

/// Finalizers to take from one object.
pub struct Removal {
    pub kind: Arc<Kind>,
    pub object: Arc<Object>,
    pub finalizers: Vec<String>,
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.object.key())
    }
}

/// The deadline in the message of a [`SCHEDULED`] Event on an owner, if it is this policy's.
pub fn announced_deadline(policy: &str, message: &str) -> Option<jiff::Timestamp> {
    message.strip_prefix(&format!("Policy {policy}: "))?.rsplit(' ').next()?.parse().ok()
}

pub struct Recorder<'a> {
    pub cleanup: &'a Cleanup,
    pub active: &'a Active,
    pub departure: &'a Departure,
}

impl Recorder<'_> {
    /// Publishes on the owner, or the namespace that it left, and on the policy, which outlives both.
    pub fn event(&self, severity: Severity, reason: &str, message: &str) {
        let (events, kind, owner) = (&self.cleanup.context.events, &self.active.planner.owner, &self.departure.owner);
        let by_policy = format!("Policy {}: {message}", self.active.name);
        match &self.departure.left_behind {
            Some(namespace) => events.publish(&Kind::of::<Namespace>(), namespace, severity, reason, &by_policy),
            None => events.publish(kind, owner, severity, reason, &by_policy),
        }
        if let Some((policies, policy)) = self.cleanup.policies.as_ref().zip(self.active.source.as_ref()) {
            let for_owner = format!("{} {}: {message}", kind.kind, owner.key());
            events.publish(policies.kind(), policy, severity, reason, &for_owner);
        }
    }

    pub fn removed(&self, removal: &Removal) {
        tracing::info!(
            policy = self.active.name,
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

/// One sentence for each kind and set of finalizers.
pub fn summaries<'a>(verb: &str, removals: impl IntoIterator<Item = &'a Removal>) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for Removal { kind, object, finalizers } in removals {
        groups.entry((&kind.plural, &object.metadata.namespace, finalizers)).or_default().push(&object.metadata.name);
    }
    let sentence = |((plural, namespace, finalizers), names): ((&String, &String, &Vec<String>), Vec<&str>)| {
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("{verb} {} from {plural}{place}: {}{more}", finalizers.join(", "), shown.join(", "))
    };
    groups.into_iter().map(sentence).collect()
}
