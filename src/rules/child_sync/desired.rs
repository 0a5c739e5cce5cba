//! Builds the desired child from the answers of [`Decisions`], within the limits that the ChildSync sets.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{
    decisions::{self, Decisions, Parent},
    marks::{self, ObjectRef, Origin},
    rule::Rule,
};
use crate::{
    api::{
        Key, Metadata,
        child_sync::{ClusterRef, EventReason, Location},
    },
    rules::{
        hash::sha256_hex,
        names::{check_dns_subdomain, check_label_value},
        selector::Selector,
    },
};

/// How much of the parent's name goes into a default name. With the hash, it fits a CronJob's 52 characters.
const STEM_LIMIT: usize = 40;

/// Why a parent has no desired child. A retry cannot help until the parent or the ChildSync changes.
#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    /// An expression, or a custom implementation, failed or gave an unusable answer.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    InvalidChild(String),
    #[error("it descends from a child of this ChildSync; exclude it with spec.parent.selector")]
    FeedsItself,
}

impl DecisionError {
    pub fn reason(&self) -> EventReason {
        match self {
            Self::Failed(_) => EventReason::ExpressionFailed,
            Self::InvalidChild(_) => EventReason::InvalidChild,
            Self::FeedsItself => EventReason::FeedsItself,
        }
    }
}

impl From<decisions::Error> for DecisionError {
    fn from(error: decisions::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// The answers for one parent. They become a [`DesiredChild`] once discovery has said if the kind is namespaced.
pub struct Rendered {
    pub cluster: ClusterRef,
    pub selector: Selector,
    child: Value,
}

/// The child as it should be.
#[derive(Debug)]
pub struct DesiredChild {
    pub target: ObjectRef,
    /// The manifest, without its name and our marks.
    pub manifest: Value,
    /// The digest of the manifest. [`Origin`] stores it, so it is a stored format.
    pub hash: String,
}

/// Asks `decisions` for the child's cluster, selector and content.
pub fn render(rule: &Rule, decisions: &dyn Decisions, parent: Parent<'_>) -> Result<Rendered, DecisionError> {
    let failed = |message: &str| Err(DecisionError::Failed(message.into()));
    let cluster = match (decisions.member(parent)?, rule.spec.child_location()) {
        (None, Location::Hub) => ClusterRef::Hub,
        (Some(member), Location::Members) if check_dns_subdomain(&member).is_ok() => ClusterRef::Member(member),
        (_, Location::Members) => return failed("spec.child.member: the result is not a Member's name"),
        (Some(_), Location::Hub) => return failed("spec.members: is needed to put a child in a member"),
    };
    let selector = Selector { match_labels: decisions.selector(parent)?, ..Selector::default() };
    if selector.match_labels.values().any(|value| value.is_empty() || check_label_value(value).is_err()) {
        return failed("spec.child.selector: a result is empty, or is not a label value");
    }
    Ok(Rendered { cluster, selector, child: decisions.child(parent)? })
}

impl DesiredChild {
    /// Fills in the default name, namespace and labels. `namespaced` says whether the child's kind is.
    pub fn new(
        rule: &Rule,
        rendered: &Rendered,
        parent_ref: &ObjectRef,
        parent: &Metadata,
        namespaced: bool,
    ) -> Result<Self, DecisionError> {
        let Value::Object(mut fields) = rendered.child.clone() else { return Err(invalid("the child must be a map")) };
        let given = fields.remove("metadata").unwrap_or_default();
        let name = optional_string(&given, "name")?.unwrap_or_else(|| default_name(rule, parent_ref));
        let mut labels = if rule.spec.child.copy_labels { parent.labels.clone() } else { BTreeMap::new() };
        labels.retain(|key, _| !marks::is_reserved(key));
        let mut metadata = json!({});
        let key = if namespaced {
            let namespace = allowed_namespace(rule, optional_string(&given, "namespace")?, parent)?;
            metadata["namespace"] = namespace.as_str().into();
            Key::new(namespace, name)
        } else {
            Key::cluster_scoped(name)
        };
        labels.extend(unreserved_strings(&given, "labels")?);
        metadata["labels"] = json!(labels);
        metadata["annotations"] = json!(unreserved_strings(&given, "annotations")?);
        fields.remove("status");
        if rule.spec.child.is_kind("v1", "Secret") {
            encode_string_data(&mut fields)?;
        }
        let mut manifest = Value::Object(fields);
        manifest["apiVersion"] = rule.spec.child.api_version().into();
        manifest["kind"] = rule.spec.child.kind().into();
        manifest["metadata"] = metadata;
        let hash = sha256_hex([manifest.to_string()])[..32].to_owned();
        Ok(Self { target: ObjectRef::new(rendered.cluster.clone(), key), manifest, hash })
    }
}

fn invalid(message: impl Into<String>) -> DecisionError {
    DecisionError::InvalidChild(message.into())
}

fn allowed_namespace(rule: &Rule, given: Option<String>, parent: &Metadata) -> Result<String, DecisionError> {
    let literal = rule.spec.child.literal_namespace();
    let default = literal.unwrap_or(&parent.namespace);
    let namespace = given.unwrap_or_else(|| default.into());
    if namespace.is_empty() {
        return Err(invalid("spec.child.template.metadata.namespace: is needed, as the parent has no namespace"));
    }
    if namespace == default || (literal.is_none() && rule.spec.child.allowed_namespaces.contains(&namespace)) {
        return Ok(namespace);
    }
    Err(invalid(format!("namespace {namespace:.63} is neither the parent's nor in spec.child.allowedNamespaces")))
}

/// A name that is valid for any kind. No UID goes into it, so it is the same after a restore.
fn default_name(rule: &Rule, parent: &ObjectRef) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = parent.name.chars().map(plain).take(STEM_LIMIT).collect();
    let prefix = if stem.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "c" };
    let hash = sha256_hex([rule.hub.as_str(), &rule.name, parent.cluster.as_stored(), &parent.namespace, &parent.name]);
    format!("{prefix}{stem}-{}", &hash[..10])
}

/// The ChildSyncs that led to a parent that is itself a child.
///
/// Fails if `rule` is one of them. Validation cannot see such a loop when, for example, the hub is also a Member.
pub fn lineage(rule: &Rule, parent: &Metadata) -> Result<Vec<String>, DecisionError> {
    let Some(Origin { mut via, hub, sync, .. }) = Origin::of(parent) else { return Ok(Vec::new()) };
    via.push(format!("{hub}/{sync}"));
    if via.contains(&format!("{}/{}", rule.hub, rule.name)) {
        return Err(DecisionError::FeedsItself);
    }
    Ok(via)
}

fn optional_string(metadata: &Value, field: &str) -> Result<Option<String>, DecisionError> {
    match &metadata[field] {
        Value::Null => Ok(None),
        Value::String(text) if !text.is_empty() => Ok(Some(text.clone())),
        _ => Err(invalid(format!("spec.child.template.metadata.{field}: the result must be a string, and not empty"))),
    }
}

fn unreserved_strings(metadata: &Value, field: &str) -> Result<BTreeMap<String, String>, DecisionError> {
    let all: Option<BTreeMap<String, String>> = serde_json::from_value(metadata[field].clone())
        .map_err(|_| invalid(format!("spec.child.template.metadata.{field}: every result must be a string")))?;
    Ok(all.into_iter().flatten().filter(|(key, _)| !marks::is_reserved(key)).collect())
}

/// Moves `stringData` into `data`. The server never returns `stringData`, so drift in it could not be detected.
fn encode_string_data(secret: &mut Map<String, Value>) -> Result<(), DecisionError> {
    let Some(Value::Object(plain)) = secret.remove("stringData") else { return Ok(()) };
    for (key, value) in plain {
        let not_text = || invalid("spec.child.template.stringData: every result must be a string");
        let encoded = BASE64_STANDARD.encode(value.as_str().ok_or_else(not_text)?);
        json_patch::merge(secret.entry("data").or_insert(Value::Null), &json!({key: encoded}));
    }
    Ok(())
}
