//! Asks a cluster what a user, or this process, may do.

use std::{collections::BTreeMap, fmt};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, Client};
use crate::api::{Kind, non_empty, object::null_as_default};

const CONCURRENCY: usize = 8;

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

impl Client {
    /// Those of `rights` that `user` lacks, or that this client lacks if there is no user.
    pub async fn missing_rights(&self, user: Option<&User>, rights: Vec<Right>) -> Result<Vec<Right>, ApiError> {
        let check =
            |right: Right| async move { Ok::<_, ApiError>((!self.allows(user, &right).await?).then_some(right)) };
        let checked: Vec<_> = stream::iter(rights).map(check).buffered(CONCURRENCY).try_collect::<Vec<_>>().await?;
        Ok(checked.into_iter().flatten().collect())
    }

    async fn allows(&self, user: Option<&User>, right: &Right) -> Result<bool, ApiError> {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
        let (kind, mut spec) = match user {
            None => (Kind::of::<SelfSubjectAccessReview>(), json!({})),
            Some(User { username, uid, groups, extra }) => (
                Kind::of::<SubjectAccessReview>(),
                json!({"user": username, "uid": uid, "groups": groups, "extra": extra}),
            ),
        };
        spec["resourceAttributes"] = json!({
            "verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource,
            "namespace": right.namespace.as_deref().unwrap_or_default(),
            "name": right.name.as_deref().unwrap_or_default(),
        });
        let review: Value = self.create(&kind, "", &json!({"spec": spec})).await?;
        Ok(review["status"]["allowed"] == true)
    }
}
