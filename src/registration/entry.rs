//! One entry of a webhook configuration.

use serde_json::{Value, json};

use crate::rules::{resource_set::Share, selector::Selector};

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
    /// The last part of the route, and the first of the entry's name.
    pub name: String,
    pub group: String,
    pub plural: String,
    pub fails_closed: bool,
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
            group: group.into(),
            plural: plural.into(),
            fails_closed: false,
            namespaces: Selector::default(),
            objects: Selector::default(),
            only_if: None,
        }
    }

    pub fn in_namespaces_of(self, share: &Share) -> Self {
        match share.namespace.as_str() {
            "" => self,
            namespace => Self { namespaces: Selector::with_label("kubernetes.io/metadata.name", namespace), ..self },
        }
    }

    pub fn only_if(self, expression: impl Into<String>) -> Self {
        Self { only_if: Some(expression.into()), ..self }
    }

    pub fn path(&self) -> String {
        format!("/{}/{}", self.phase.word(), self.name)
    }

    /// The entry with every default spelt out, so that it equals what the API server stores.
    pub fn to_json(&self, client_config: Value) -> Value {
        let mut entry = json!({
            "name": format!("{}.{}.hubtender.dev", self.name, self.phase.word()),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
            "timeoutSeconds": if self.fails_closed { 10 } else { 5 },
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
