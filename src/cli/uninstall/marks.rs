//! Decides which of hubtender's finalizers and annotations to remove from an object. It does no I/O.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::{
    api::{
        Metadata,
        capi::{self, RESOURCE_SET_FINALIZER},
        marks,
    },
    rules::resource_set::SetScope,
};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Edit {
    finalizers: Vec<String>,
    /// A new value, or `None` to remove it.
    annotations: BTreeMap<String, Option<&'static str>>,
}

impl Edit {
    /// Removes those of our finalizers and placement annotations whose part after the slash is `wanted`.
    pub fn of_own_marks(object: &Metadata, wanted: impl Fn(&str) -> bool) -> Self {
        let is_ours = |mark: &&String| {
            mark.split_once('/').is_some_and(|(domain, name)| {
                domain.strip_suffix(marks::DOMAIN).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
                    && wanted(name)
            })
        };
        let placements =
            object.annotations.keys().filter(|key| key.starts_with(marks::PLACEMENT_PREFIX)).filter(is_ours);
        Self {
            finalizers: object.finalizers.iter().filter(is_ours).cloned().collect(),
            annotations: placements.map(|key| (key.clone(), None)).collect(),
        }
    }

    /// Hands a set back to Cluster API. Its controller uses the same finalizer, and adds it again once it takes over.
    /// So after the first sweep, the finalizer is removed only from a set that still has the handover annotation.
    pub fn of_set(set: &Metadata, scope: &SetScope, is_first_sweep: bool) -> Self {
        let mut edit = Self::default();
        let is_handed_over = scope.watch.covers(set) && set.annotation(capi::PAUSED) == Some(marks::HANDOVER);
        if is_handed_over {
            // Cluster API does not know our pause annotation, and must not start on a set that the user has stopped.
            edit.annotations.insert(capi::PAUSED.into(), set.annotation(marks::PAUSED).map(|_| "true"));
        }
        let is_ours = is_handed_over || (is_first_sweep && scope.manages(set));
        if is_ours && !set.is_deleting() && set.has_finalizer(RESOURCE_SET_FINALIZER) {
            edit.finalizers.push(RESOURCE_SET_FINALIZER.into());
        }
        edit
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn to_patch(&self, object: &Metadata) -> Value {
        let kept: Vec<_> = object.finalizers.iter().filter(|finalizer| !self.finalizers.contains(finalizer)).collect();
        json!({"metadata": {"finalizers": kept, "annotations": self.annotations}})
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finalizers = self.finalizers.iter().map(|finalizer| format!("remove finalizer {finalizer}"));
        let annotations = self.annotations.iter().map(|(key, value)| match value {
            Some(value) => format!("set annotation {key}={value}"),
            None => format!("remove annotation {key}"),
        });
        f.write_str(&finalizers.chain(annotations).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::watch_scope::WatchScope;

    fn metadata(value: Value) -> Metadata {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn only_marks_under_our_domain_come_off() {
        let object = metadata(json!({
            "finalizers": ["hubtender.dev/a", "children.hubtender.dev/b", "nothubtender.dev/c", "a.org/hubtender.dev"],
            "annotations": {"placement.hubtender.dev/b": "edge", "hubtender.dev/rollback": "1/2"},
        }));
        let kept = ["nothubtender.dev/c", "a.org/hubtender.dev"];
        assert_eq!(
            Edit::of_own_marks(&object, |_| true).to_patch(&object),
            json!({"metadata": {"finalizers": kept, "annotations": {"placement.hubtender.dev/b": null}}})
        );
        assert!(Edit::of_own_marks(&object, |name| name == "another-hubs").is_empty());
    }

    #[test]
    fn a_set_that_is_cluster_apis_or_another_installations_is_left_alone() {
        let theirs = metadata(json!({"finalizers": [RESOURCE_SET_FINALIZER], "annotations": {capi::PAUSED: ""}}));
        assert!(Edit::of_set(&theirs, &SetScope::default(), true).is_empty());
        let elsewhere = metadata(json!({"namespace": "b", "annotations": {capi::PAUSED: marks::HANDOVER}}));
        let scope = SetScope { watch: WatchScope { namespace: Some("a".into()), filter: None }, ..SetScope::default() };
        assert!(Edit::of_set(&elsewhere, &scope, true).is_empty());
    }

    #[test]
    fn a_finalizer_that_cluster_api_has_put_back_stays() {
        let set = metadata(json!({"finalizers": [RESOURCE_SET_FINALIZER], "labels": {marks::MANAGED: "true"}}));
        assert!(!Edit::of_set(&set, &SetScope::default(), true).is_empty());
        assert!(Edit::of_set(&set, &SetScope::default(), false).is_empty());
    }
}
