//! Users, their rights, and the access reviews that ask a cluster about them.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Kind, non_empty, object::null_as_default};

/// Who made an admission request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    #[serde(deserialize_with = "null_as_default")]
    pub groups: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub extra: BTreeMap<String, Vec<String>>,
}

/// One verb on one resource, as RBAC grants it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub group: String,
    /// The plural, and `/status` or another subresource if one is meant.
    pub resource: String,
    /// `None` for all namespaces, and for a cluster-scoped resource.
    pub namespace: Option<String>,
    /// `None` for all objects.
    pub name: Option<String>,
}

impl Right {
    pub fn new(verb: &'static str, kind: &Kind, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| kind.namespaced).map(Into::into);
        Self { verb, group: kind.group().into(), resource: kind.plural.clone(), namespace, name: None }
    }

    /// The kind and body of the review that asks whether `user` has this right. With no user, it asks about the caller.
    pub(super) fn access_review(&self, user: Option<&User>) -> (Kind, Value) {
        let (kind, mut spec) = match user {
            None => (Kind::of::<SelfSubjectAccessReview>(), json!({})),
            Some(User { username, uid, groups, extra }) => (
                Kind::of::<SubjectAccessReview>(),
                json!({"user": username, "uid": uid, "groups": groups, "extra": extra}),
            ),
        };
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        spec["resourceAttributes"] = json!({
            "verb": self.verb, "group": self.group, "resource": resource, "subresource": subresource,
            "namespace": self.namespace.as_deref().unwrap_or_default(),
            "name": self.name.as_deref().unwrap_or_default(),
        });
        (kind, json!({"spec": spec}))
    }

    /// The RBAC rule that grants it.
    pub fn rule(&self) -> String {
        format!("{{apiGroups: [{:?}], resources: [{}], verbs: [{}]}}", self.group, self.resource, self.verb)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if let Some(group) = non_empty(&self.group) {
            write!(f, ".{group}")?;
        }
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace {namespace}")?;
        }
        Ok(())
    }
}
