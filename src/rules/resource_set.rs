//! Which ClusterResourceSets are ours, what we add to them, and what their spec may be.
//!
//! We take a set over by giving it Cluster API's pause annotation with a value of our own. That is the handover:
//! Cluster API then leaves the set alone, and we do not count the annotation as a pause.

use super::{cause::Cause, watch_scope::WatchScope};
use crate::api::{
    Metadata,
    capi::{self, ResourceSetSpec, Strategy},
    marks,
};

/// Which sets hubtender takes over from Cluster API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Takeover {
    /// Those labelled `hubtender.dev/managed: "true"`
    #[default]
    OptIn,
    /// Every one
    All,
}

/// The sets that one installation manages.
#[derive(Clone, Debug, Default)]
pub struct SetScope {
    pub watch: WatchScope,
    pub takeover: Takeover,
}

impl SetScope {
    pub fn manages(&self, set: &Metadata) -> bool {
        self.watch.covers(set) && (self.takeover == Takeover::All || set.label(marks::MANAGED) == Some("true"))
    }

    /// Whether a set that no installation manages any more still has our pause annotation, which Cluster API obeys.
    pub fn must_hand_back(&self, set: &Metadata) -> bool {
        self.watch.covers(set)
            && !self.manages(set)
            && set.annotation(capi::PAUSED) == Some(marks::HANDOVER)
            && set.label(capi::WATCH_FILTER) == self.watch.filter.as_deref()
    }
}

/// Whether the user, rather than our handover, has paused a set.
pub fn is_paused(set: &Metadata) -> bool {
    set.annotations.contains_key(marks::PAUSED) || set.annotation(capi::PAUSED).is_some_and(|by| by != marks::HANDOVER)
}

/// What a set of ours still lacks. The webhook adds these, and the controller does where the webhook was missed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct MissingMarks {
    pub finalizer: bool,
    pub handover: bool,
    pub strategy: bool,
}

pub fn missing_marks(set: &Metadata, spec: &ResourceSetSpec) -> MissingMarks {
    MissingMarks {
        finalizer: !set.is_deleting() && !set.has_finalizer(capi::RESOURCE_SET_FINALIZER),
        handover: !set.is_deleting() && !set.annotations.contains_key(capi::PAUSED),
        strategy: !set.is_deleting() && spec.strategy == Strategy::Unset,
    }
}

pub fn check_selector(spec: &ResourceSetSpec) -> Vec<Cause> {
    const FIELD: &str = "spec.clusterSelector";
    if spec.cluster_selector.is_empty() {
        return vec![Cause::new(FIELD, "selector must not be empty; add matchLabels or matchExpressions")];
    }
    spec.cluster_selector.validate(FIELD)
}

pub fn check_update(old: &ResourceSetSpec, new: &ResourceSetSpec) -> Vec<Cause> {
    let reconciles = |spec: &ResourceSetSpec| spec.strategy == Strategy::Reconcile;
    let changed = [
        ("spec.clusterSelector", old.cluster_selector != new.cluster_selector),
        ("spec.strategy", old.strategy != Strategy::Unset && reconciles(old) != reconciles(new)),
    ];
    let immutable = |(field, _)| Cause::new(field, "field is immutable; keep the old value, or create another set");
    changed.into_iter().filter(|(_, is_changed)| *is_changed).map(immutable).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn metadata(value: Value) -> Metadata {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn every_pause_annotation_but_the_handover_pauses_a_set() {
        let paused = |key: &str, value: &str| is_paused(&metadata(json!({"annotations": {key: value}})));
        assert!(!paused(capi::PAUSED, "hubtender"));
        assert!(paused(capi::PAUSED, "") && paused(capi::PAUSED, "false") && paused(marks::PAUSED, ""));
    }

    #[test]
    fn another_installations_set_is_not_handed_back() {
        let set = |labels| metadata(json!({"labels": labels, "annotations": {capi::PAUSED: "hubtender"}}));
        let scope = SetScope::default();
        assert!(scope.must_hand_back(&set(json!({}))));
        assert!(!scope.must_hand_back(&set(json!({marks::MANAGED: "true"}))));
        assert!(!scope.must_hand_back(&set(json!({capi::WATCH_FILTER: "other"}))));
    }

    #[test]
    fn a_strategy_may_be_set_once() {
        let spec = |strategy| ResourceSetSpec { strategy, ..ResourceSetSpec::default() };
        let allowed = |old, new| check_update(&spec(old), &spec(new)).is_empty();
        assert!(allowed(Strategy::Unset, Strategy::Reconcile) && allowed(Strategy::ApplyOnce, Strategy::Unset));
        assert!(!allowed(Strategy::ApplyOnce, Strategy::Reconcile) && !allowed(Strategy::Reconcile, Strategy::Unset));
    }
}
