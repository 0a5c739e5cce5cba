//! From decisions to the child that is written, within the bounds that the ChildSync sets.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{
    Rule,
    decisions::{Decisions, Parent},
    marks::{self, Origin, Place, Reference},
};
use crate::{
    api::{Key, Metadata, child_sync::Location},
    rules::{
        hash::sha256_hex,
        names::{check_dns_subdomain, check_label_value},
        selector::Selector,
    },
};

/// With the hash, this fits the strictest kind: a CronJob's name has 52 characters.
const STEM_LIMIT: usize = 40;

/// What was decided for one parent, before its cluster has been asked about the kind.
pub struct Decided {
    /// Empty for the hub.
    pub member: String,
    pub selector: Selector,
    child: Value,
}

/// The child as it should be, without our marks.
pub struct Wanted {
    pub place: Place,
    pub body: Value,
    pub hash: String,
}

impl Rule {
    pub fn decide(&self, decisions: &dyn Decisions, parent: Parent<'_>) -> Result<Decided, String> {
        let text = |error: super::decisions::Error| error.to_string();
        let member = match (decisions.member(parent).map_err(text)?, self.spec.child_location()) {
            (None, Location::Hub) => String::new(),
            (Some(member), Location::Members) if check_dns_subdomain(&member).is_ok() => member,
            (_, Location::Members) => return Err("spec.child.member: the result is not a Member's name".into()),
            (Some(_), Location::Hub) => return Err("spec.members: is needed to put a child in a member".into()),
        };
        let selector = Selector { match_labels: decisions.selector(parent).map_err(text)?, ..Selector::default() };
        if selector.match_labels.values().any(|value| value.is_empty() || check_label_value(value).is_err()) {
            return Err("spec.child.selector: a result is empty, or is not a label value".into());
        }
        Ok(Decided { member, selector, child: decisions.child(parent).map_err(text)? })
    }

    /// Shapes the child of the parent that is `at` a place. `namespaced` is of the child's kind.
    pub fn shape(&self, decided: &Decided, at: &Place, parent: &Metadata, namespaced: bool) -> Result<Wanted, String> {
        let Value::Object(mut body) = decided.child.clone() else { return Err("the child must be a map".into()) };
        let given = body.remove("metadata").unwrap_or_default();
        let text = |field: &str| match &given[field] {
            Value::Null => Ok(None),
            Value::String(text) if !text.is_empty() => Ok(Some(text.clone())),
            _ => Err(format!("spec.child.template.metadata.{field}: the result must be a string, and not empty")),
        };
        let name = text("name")?.unwrap_or_else(|| self.default_name(at));
        let namespace = if namespaced { self.namespace_for(text("namespace")?, parent)? } else { String::new() };
        let mut labels = if self.spec.child.copy_labels { parent.labels.clone() } else { BTreeMap::new() };
        labels.retain(|key, _| !marks::is_reserved(key));
        labels.extend(strings(&given, "labels")?);
        let mut metadata = json!({"labels": labels, "annotations": strings(&given, "annotations")?});
        if namespaced {
            metadata["namespace"] = namespace.as_str().into();
        }
        body.remove("status");
        if self.spec.child.is_kind("v1", "Secret") {
            fold_string_data(&mut body)?;
        }
        let mut body = Value::Object(body);
        body["apiVersion"] = self.spec.child.api_version().into();
        body["kind"] = self.spec.child.kind().into();
        body["metadata"] = metadata;
        let hash = sha256_hex([body.to_string()])[..32].to_owned();
        Ok(Wanted { place: Place::new(&decided.member, Key::new(namespace, name)), body, hash })
    }

    fn namespace_for(&self, given: Option<String>, parent: &Metadata) -> Result<String, String> {
        let literal = self.spec.child.literal_namespace();
        let namespace = given.unwrap_or_else(|| literal.unwrap_or(&parent.namespace).into());
        let is_allowed = namespace == literal.unwrap_or(&parent.namespace)
            || (literal.is_none() && self.spec.child.allowed_namespaces.contains(&namespace));
        match namespace.as_str() {
            "" => Err("spec.child.template.metadata.namespace: is needed, as the parent has no namespace".into()),
            _ if is_allowed => Ok(namespace),
            _ => Err(format!("namespace {namespace:.63} is neither the parent's nor in spec.child.allowedNamespaces")),
        }
    }

    /// Valid for any kind, and the same after a restore: no UID goes into it.
    fn default_name(&self, parent: &Place) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let stem: String = parent.name.chars().map(plain).take(STEM_LIMIT).collect();
        let lead = if stem.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "c" };
        let hash = sha256_hex([&self.hub, &self.name, &parent.member, &parent.namespace, &parent.name]);
        format!("{lead}{stem}-{}", &hash[..10])
    }

    /// The ChildSyncs that led to a parent. Fails if this is one of them, as when the hub is also a Member.
    pub fn lineage(&self, parent: &Metadata) -> Result<Vec<String>, String> {
        let Some(Origin { mut via, hub, sync, .. }) = Origin::of(parent) else { return Ok(Vec::new()) };
        via.push(format!("{hub}/{sync}"));
        if via.contains(&format!("{}/{}", self.hub, self.name)) {
            return Err("it descends from a child of this ChildSync; exclude it with spec.parent.selector".into());
        }
        Ok(via)
    }

    /// The labels and annotations that tie a child to the parent that is `at` a place, as a merge patch.
    pub fn child_marks(&self, at: &Place, parent_uid: &str, origin: Option<&Origin>) -> Value {
        let reference = Reference {
            api_version: self.spec.parent.api_version.clone(),
            kind: self.spec.parent.kind.clone(),
            name: at.name.clone(),
            uid: parent_uid.into(),
            controller: true,
            block_owner_deletion: true,
            cluster_name: if at.member.is_empty() { &self.hub } else { &at.member }.clone(),
            namespace: at.namespace.clone(),
        };
        json!({"metadata": {
            "labels": {marks::PARENT_UID: parent_uid, marks::SYNC: self.name},
            "annotations": {marks::REFERENCE: marks::to_text(&reference), marks::ORIGIN: origin.map(marks::to_text)},
        }})
    }
}

fn strings(metadata: &Value, field: &str) -> Result<BTreeMap<String, String>, String> {
    let all: Option<BTreeMap<String, String>> = serde_json::from_value(metadata[field].clone())
        .map_err(|_| format!("spec.child.template.metadata.{field}: every result must be a string"))?;
    Ok(all.into_iter().flatten().filter(|(key, _)| !marks::is_reserved(key)).collect())
}

/// The server never returns `stringData`, so edits to it would go unseen.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    let Some(Value::Object(plain)) = secret.remove("stringData") else { return Ok(()) };
    for (key, value) in plain {
        let text = value.as_str().ok_or("spec.child.template.stringData: every result must be a string")?;
        json_patch::merge(secret.entry("data").or_insert(Value::Null), &json!({key: BASE64_STANDARD.encode(text)}));
    }
    Ok(())
}

/// Splits a decided patch into what may be written to the parent's metadata, and its status.
pub fn split_parent_patch(patch: &Value) -> (Value, &Value) {
    let allowed = |field: &str| -> Map<String, Value> {
        let entries = patch["metadata"][field].as_object().into_iter().flatten();
        entries.filter(|(key, _)| !marks::is_reserved(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    (json!({"metadata": {"labels": allowed("labels"), "annotations": allowed("annotations")}}), &patch["status"])
}
