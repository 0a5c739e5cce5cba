//! The fields that a manifest names and a controller fills in: placeholders, and what an export leaves behind.
//!
//! They are left out when an object is sent, and not when it is parsed, so that no digest of a manifest depends on them.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::ownership::{Fields, Ownership};
use crate::{
    api::{Key, Kind, LAST_APPLIED, kind::group_of},
    runtime::{ApiError, Client},
};

/// Annotations that ask a controller to write an object's CA.
const CA_INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    OPENSHIFT_SERVICE_CA,
];
const OPENSHIFT_SERVICE_CA: &str = "service.beta.openshift.io/inject-cabundle";
const OPENSHIFT_TRUSTED_CA: &str = "config.openshift.io/inject-trusted-cabundle";
/// A newline in base64. Manifests use it where old API servers refused an empty `caBundle`.
const BLANK_CA: &str = "Cg==";
/// The keys of a Secret that a manifest leaves empty for a controller to fill.
pub(super) const CERTIFICATE_KEYS: [&str; 4] = ["tls.crt", "tls.key", "ca.crt", "ca.key"];
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// What is sent in place of the manifest's value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Instead {
    Nothing,
    /// The live value if only we own it, since an apply without it would remove it. Otherwise nothing.
    ValueIfOurs,
    /// The live value, or the placeholder if there is none. The server requires the field.
    Value,
    /// The manifest's value after all, until another writer owns a part of the field.
    NothingIfTheirs,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'static str),
    /// An item's position in the manifest, and its name.
    Item(usize, &'a Value),
}

/// The filled fields of one manifest.
struct Filled<'a> {
    manifest: &'a Value,
    found: Vec<(Vec<Step<'a>>, Instead)>,
}

impl<'a> Filled<'a> {
    fn of(manifest: &'a Value) -> Self {
        let mut filled = Self { manifest, found: Vec::new() };
        filled.annotations(&[LAST_APPLIED], Instead::Nothing);
        let text = |field: &str| manifest[field].as_str().unwrap_or_default();
        let group = group_of(text("apiVersion"));
        filled.status(group);
        match (group, text("kind")) {
            ("", "ConfigMap") => filled.config_map(),
            ("", "Service") => filled.service(),
            ("", "Secret") => filled.secret(),
            ("", "ServiceAccount") => {
                filled.add(&["secrets"], Instead::Nothing, is_empty);
                filled.add(&["imagePullSecrets"], Instead::Nothing, is_empty);
            }
            ("", "PersistentVolumeClaim") => filled.claim(),
            ("", "PersistentVolume") => filled.volume(),
            ("apps", "Deployment") => filled.annotations(&["deployment.kubernetes.io/revision"], Instead::ValueIfOurs),
            ("apps", "DaemonSet") => {
                filled.annotations(&["deprecated.daemonset.template.generation"], Instead::Nothing);
            }
            ("batch", "Job") if manifest["spec"]["manualSelector"] != true => filled.job(),
            ("rbac.authorization.k8s.io", "ClusterRole") if manifest["aggregationRule"].is_object() => {
                filled.add(&["rules"], Instead::ValueIfOurs, |_| true);
            }
            ("admissionregistration.k8s.io", _) => filled.ca(&["webhooks", "*", "clientConfig", "caBundle"]),
            ("apiextensions.k8s.io", _) => filled.ca(&["spec", "conversion", "webhook", "clientConfig", "caBundle"]),
            ("apiregistration.k8s.io", _) if manifest["spec"]["insecureSkipTLSVerify"] != true => {
                filled.ca(&["spec", "caBundle"]);
            }
            _ => {}
        }
        filled
    }

    fn status(&mut self, group: &str) {
        // A custom kind without the status subresource stores what the manifest says, and may have no controller.
        let may_be_stored = group.contains('.') && !group.ends_with(".k8s.io") && !is_empty(&self.manifest["status"]);
        let instead = if may_be_stored { Instead::NothingIfTheirs } else { Instead::Nothing };
        self.add(&["status"], instead, |status| status.is_object() || status.is_null());
    }

    fn config_map(&mut self) {
        let metadata = &self.manifest["metadata"];
        if metadata["annotations"][OPENSHIFT_SERVICE_CA] == "true" {
            self.add(&["data", "service-ca.crt"], Instead::ValueIfOurs, |_| true);
        }
        if metadata["labels"][OPENSHIFT_TRUSTED_CA] == "true" {
            self.add(&["data", "ca-bundle.crt"], Instead::ValueIfOurs, |_| true);
        }
    }

    fn service(&mut self) {
        for field in ["clusterIP", "clusterIPs", "ipFamilies", "healthCheckNodePort"] {
            self.add(&["spec", field], Instead::Nothing, is_empty);
        }
        self.add(&["spec", "ports", "*", "nodePort"], Instead::Nothing, is_empty);
    }

    fn secret(&mut self) {
        if self.manifest["type"] != "kubernetes.io/service-account-token" {
            let is_tls = self.manifest["type"] == "kubernetes.io/tls";
            for key in CERTIFICATE_KEYS {
                self.add(&["data", key], if is_tls { Instead::Value } else { Instead::NothingIfTheirs }, is_empty);
            }
            return;
        }
        self.annotations(&["kubernetes.io/service-account.uid"], Instead::ValueIfOurs);
        self.add(&["metadata", "labels", "kubernetes.io/legacy-token-last-used"], Instead::Nothing, |_| true);
        for key in ["token", "ca.crt", "namespace"] {
            self.add(&["data", key], Instead::ValueIfOurs, |_| true);
        }
    }

    fn claim(&mut self) {
        self.add(&["spec", "volumeName"], Instead::ValueIfOurs, is_empty);
        let provisioner = ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
        self.annotations(&provisioner, Instead::ValueIfOurs);
        self.annotations(&[BIND_COMPLETED, BOUND_BY_CONTROLLER], Instead::ValueIfOurs);
        // On a claim that was never bound, the author chose the node.
        if self.manifest["metadata"]["annotations"].get(BIND_COMPLETED).is_some() {
            self.annotations(&["volume.kubernetes.io/selected-node"], Instead::ValueIfOurs);
        }
    }

    fn volume(&mut self) {
        self.annotations(&[BOUND_BY_CONTROLLER], Instead::ValueIfOurs);
        self.add(&["spec", "claimRef"], Instead::ValueIfOurs, is_empty);
        self.add(&["spec", "claimRef", "uid"], Instead::ValueIfOurs, |_| true);
        self.add(&["spec", "claimRef", "resourceVersion"], Instead::ValueIfOurs, |_| true);
    }

    fn job(&mut self) {
        let is_generated = |it: &Value| JOB_UID_LABELS.iter().any(|label| it["matchLabels"].get(label).is_some());
        self.add(&["spec", "selector"], Instead::ValueIfOurs, is_generated);
        for label in JOB_UID_LABELS {
            self.add(&["metadata", "labels", label], Instead::ValueIfOurs, |_| true);
            self.add(&["spec", "template", "metadata", "labels", label], Instead::ValueIfOurs, |_| true);
        }
    }

    fn ca(&mut self, path: &[&'static str]) {
        let annotations = &self.manifest["metadata"]["annotations"];
        let is_injected = CA_INJECTORS.iter().any(|key| annotations[key].as_str().is_some_and(|it| it != "false"));
        self.add(path, Instead::ValueIfOurs, |ca| is_injected || is_empty(ca) || ca == BLANK_CA);
    }

    fn annotations(&mut self, keys: &[&'static str], instead: Instead) {
        keys.iter().for_each(|key| self.add(&["metadata", "annotations", key], instead, |_| true));
    }

    /// Adds the values at `path` that `is_filled` accepts. A `*` stands for every item of a list.
    fn add(&mut self, path: &[&'static str], instead: Instead, is_filled: impl Fn(&Value) -> bool) {
        // Most manifests have none of these fields, and this finds that out without allocating.
        let mut fixed = path.iter().take_while(|name| **name != "*");
        if fixed.try_fold(self.manifest, |value, name| value.get(name)).is_none() {
            return;
        }
        let mut reached = vec![(Vec::new(), self.manifest)];
        for name in path {
            let mut next = Vec::new();
            for (steps, value) in reached {
                let mut reach = |step, value| next.push(([steps.as_slice(), &[step]].concat(), value));
                match value.as_array().filter(|_| *name == "*") {
                    Some(items) => items.iter().enumerate().for_each(|(at, it)| reach(Step::Item(at, &it["name"]), it)),
                    None => value.get(name).into_iter().for_each(|it| reach(Step::Field(name), it)),
                }
            }
            reached = next;
        }
        self.found.extend(reached.into_iter().filter(|(_, it)| is_filled(it)).map(|(steps, _)| (steps, instead)));
    }
}

fn is_empty(value: &Value) -> bool {
    [Value::Null, json!(""), json!(0), json!([]), json!({})].contains(value)
}

/// Sets or removes the field at `path`.
fn put(body: &mut Value, path: &[Step<'_>], value: Option<&Value>) {
    let Some((Step::Field(name), parents)) = path.split_last() else { return };
    let parent = parents.iter().try_fold(body, |value, step| match step {
        Step::Field(name) => value.get_mut(name),
        Step::Item(position, _) => value.get_mut(position),
    });
    let Some(Value::Object(parent)) = parent else { return };
    match value {
        Some(value) => parent.insert((*name).into(), value.clone()),
        None => parent.remove(*name),
    };
}

fn value_at<'v>(live: &'v Value, path: &[Step<'_>]) -> Option<&'v Value> {
    path.iter().try_fold(live, |value, step| match step {
        Step::Field(name) => value.get(name),
        Step::Item(_, name) => value.as_array()?.iter().find(|item| item["name"] == **name),
    })
}

fn owns(fields: &Fields, path: &[Step<'_>]) -> bool {
    let step_of = |step: &Step<'_>| match step {
        Step::Field(name) => format!("f:{name}"),
        Step::Item(_, name) => format!("k:{}", json!({"name": name})),
    };
    path.iter().try_fold(fields, |fields, step| fields.get(&step_of(step))?.as_object()).is_some()
}

/// The part of `manifest` that `live` has to match.
pub fn claimed<'a>(manifest: &'a Value, live: &Value) -> Cow<'a, Value> {
    let mut claimed = Cow::Borrowed(manifest);
    for (path, _) in Filled::of(manifest).found {
        put(claimed.to_mut(), &path, None);
    }
    // The list is atomic, so a controller that adds a registry's Secret to it takes our items too.
    if let Some((ours, all)) = manifest["imagePullSecrets"].as_array().zip(live["imagePullSecrets"].as_array())
        && manifest["kind"] == "ServiceAccount"
        && ours.iter().all(|item| all.contains(item))
    {
        put(claimed.to_mut(), &[Step::Field("imagePullSecrets")], None);
    }
    claimed
}

/// What to send to create the object.
pub fn for_create(manifest: &Value) -> Cow<'_, Value> {
    for_update(manifest, &Value::Null, "")
}

/// What `manager` is to send to change `live`. A body that repeats a live value conflicts if the object has changed.
pub fn for_update<'a>(manifest: &'a Value, live: &Value, manager: &str) -> Cow<'a, Value> {
    let mut body = Cow::Borrowed(manifest);
    for (path, instead) in Filled::of(manifest).found {
        let is_theirs = || owns(&Ownership::of(live, manager).others(), &path);
        let is_only_ours = || owns(&Ownership::of(live, manager).ours(), &path) && !is_theirs();
        if instead == Instead::NothingIfTheirs && !is_theirs() {
            continue;
        }
        let repeated = value_at(live, &path).filter(|value| match instead {
            Instead::Nothing | Instead::NothingIfTheirs => false,
            Instead::ValueIfOurs => !is_empty(value) && *value != BLANK_CA && is_only_ours(),
            Instead::Value => true,
        });
        if repeated.is_some() {
            let version = [Step::Field("metadata"), Step::Field("resourceVersion")];
            put(body.to_mut(), &version, value_at(live, &version));
        }
        if repeated.is_some() || instead != Instead::Value {
            put(body.to_mut(), &path, repeated);
        }
    }
    body
}

/// Whether what is to be applied for `manifest` can be told only from the live object.
pub fn depends_on_live(manifest: &Value) -> bool {
    Filled::of(manifest).found.iter().any(|(_, instead)| *instead != Instead::Nothing)
}

/// What to apply. It reads the object only if the answer depends on it.
pub async fn for_apply<'a>(
    client: &Client,
    kind: &Kind,
    key: &Key,
    manifest: &'a Value,
) -> Result<Cow<'a, Value>, ApiError> {
    if !depends_on_live(manifest) {
        return Ok(for_create(manifest));
    }
    let live = Box::pin(client.get::<Value>(kind, key)).await?.unwrap_or_default();
    Ok(for_update(manifest, &live, client.field_manager()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
        json_patch::merge(&mut fields, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}));
        fields
    }

    fn webhooks(cas: &[(&str, &str)]) -> Value {
        let hooks = cas.iter().map(|(name, ca)| json!({"name": name, "clientConfig": {"caBundle": ca}}));
        let fields = json!({"webhooks": hooks.collect::<Value>()});
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", fields)
    }

    #[test]
    fn placeholders_and_what_an_export_left_are_not_sent() {
        let annotated = |key: &str| json!({"metadata": {"annotations": {key: "1"}}});
        let conversion = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "Cg=="}}}}});
        let token = json!({"type": "kubernetes.io/service-account-token", "data": {"token": "b2xk"}});
        let trusted = json!({"metadata": {"labels": {OPENSHIFT_TRUSTED_CA: "true"}}, "data": {"ca-bundle.crt": ""}});
        let rbac = "rbac.authorization.k8s.io/v1";
        for (api_version, kind, fields, pointer) in [
            (rbac, "ClusterRole", json!({"aggregationRule": {}, "rules": [{}]}), "/rules"),
            ("apiregistration.k8s.io/v1", "APIService", json!({"spec": {"caBundle": null}}), "/spec/caBundle"),
            (
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                conversion,
                "/spec/conversion/webhook/clientConfig/caBundle",
            ),
            ("v1", "ServiceAccount", json!({"secrets": []}), "/secrets"),
            ("v1", "Secret", token, "/data/token"),
            ("v1", "Service", json!({"spec": {"clusterIP": ""}}), "/spec/clusterIP"),
            ("v1", "Service", json!({"spec": {"ports": [{}, {"nodePort": 0}]}}), "/spec/ports/1/nodePort"),
            ("v1", "PersistentVolumeClaim", json!({"spec": {"volumeName": ""}}), "/spec/volumeName"),
            ("v1", "PersistentVolume", json!({"spec": {"claimRef": {"uid": "1"}}}), "/spec/claimRef/uid"),
            (
                "apps/v1",
                "Deployment",
                annotated("deployment.kubernetes.io/revision"),
                "/metadata/annotations/deployment.kubernetes.io~1revision",
            ),
            ("apps/v1", "Deployment", json!({"status": {"replicas": 1}}), "/status"),
            ("example.org/v1", "Widget", json!({"status": {}}), "/status"),
            ("v1", "ConfigMap", trusted, "/data/ca-bundle.crt"),
        ] {
            let manifest = object(api_version, kind, fields);
            assert!(manifest.pointer(pointer).is_some(), "{kind} {pointer}");
            assert_eq!(for_create(&manifest).pointer(pointer), None, "{kind} {pointer}");
        }
    }

    #[test]
    fn a_value_with_a_meaning_is_sent() {
        for manifest in [
            object("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": {"ingress": [], "podSelector": {}}})),
            object("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"rules": []})),
            object("v1", "Service", json!({"spec": {"clusterIP": "None", "ports": [{"nodePort": 30000}]}})),
            object("v1", "PersistentVolumeClaim", json!({"spec": {"storageClassName": "", "volumeName": "a"}})),
            object("v1", "Secret", json!({"data": {"token": ""}})),
            object("example.org/v1", "Service", json!({"spec": {"clusterIP": ""}, "status": "enabled"})),
            webhooks(&[("a", "Y2E=")]),
        ] {
            assert_eq!(*for_create(&manifest), manifest);
        }
    }

    #[test]
    fn a_ca_is_left_to_the_injector_that_an_annotation_names() {
        let mut manifest = webhooks(&[("a", "Y2E=")]);
        manifest["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "a/b"});
        assert_eq!(for_create(&manifest)["webhooks"][0]["clientConfig"], json!({}));
    }

    #[test]
    fn a_ca_that_only_we_own_is_repeated_so_that_the_apply_does_not_remove_it() {
        let ca_of =
            |name| json!({"f:webhooks": {format!(r#"k:{{"name":"{name}"}}"#): {"f:clientConfig": {"f:caBundle": {}}}}});
        let entries = json!([{"manager": "us", "fieldsV1": ca_of("a")}, {"manager": "them", "fieldsV1": ca_of("b")}]);
        let mut live = webhooks(&[("b", "dGhlaXJz"), ("a", "b3Vycw==")]);
        live["metadata"] = json!({"resourceVersion": "7", "managedFields": entries});
        let manifest = webhooks(&[("a", ""), ("b", "")]);
        let body = for_update(&manifest, &live, "us");
        assert_eq!(body["webhooks"][0]["clientConfig"], json!({"caBundle": "b3Vycw=="}));
        assert_eq!(body["webhooks"][1]["clientConfig"], json!({}));
        assert_eq!(body["metadata"]["resourceVersion"], "7");
    }

    #[test]
    fn a_custom_kinds_status_is_sent_until_another_writer_has_it() {
        let manifest = object("example.org/v1", "Widget", json!({"status": {"phase": "New"}}));
        let written_by = |manager| json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": {"f:status": {"f:phase": {}}}}]}});
        assert_eq!(*for_create(&manifest), manifest);
        assert_eq!(*for_update(&manifest, &written_by("us"), "us"), manifest);
        assert_eq!(for_update(&manifest, &written_by("them"), "us").get("status"), None);
    }

    #[test]
    fn an_opaque_secrets_empty_certificate_overwrites_ours_and_not_a_controllers() {
        let manifest = object("v1", "Secret", json!({"data": {"tls.crt": ""}}));
        let sent = |manager: &str| {
            let entries = json!([{"manager": manager, "fieldsV1": {"f:data": {"f:tls.crt": {}}}}]);
            let live = json!({"metadata": {"managedFields": entries}, "data": {"tls.crt": "Y3J0"}});
            for_update(&manifest, &live, "us")["data"].clone()
        };
        assert_eq!([sent("us"), sent("them")], [json!({"tls.crt": ""}), json!({})]);
    }

    #[test]
    fn a_required_placeholder_is_sent_only_until_it_is_filled() {
        let secret = |crt| object("v1", "Secret", json!({"type": "kubernetes.io/tls", "data": {"tls.crt": crt}}));
        assert_eq!(*for_create(&secret("")), secret(""));
        assert_eq!(*for_update(&secret(""), &secret("Y3J0"), "us"), secret("Y3J0"));
        assert_eq!(claimed(&secret(""), &secret("Y3J0"))["data"], json!({}));
    }
}
