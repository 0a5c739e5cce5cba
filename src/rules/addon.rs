//! The labels that show a ManagedCluster's add-ons.
//!
//! Keys and values are exactly Open Cluster Management's. Its own controller cannot be switched off, and would revert
//! anything else under the prefix for ever.

use std::collections::BTreeMap;

use super::{cause::Cause, names::check_label_key};
use crate::api::{Object, ocm::ADDON_AVAILABLE};

const PREFIX: &str = "feature.open-cluster-management.io/addon-";
/// A label key has at most 63 characters after its slash, and `addon-` takes six.
pub const LONGEST_NAME: usize = 57;

/// The label key for an add-on, or why it can have none.
pub fn label_key(name: &str) -> Result<String, Cause> {
    let key = format!("{PREFIX}{name}");
    let Err(rule) = check_label_key(&key) else { return Ok(key) };
    let fault = match name.len() {
        length if length > LONGEST_NAME => format!("has {length} characters, and only {LONGEST_NAME} fit"),
        _ => format!("does not fit ({rule})"),
    };
    let effect = "so the ManagedCluster gets no label for this add-on; rename the add-on to get one";
    Err(Cause::new("metadata.name", format!("{fault} in the label {PREFIX}<name>, {effect}")))
}

fn label_value(addon: &Object) -> &'static str {
    match addon.condition_status(ADDON_AVAILABLE).as_deref() {
        Some("True") => "available",
        Some("False") => "unhealthy",
        _ => "unreachable",
    }
}

/// The merge patch that brings a cluster's `labels` in line with its add-ons. `None` removes a label.
pub fn label_changes<'a>(
    labels: &BTreeMap<String, String>,
    addons: impl IntoIterator<Item = &'a Object>,
) -> BTreeMap<String, Option<&'static str>> {
    let mut changes: BTreeMap<_, _> =
        labels.keys().filter(|key| key.starts_with(PREFIX)).map(|key| (key.clone(), None)).collect();
    let live = addons.into_iter().filter(|addon| !addon.metadata.is_deleting());
    changes.extend(live.filter_map(|addon| Some((label_key(&addon.metadata.name).ok()?, Some(label_value(addon))))));
    changes.retain(|key, wanted| labels.get(key).map(String::as_str) != *wanted);
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn addon(name: &str, conditions: Value) -> Object {
        serde_json::from_value(json!({"metadata": {"name": name}, "status": {"conditions": conditions}})).unwrap()
    }

    fn available(status: &str) -> Value {
        json!([{"type": "Degraded", "status": "True"}, {"type": "Available", "status": status}])
    }

    fn changes(labels: &[(&str, &str)], addons: &[Object]) -> Value {
        let labels = labels.iter().map(|(key, value)| (key.replace('*', PREFIX), (*value).to_owned())).collect();
        let changes = label_changes(&labels, addons);
        changes.into_iter().map(|(key, value)| (key.replace(PREFIX, "*"), json!(value))).collect()
    }

    #[test]
    fn the_value_follows_the_available_condition_alone() {
        for (conditions, value) in [
            (available("True"), "available"),
            (available("False"), "unhealthy"),
            (available("Unknown"), "unreachable"),
            (available("true"), "unreachable"),
            (json!([{"type": "Degraded", "status": "True"}]), "unreachable"),
            (json!([{"type": "Available", "status": "True", "observedGeneration": 7}]), "available"),
            (json!([{}, {"type": "Available", "status": "True"}]), "available"),
            (json!(null), "unreachable"),
            (json!("odd"), "unreachable"),
        ] {
            assert_eq!(changes(&[], &[addon("a", conditions.clone())]), json!({"*a": value}), "{conditions}");
        }
    }

    #[test]
    fn labels_without_a_live_addon_go_and_other_labels_stay() {
        let mut leaving = addon("leaving", available("True"));
        leaving.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH);
        let labels = [("*leaving", "available"), ("*gone", ""), ("feature.open-cluster-management.io/gpu", "yes")];
        assert_eq!(changes(&labels, &[leaving]), json!({"*leaving": null, "*gone": null}));
    }

    #[test]
    fn only_what_differs_is_changed() {
        let addons = [addon("right", available("True")), addon("wrong", available("False"))];
        assert_eq!(
            changes(&[("*right", "available"), ("*wrong", "available")], &addons),
            json!({"*wrong": "unhealthy"})
        );
        assert_eq!(changes(&[("region", "eu")], &[]), json!({}));
    }

    #[test]
    fn a_name_that_does_not_fit_is_left_out_and_explained() {
        let fits = "n".repeat(LONGEST_NAME);
        let long = "n".repeat(LONGEST_NAME + 1);
        let addons = [addon(&long, json!([])), addon(&fits, json!([]))];
        assert_eq!(changes(&[], &addons), json!({format!("*{fits}"): "unreachable"}));
        assert!(label_key(&long).unwrap_err().to_string().contains("has 58 characters, and only 57 fit"));
    }
}
