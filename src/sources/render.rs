//! Compiles a source's objects once, and renders them for each member. No I/O, but it can block.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{
        Metadata,
        condition::shortened,
        delivery::{APPLY_ONCE, DeliverySourceKind, KEEP, RECREATE, SUSPEND},
        source::SourceName,
    },
    apply::Desired,
    rules::{
        cause::Cause,
        expression::{Compiler, Spent, Template},
        hash::sha256_hex,
        helm,
        manifest::Manifest,
    },
    runtime::ConditionalApply,
};

const QUOTED_LIMIT: usize = 256;
/// The key in the [`Origin`] of a copy. No key of a ConfigMap has a slash.
pub(super) const COPY_KEY: &str = "/copy";
/// Expressions do not see these fields of a Cluster. They change in a move or a restore, which must rewrite nothing.
const HUB_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "finalizers"];

/// Where an object's manifest is: its source, the key in that source, and the line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub source: SourceName,
    pub key: String,
    pub line: usize,
    pub template: bool,
    /// Set for what a chart has rendered.
    #[serde(skip)]
    pub in_chart: Option<InChart>,
    /// An expression has read `values`, and some of those are from a Secret.
    #[serde(skip)]
    pub has_secret_values: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InChart {
    pub role: Role,
    /// A Secret went into the render, as values or through `lookup`.
    pub is_confidential: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Object,
    /// It is from `crds/`.
    Crd,
    Hook,
}

impl Origin {
    pub fn new(source: SourceName, key: impl Into<String>, line: usize, template: bool) -> Self {
        Self { source, key: key.into(), line, template, in_chart: None, has_secret_values: false }
    }

    /// Whether its content may be that of a Secret.
    pub fn is_confidential(&self) -> bool {
        self.source.kind == DeliverySourceKind::Secret
            || self.has_secret_values
            || self.in_chart.is_some_and(|it| it.is_confidential)
    }

    pub fn role(&self) -> Option<Role> {
        self.in_chart.map(|it| it.role)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, key, line, .. } = self;
        match (self.in_chart, source.kind.on_hub()) {
            (Some(_), _) => write!(f, "{source}, template {key:?}"),
            (None, Some(_)) if key == COPY_KEY => write!(f, "{source}"),
            (None, Some(_)) => write!(f, "{source}, key {key:?}, line {line}"),
            (None, None) => write!(f, "{source}, file {key:?}, line {line}"),
        }
    }
}

/// One object as one member gets it, with its expressions evaluated.
pub struct RenderedObject {
    pub desired: Desired,
    pub origin: Origin,
    /// Changes with the object's content.
    pub digest: String,
    /// The first update that was made of it. The other members that share the object mostly need the same.
    pub update: OnceLock<Box<PreparedUpdate>>,
}

/// An apply, and all that its text depends on besides the manifest.
pub struct PreparedUpdate {
    pub owner: String,
    pub namespace: String,
    pub inventory_namespace: Option<String>,
    pub apply: ConditionalApply,
}

impl RenderedObject {
    pub(super) fn new(object: Value, origin: &Origin) -> Result<Arc<Self>, String> {
        let manifest = Manifest::of(object, &origin.key, origin.line)?;
        let desired = Desired::new(manifest, origin.is_confidential());
        let digest = sha256_hex([desired.body().to_string()])[..16].into();
        Ok(Arc::new(Self { desired, origin: origin.clone(), digest, update: OnceLock::new() }))
    }

    fn has_annotation(&self, annotation: &str) -> bool {
        self.desired.body()["metadata"]["annotations"][annotation] == "true"
    }

    pub fn is_kept(&self) -> bool {
        let by_helm = |role| role == Role::Crd || helm::is_kept(&self.desired.body()["metadata"]["annotations"]);
        self.has_annotation(KEEP) || self.origin.role().is_some_and(by_helm)
    }

    pub fn is_suspended(&self) -> bool {
        self.has_annotation(SUSPEND)
    }

    pub fn is_applied_once(&self) -> bool {
        self.has_annotation(APPLY_ONCE)
    }

    pub fn may_recreate(&self) -> bool {
        self.has_annotation(RECREATE)
    }
}

/// One object of a source, ready to be rendered for any member.
pub enum CompiledObject {
    /// The object has no expression, so all members share one copy.
    Fixed(Arc<RenderedObject>),
    Template {
        template: Template,
        origin: Origin,
        kind: String,
        name: String,
    },
}

impl CompiledObject {
    /// `json` is the object as text.
    pub fn compile(
        compiler: &mut Compiler<'_>,
        object: Value,
        json: &str,
        origin: Origin,
    ) -> Result<Self, Vec<String>> {
        if !origin.template || !json.contains("${") {
            return RenderedObject::new(object, &origin)
                .map(Self::Fixed)
                .map_err(|fault| vec![format!("{origin}: {fault}")]);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let kind = text(&object["kind"]);
        let name = text(&object["metadata"]["name"]);
        if kind.contains("${") || text(&object["apiVersion"]).contains("${") {
            return Err(vec![format!("{origin}: apiVersion and kind cannot hold an expression")]);
        }
        match Template::compile_with(compiler, &object, "") {
            Ok(template) => Ok(Self::Template { template, origin, kind, name }),
            Err(causes) => Err(causes
                .iter()
                .map(|cause| format!("{origin}: {}", template_fault(&origin, &kind, &name, cause)))
                .collect()),
        }
    }

    /// For a revision with values from a Secret.
    pub fn with_secret_values(mut self) -> Self {
        if let Self::Template { template, origin, .. } = &mut self {
            origin.has_secret_values = template.reads("values");
        }
        self
    }

    pub fn origin(&self) -> &Origin {
        match self {
            Self::Fixed(item) => &item.origin,
            Self::Template { origin, .. } => origin,
        }
    }

    pub fn render(&self, values: &Values, spent: &mut Spent) -> Result<Arc<RenderedObject>, String> {
        match self {
            Self::Fixed(item) => Ok(item.clone()),
            Self::Template { template, origin, kind, name } => {
                let object = template.render_with(spent, &values.variables());
                let object = object
                    .map_err(|cause| format!("{} (from {origin})", template_fault(origin, kind, name, &cause)))?;
                RenderedObject::new(object, origin).map_err(|fault| format!("{origin}: once rendered, {fault}"))
            }
        }
    }
}

/// The message for a template error. An expression in a Secret is that Secret's content, so only its position is given.
fn template_fault(origin: &Origin, kind: &str, name: &str, cause: &Cause) -> String {
    let kind = shortened(kind, QUOTED_LIMIT);
    let name = shortened(name, QUOTED_LIMIT);
    // No field is to blame when the templates together pass a limit.
    if cause.field.is_empty() {
        return cause.message.clone();
    }
    if origin.source.kind != DeliverySourceKind::Secret {
        return format!("{kind} {name}: {cause}");
    }
    let object = if name.contains("${") { kind } else { format!("{kind} {name}") };
    format!("{object}: {}: the expression fails (details withheld: they would quote a Secret)", cause.field)
}

/// The values of the template variables, for one member.
#[derive(Clone)]
pub struct Values {
    member: Value,
    cluster: Value,
    /// Empty until a revision adds its own.
    values: Value,
}

impl Values {
    /// `labels` are those that selectors see, and `cluster` is the Member's Cluster API Cluster.
    pub fn new(member: &Metadata, labels: &impl Serialize, cluster: Option<Value>) -> Self {
        let Metadata { name, namespace, annotations, .. } = member;
        let mut cluster = cluster.unwrap_or_default();
        if let Some(metadata) = cluster.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !HUB_METADATA.contains(&field.as_str()));
        }
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
        Self { member: json!({"metadata": metadata}), cluster, values: json!({}) }
    }

    pub(super) fn with(&self, values: Value) -> Self {
        Self { member: self.member.clone(), cluster: self.cluster.clone(), values }
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self.member["metadata"]["labels"]).unwrap_or_default()
    }

    pub(super) fn variables(&self) -> [(&'static str, &Value); 3] {
        [("member", &self.member), ("cluster", &self.cluster), ("values", &self.values)]
    }
}
