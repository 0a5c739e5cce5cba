//! One entry of a webhook configuration.

use serde_json::{Value, json};

use crate::{
    api::{marks::DOMAIN, selector::Requirement},
    rules::{resource_set::Share, selector::Selector},
};

/// Where a controller publishes the entries for kinds that users name. `None` until they are known, so that a restart
/// writes nothing. Each needs a name of its own that is a DNS subdomain, and only mutating entries are written.
pub type NamedKindEntries = tokio::sync::watch::Sender<Option<Vec<Entry>>>;

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Matches a create or a changed spec, so that metadata edits and deletion pass while the process is dead.
pub const SPEC_CHANGED: &str = "oldObject == null || object.?spec != oldObject.?spec";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    fn word(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// Sends creates and updates of one resource, in any version, to one route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub phase: Phase,
    /// The first part of the entry's name.
    pub name: String,
    /// The last part of the route, where several entries share one. Otherwise it is the name.
    pub route: Option<String>,
    pub group: String,
    pub plural: String,
    pub fails_closed: bool,
    /// Without one, 10 s if the entry fails closed, else 5 s.
    pub timeout_seconds: Option<u8>,
    pub namespaces: Selector,
    pub objects: Selector,
    /// A CEL match condition.
    pub only_if: Option<String>,
}

impl Entry {
    /// An entry that fails open and matches every object of the resource.
    pub fn new(phase: Phase, kind: &str, group: &str, plural: &str) -> Self {
        Self {
            phase,
            name: kind.to_lowercase(),
            route: None,
            group: group.into(),
            plural: plural.into(),
            fails_closed: false,
            timeout_seconds: None,
            namespaces: Selector::default(),
            objects: Selector::default(),
            only_if: None,
        }
    }

    pub fn in_namespaces_of(self, share: &Share) -> Self {
        match share.namespace.as_str() {
            "" => self,
            namespace => Self { namespaces: Selector::with_label(NAMESPACE_NAME, namespace), ..self },
        }
    }

    pub fn only_if(self, expression: impl Into<String>) -> Self {
        Self { only_if: Some(expression.into()), ..self }
    }

    /// What holds for any kind that a user names, so that no such entry can get in the hub's way or in ours.
    pub(super) fn made_harmless(mut self, own_namespace: &str) -> Self {
        let values = vec![own_namespace.into(), "kube-system".into()];
        self.namespaces.match_expressions.push(Requirement {
            key: NAMESPACE_NAME.into(),
            operator: "NotIn".into(),
            values,
        });
        Self { fails_closed: false, timeout_seconds: Some(2), ..self }
    }

    pub fn path(&self) -> String {
        format!("/{}/{}", self.phase.word(), self.route.as_ref().unwrap_or(&self.name))
    }

    /// The entry with every default spelt out, so that it equals what the API server stores.
    pub fn to_json(&self, client_config: Value) -> Value {
        let mut entry = json!({
            "name": format!("{}.{}.{DOMAIN}", self.name, self.phase.word()),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
            "timeoutSeconds": self.timeout_seconds.unwrap_or(if self.fails_closed { 10 } else { 5 }),
            "namespaceSelector": self.namespaces,
            "objectSelector": self.objects,
            "rules": [{
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": [self.group],
                "apiVersions": ["*"],
                "resources": [self.plural],
                "scope": "*",
            }],
        });
        entry["clientConfig"] = client_config;
        if self.phase == Phase::Mutate {
            entry["reinvocationPolicy"] = "IfNeeded".into();
        }
        if let Some(expression) = &self.only_if {
            entry["matchConditions"] = json!([{"name": "needs-review", "expression": expression}]);
        }
        entry
    }
}
