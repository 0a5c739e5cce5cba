//! A Delivery's sources: where each comes from, how a chart is installed, and what is reported about them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    capi::{SourceKind, SourceRef},
    object::any_object,
};

/// Manifests or a chart: on the hub, or fetched from elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeliverySource {
    /// ConfigMap, Secret, Helm, Git, OCI, URL or Flux.
    pub kind: DeliverySourceKind,
    /// The name of the ConfigMap or Secret. For another kind, a name that no other source of the Delivery has, which
    /// is also the default release name.
    pub name: String,
    /// Evaluates CEL inside ${ } in string values: those of the manifests or a chart's values, and of the patches for its
    /// objects. Expressions see `member`, `values`, and `cluster`, which is null for a Member without a Cluster API Cluster.
    #[serde(default)]
    pub template: bool,
    /// Delivers the ConfigMap or Secret itself, of any type, to these namespaces. A Secret needs the annotation
    /// hubtender.dev/copyable: "true", and an author who may get it.
    #[serde(default, rename = "copyTo", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub copy_to: Vec<String>,
    /// Where to fetch it. Every kind but ConfigMap and Secret needs this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Location>,
    /// The folder or file to use in a repository or an archive. A folder with a kustomization is built, one with
    /// Chart.yaml is a chart, and any other is plain YAML.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// How a chart is installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmOptions>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum DeliverySourceKind {
    #[default]
    ConfigMap,
    Secret,
    Helm,
    Git,
    #[serde(rename = "OCI")]
    Oci,
    #[serde(rename = "URL")]
    Url,
    Flux,
}

/// Where a source is fetched from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    /// A chart repository, a Git repository or a file as https://…, or a registry's repository as oci://….
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Helm: the chart's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// Helm, Git and OCI: an exact version, or a range such as 1.20.x, of which the highest is taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Git: the branch to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Git and OCI: the tag to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Git: a commit's full hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Helm, OCI and URL: accepts only content with this digest, as sha256:….
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Flux: the kind of the source object, such as GitRepository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Flux: the name of the source object, which is in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A Secret of type kubernetes.io/basic-auth or kubernetes.io/dockerconfigjson, which the author may get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretName>,
    /// The CA certificates to trust in place of the public ones. The default key is ca.crt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_ref: Option<PemRef>,
    /// How often to look for a change. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// Accepts only signed content, from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

/// A Secret in the Delivery's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// Its name.
    pub name: String,
}

/// Certificates or public keys in a ConfigMap or Secret of the Delivery's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct PemRef {
    /// ConfigMap or Secret. Without it, a ConfigMap of this name is used if there is one, and otherwise a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<SourceKind>,
    /// Its name.
    pub name: String,
    /// The key that holds them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// Whose signature a source needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// cosign public keys, of which one must have signed. By default, every key of the object is read.
    pub cosign_keys: PemRef,
}

/// How a chart is installed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmOptions {
    /// The release's namespace. The default is spec.defaultNamespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The release's name. The default is the source's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_name: Option<String>,
    /// Creates the release's namespace if it is missing. It is never deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_namespace: bool,
    /// Values files, which are merged in this order, before `values`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub values_from: Vec<ValuesRef>,
    /// The chart's values.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "any_object")]
    pub values: Value,
    /// What to do with the chart's crds/: Apply (the default) creates and upgrades them, Create only creates them,
    /// and Skip leaves them out. They are never deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crds: Option<CrdPolicy>,
    /// Run (the default) or Skip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hooks: Option<HookPolicy>,
    /// Takes over a Helm release of the same name, where a member has one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
}

/// A values file in the Delivery's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ValuesRef {
    /// ConfigMap, or Secret, which the author must be able to get.
    pub kind: SourceKind,
    /// Its name.
    pub name: String,
    /// The key that holds the file. The default is values.yaml.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    #[default]
    Apply,
    Create,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookPolicy {
    #[default]
    Run,
    Skip,
}

/// What a fetched source has resolved to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceStatus {
    /// The source's name.
    pub name: String,
    /// Its kind.
    pub kind: DeliverySourceKind,
    /// The chart's version, the commit, the tag or Flux's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The digest or commit of what was fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Why the last fetch was of no use. What was fetched before stays in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What a member has of one fetched source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SourceInMember {
    /// The source's name.
    pub name: String,
    /// The chart's version, the commit, the tag or Flux's revision.
    pub version: String,
    /// The first few objects to which the chart gives new random values in each upgrade.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rotating: Vec<String>,
    /// The first few objects that only the adopted Helm release had. They stay, and nothing manages them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unadopted: Vec<String>,
}

/// Names a source in messages and in a stored revision.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceName {
    pub kind: DeliverySourceKind,
    pub name: String,
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.kind.on_hub().is_some() { "" } else { " source" };
        write!(f, "{}{source} {}", self.kind, self.name)
    }
}

impl fmt::Display for DeliverySourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<SourceKind> for DeliverySourceKind {
    fn from(kind: SourceKind) -> Self {
        match kind {
            SourceKind::ConfigMap => Self::ConfigMap,
            SourceKind::Secret => Self::Secret,
        }
    }
}

impl DeliverySourceKind {
    /// `None` for a kind that is fetched.
    pub fn on_hub(self) -> Option<SourceKind> {
        match self {
            Self::ConfigMap => Some(SourceKind::ConfigMap),
            Self::Secret => Some(SourceKind::Secret),
            Self::Helm | Self::Git | Self::Oci | Self::Url | Self::Flux => None,
        }
    }
}

impl SourceStatus {
    /// The message with the source's name, if its last fetch was of no use.
    pub fn failure(&self) -> Option<String> {
        Some(format!("{}: {}", SourceName { kind: self.kind, name: self.name.clone() }, self.message.as_ref()?))
    }
}

impl PemRef {
    /// The objects that it can mean, in the order in which they are tried.
    pub fn candidates(&self) -> impl Iterator<Item = SourceRef> {
        let kinds = [SourceKind::ConfigMap, SourceKind::Secret].into_iter();
        kinds
            .filter(|kind| self.kind.is_none_or(|it| it == *kind))
            .map(|kind| SourceRef { kind, name: self.name.clone() })
    }
}

impl ValuesRef {
    pub fn reference(&self) -> SourceRef {
        SourceRef { kind: self.kind, name: self.name.clone() }
    }
}

impl Location {
    /// The ConfigMaps and Secrets that a fetch may read.
    pub fn references(&self) -> impl Iterator<Item = SourceRef> {
        let credential = self.secret_ref.iter().map(|it| SourceRef { kind: SourceKind::Secret, name: it.name.clone() });
        let public = self.ca_ref.iter().chain(self.verify.iter().map(|verify| &verify.cosign_keys));
        credential.chain(public.flat_map(PemRef::candidates))
    }
}

impl DeliverySource {
    /// The source that is this ConfigMap or Secret.
    pub fn on_hub(reference: SourceRef, template: bool) -> Self {
        Self { kind: reference.kind.into(), name: reference.name, template, ..Self::default() }
    }

    pub fn id(&self) -> SourceName {
        SourceName { kind: self.kind, name: self.name.clone() }
    }

    /// The object on the hub that holds the manifests. `None` for a source that is fetched.
    pub fn reference(&self) -> Option<SourceRef> {
        Some(SourceRef { kind: self.kind.on_hub()?, name: self.name.clone() })
    }

    pub fn is_fetched(&self) -> bool {
        self.kind.on_hub().is_none()
    }

    pub fn values_from(&self) -> impl Iterator<Item = &ValuesRef> {
        self.helm.iter().flat_map(|helm| &helm.values_from)
    }

    /// The ConfigMaps and Secrets whose content becomes part of a revision.
    pub fn content_references(&self) -> impl Iterator<Item = SourceRef> {
        self.reference().into_iter().chain(self.values_from().map(ValuesRef::reference))
    }
}
