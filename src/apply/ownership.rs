//! Reads and rewrites `managedFields`, which is the record of what a manifest named last time.
//!
//! Server-side apply drops only fields that an earlier apply wrote. Those from a create or a patch, ours or Cluster
//! API's, must first be moved into our apply entry.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The field managers of Cluster API's controller ("upstream"): in its own image, and in OpenShift's. The API server
/// derives them from the program's name.
const UPSTREAM_MANAGERS: [&str; 2] = ["manager", "cluster-api-controller-manager"];

/// A `fieldsV1` tree. A field is owned if its node is empty or has a `.` child.
pub type Fields = Map<String, Value>;

/// One item of `metadata.managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    manager: String,
    operation: String,
    api_version: String,
    fields_v1: Fields,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// An object's `managedFields`, and the field manager that counts as ours.
pub struct Ownership<'a> {
    entries: Vec<Entry>,
    manager: &'a str,
}

impl<'a> Ownership<'a> {
    pub fn of(live: &Value, manager: &'a str) -> Self {
        Self { entries: Vec::deserialize(&live["metadata"]["managedFields"]).unwrap_or_default(), manager }
    }

    fn is_ours(&self, entry: &Entry) -> bool {
        entry.manager == self.manager && entry.subresource.is_empty()
    }

    pub fn ours(&self) -> Fields {
        union_of(self.entries.iter().filter(|entry| self.is_ours(entry)))
    }

    pub fn others(&self) -> Fields {
        union_of(self.entries.iter().filter(|entry| !self.is_ours(entry)))
    }

    /// As [`Self::after_takeover`], but it also takes over the fields that this hub's ClusterResourceSets wrote.
    pub fn after_takeover_from_sets(mut self, hub: &str, live: &Value) -> Option<Vec<Entry>> {
        let sets = format!("hubtender/{hub}/set/");
        let before = self.entries.clone();
        for entry in self.entries.iter_mut().filter(|entry| entry.manager.starts_with(&sets)) {
            entry.manager = self.manager.into();
        }
        // On an object that has a controller, `manager` is more likely that controller than Cluster API.
        let mut owners = live["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if owners.any(|owner| owner["controller"] == true) && !self.entries.iter().any(|entry| self.is_ours(entry)) {
            return None;
        }
        self.after_takeover().or(Some(self.entries).filter(|renamed| *renamed != before))
    }

    /// The `managedFields` with all our fields in one Apply entry, or `None` if nothing must change.
    ///
    /// Many controllers are called `manager`. So Cluster API's entry is taken over whole only on an object that we have
    /// never written. On any other, it loses only the fields that we own too.
    pub fn after_takeover(&self) -> Option<Vec<Entry>> {
        let is_upstream = |entry: &Entry| {
            UPSTREAM_MANAGERS.contains(&entry.manager.as_str())
                && entry.operation == "Update"
                && entry.subresource.is_empty()
        };
        let first_of_ours = self.entries.iter().find(|entry| self.is_ours(entry));
        let model = first_of_ours.or_else(|| self.entries.iter().rfind(|entry| is_upstream(entry)))?;
        let mut ours = self.ours();
        let mut entries: Vec<Entry> = self.entries.iter().filter(|entry| !self.is_ours(entry)).cloned().collect();
        for entry in entries.iter_mut().filter(|entry| is_upstream(entry)) {
            if first_of_ours.is_none() {
                add(&mut ours, &what_a_manifest_names(&entry.fields_v1));
            }
            subtract(&mut entry.fields_v1, &ours);
        }
        entries.retain(|entry| !entry.fields_v1.is_empty() || !is_upstream(entry));
        entries.push(Entry {
            manager: self.manager.into(),
            operation: "Apply".into(),
            fields_v1: ours,
            ..model.clone()
        });
        let is_same = entries.len() == self.entries.len() && entries.iter().all(|entry| self.entries.contains(entry));
        (!is_same).then_some(entries)
    }
}

/// The `written` fields without status, finalizers and owner references. Another controller called `manager` may have
/// written those, and would be harmed by losing them.
fn what_a_manifest_names(written: &Fields) -> Fields {
    let mut named = written.clone();
    named.remove("f:status");
    if let Some(Value::Object(metadata)) = named.get_mut("f:metadata") {
        metadata.retain(|field, _| !matches!(field.as_str(), "f:finalizers" | "f:ownerReferences"));
        if metadata.is_empty() {
            named.remove("f:metadata");
        }
    }
    named
}

fn union_of<'a>(entries: impl Iterator<Item = &'a Entry>) -> Fields {
    let mut union = Fields::new();
    entries.for_each(|entry| add(&mut union, &entry.fields_v1));
    union
}

fn mark_as_member(node: &mut Fields) {
    node.insert(".".into(), Fields::new().into());
}

fn add(into: &mut Fields, more: &Fields) {
    for (step, node) in more {
        match (into.get_mut(step), node) {
            (Some(Value::Object(present)), Value::Object(node)) if present != node => {
                if present.is_empty() || node.is_empty() {
                    mark_as_member(present);
                }
                add(present, node);
            }
            _ => drop(into.insert(step.clone(), node.clone())),
        }
    }
}

fn subtract(from: &mut Fields, taken: &Fields) {
    from.retain(|step, node| {
        let (Some(node), Some(Value::Object(taken))) = (node.as_object_mut(), taken.get(step)) else { return true };
        if node.is_empty() {
            return !(taken.is_empty() || taken.contains_key("."));
        }
        // A list item that we name is ours as a whole, or it could never be dropped.
        if taken.is_empty() || step.starts_with("k:") {
            node.remove(".");
        }
        subtract(node, taken);
        !node.is_empty()
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn adopted(entries: &[(&str, &str, Value)]) -> Option<Vec<(String, String, Value)>> {
        let entry =
            |(manager, operation, fields): &_| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let live = json!({"metadata": {"managedFields": entries.iter().map(entry).collect::<Vec<_>>()}});
        let entries = Ownership::of(&live, "us").after_takeover()?;
        Some(entries.into_iter().map(|entry| (entry.manager, entry.operation, entry.fields_v1.into())).collect())
    }

    fn entry(manager: &str, operation: &str, fields: Value) -> (String, String, Value) {
        (manager.into(), operation.into(), fields)
    }

    #[test]
    fn upstreams_fields_become_ours_but_not_a_namesakes_finalizers() {
        let finalizers = json!({"f:finalizers": {".": {}, "v:\"x\"": {}}});
        let entries = adopted(&[
            ("manager", "Update", json!({"f:data": {".": {}, "f:a": {}}, "f:metadata": finalizers})),
            ("kubectl", "Update", json!({"f:data": {"f:b": {}}})),
        ]);
        let expected = [
            entry("manager", "Update", json!({"f:metadata": finalizers})),
            entry("kubectl", "Update", json!({"f:data": {"f:b": {}}})),
            entry("us", "Apply", json!({"f:data": {".": {}, "f:a": {}}})),
        ];
        assert_eq!(entries.unwrap(), expected);
    }

    #[test]
    fn once_we_have_written_a_namesake_gives_up_only_what_we_share() {
        let entries = adopted(&[
            ("us", "Apply", json!({"f:data": {"f:a": {}}})),
            ("manager", "Update", json!({"f:data": {"f:a": {}, "f:b": {}}})),
        ]);
        let expected = [
            entry("manager", "Update", json!({"f:data": {"f:b": {}}})),
            entry("us", "Apply", json!({"f:data": {"f:a": {}}})),
        ];
        assert_eq!(entries.unwrap(), expected);
    }

    #[test]
    fn our_create_joins_our_apply() {
        let entries = adopted(&[("us", "Apply", json!({"f:a": {}})), ("us", "Update", json!({"f:a": {"f:b": {}}}))]);
        assert_eq!(entries.unwrap(), [entry("us", "Apply", json!({"f:a": {".": {}, "f:b": {}}}))]);
    }

    #[test]
    fn nothing_is_rewritten_without_need() {
        assert_eq!(adopted(&[("us", "Apply", json!({"f:a": {}})), ("manager", "Update", json!({"f:b": {}}))]), None);
        assert_eq!(adopted(&[("kubectl", "Update", json!({"f:a": {}}))]), None);
    }
}
